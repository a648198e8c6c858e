"""Prefect, behind the engine's port."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.concurrency.asyncio import rate_limit as async_rate_limit
from prefect.concurrency.sync import rate_limit
from prefect.exceptions import PrefectSignal
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from prefect_agentcore.pipelines._declare import NestedStep, TaskStep
from prefect_agentcore.pipelines._prefect._earlier_attempts import earlier_attempts, note_not_begun
from prefect_agentcore.pipelines._prefect._forms import store_submitted
from prefect_agentcore.pipelines._prefect._handles import LoopAllowance
from prefect_agentcore.pipelines._prefect._rate_limits import check_rate_limit
from prefect_agentcore.pipelines._prefect._settling import settle
from prefect_agentcore.pipelines._prefect._subflows import run_subflow
from prefect_agentcore.pipelines._prefect._tasks import run_task, show_task
from prefect_agentcore.pipelines._step import Execution, Slot
from prefect_agentcore.pipelines._turn import EarlierAttempts, Outcome
from prefect_agentcore.runs import Claim, Folder, Progress, Publish, StepRecord, TurnRecord
from prefect_agentcore.ui import TaskRuns, emit_verdict, is_server_fault, log, showing_run, warn


class PrefectReporter:
    """Reports to the log and the events of the Prefect run that it is used in."""

    log = staticmethod(log)
    warn = staticmethod(warn)
    is_server_fault = staticmethod(is_server_fault)

    def __init__(self, level: Publish) -> None:
        self._level = level

    def wait_for_rate(self, limit: str) -> None:
        rate_limit(limit, strict=True)

    async def await_rate(self, limit: str) -> None:
        await async_rate_limit(limit, strict=True)

    def verdict(self, name: str, fields: dict[str, Any]) -> None:
        emit_verdict(fields, name=name, level=self._level)


class PrefectOrchestrator:
    """The `Orchestrator` of one flow run.

    Args:
        attempts: That flow run, after those that it takes the place of.
        level: How much of the run is shown.
    """

    signals = (PrefectSignal,)
    check_rate_limit = staticmethod(check_rate_limit)

    def __init__(self, runner: TaskRunner[Any], attempts: Sequence[FlowRun], level: Publish) -> None:
        self.reporter = PrefectReporter(level)
        self._level = level
        self._tasks = TaskRuns()
        self._runner = runner
        self._attempts = attempts
        self._loops = LoopAllowance()

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        needs_a_loop = step.is_async and type(self._runner) is ThreadPoolTaskRunner
        on_submitted = partial(self._tasks.note_execution, execution.slot.id, execution.name)
        async with self._loops.one() if needs_a_loop else nullcontext():
            return await run_task(self._runner, step, execution, on_submitted)

    async def run_nested(
        self,
        step: NestedStep,
        slot: Slot,
        body: Callable[[], Awaitable[Outcome]],
        describe: Callable[[BaseException], str],
    ) -> tuple[Outcome, UUID]:
        outcome, task_run = await run_subflow(step, slot, body, describe)
        self._tasks.ids[slot.label] = task_run
        return outcome, task_run

    def show(
        self, state: str, name: str, label: str, after: Sequence[UUID], message: str | None = None
    ) -> UUID:
        self._tasks.ids[label] = show_task(state, name, label, after, message)
        return self._tasks.ids[label]

    def showing(self, progress: Callable[[], Progress]) -> AbstractContextManager[None]:
        self._tasks = TaskRuns()
        return showing_run(progress, self._tasks, self._level)

    def take_over(self, folder: Folder, last: TurnRecord, claim: Claim) -> None:
        store_submitted(folder, last)
        if last.ending is None or last.claim.flow_run_id != claim.flow_run_id:
            settle(last.claim.flow_run_id, claim.flow_run_id, claim.flow_run_name)

    def earlier_attempts(self) -> EarlierAttempts | None:
        return earlier_attempts(self._attempts)

    def note_not_begun(self) -> None:
        note_not_begun(self._attempts[-1])
