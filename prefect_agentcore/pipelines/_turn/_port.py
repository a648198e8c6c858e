"""All that a turn needs of Prefect."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

from prefect_agentcore.pipelines._declare import NestedStep, PipelineFlow, TaskStep
from prefect_agentcore.pipelines._step import Execution, Reporter, Slot
from prefect_agentcore.pipelines._turn._lost_record import EarlierAttempts
from prefect_agentcore.pipelines._turn._outcomes import Outcome
from prefect_agentcore.runs import Claim, Folder, Progress, StepRecord, TurnRecord


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """One call of a pipeline: the flow run that takes the turn."""

    flow: PipelineFlow
    parameters: Mapping[str, Any]
    call_function: Callable[[], object]
    """Calls the pipeline's function, which gives the initial state."""
    run_id: str
    """The run that it starts or continues, unless a request names another."""
    flow_run_id: str
    flow_run_name: str
    deployed: bool = False
    entrypoint: str | None = None
    timeout_seconds: float | None = None
    cluster: str | None = None
    """The name of the task runner, if it may run steps on other machines."""


class Orchestrator(Protocol):
    """Runs, retries and shows a turn's steps."""

    @property
    def reporter(self) -> Reporter: ...

    @property
    def signals(self) -> tuple[type[BaseException], ...]:
        """What it raises in a step to suspend or end the flow run. That is no fault of the step."""

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        """Run an execution as a task. Gives its record, or whatever ended it, and the task run's id."""

    async def run_nested(
        self,
        step: NestedStep,
        slot: Slot,
        body: Callable[[], Awaitable[Outcome]],
        describe: Callable[[BaseException], str],
    ) -> tuple[Outcome, UUID]:
        """Run `body` as a subflow. `describe` gives an error's text without its secrets."""

    def show(
        self, state: str, name: str, label: str, after: Sequence[UUID], message: str | None = None
    ) -> UUID:
        """Put a task that did no work in the graph, in a state of its own name. `Failed` is a failure."""

    def take_over(self, folder: Folder, last: TurnRecord, claim: Claim) -> None:
        """Collect what the last turn left with the orchestrator: answers in a form, and open task runs."""

    def check_rate_limit(self, name: str, step: str) -> None:
        """Raise `InvalidInputError` unless calls can wait on a limit of this name."""

    def earlier_attempts(self) -> EarlierAttempts | None:
        """What this flow run did before, if it has run before."""

    def note_not_begun(self) -> None:
        """Remember that this attempt ended before it claimed a run, so it leaves no record to miss."""

    def showing(self, progress: Callable[[], Progress]) -> AbstractContextManager[None]:
        """Show the run while the block lasts, and as it is left. Any thread may call `progress`."""
