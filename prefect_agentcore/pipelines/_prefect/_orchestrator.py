"""Prefect, behind the engine's port."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectSignal
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._prefect._earlier_attempts import earlier_attempts, note_not_begun
from prefect_agentcore.pipelines._prefect._forms import store_submitted
from prefect_agentcore.pipelines._prefect._handles import LoopAllowance
from prefect_agentcore.pipelines._prefect._server_faults import is_server_fault
from prefect_agentcore.pipelines._prefect._settling import settle
from prefect_agentcore.pipelines._prefect._subflows import run_subflow
from prefect_agentcore.pipelines._prefect._tasks import run_task, show_task
from prefect_agentcore.pipelines._step import Execution
from prefect_agentcore.pipelines._turn import EarlierAttempts
from prefect_agentcore.runs import Claim, Folder, StepRecord, TurnRecord
from prefect_agentcore.ui import log, publish_run, publish_step, warn


class PrefectReporter:
    """Reports to the log and the artifacts of the Prefect run that it is used in."""

    log = staticmethod(log)
    warn = staticmethod(warn)
    is_server_fault = staticmethod(is_server_fault)
    step_ended = staticmethod(publish_step)


class PrefectOrchestrator:
    """The `Orchestrator` of one flow run.

    Args:
        attempts: That flow run, after those that it takes the place of.
    """

    reporter = PrefectReporter()
    signals = (PrefectSignal,)
    run_nested = staticmethod(run_subflow)
    show_run = staticmethod(publish_run)

    def __init__(self, runner: TaskRunner[Any], attempts: Sequence[FlowRun]) -> None:
        self._runner = runner
        self._attempts = attempts
        self._loops = LoopAllowance()

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        needs_a_loop = step.is_async and type(self._runner) is ThreadPoolTaskRunner
        async with self._loops.one() if needs_a_loop else nullcontext():
            return await run_task(self._runner, step, execution)

    def show(
        self, state: str, name: str, label: str, after: Sequence[UUID], message: str | None = None
    ) -> UUID:
        return show_task(state, name, label, after, message)

    def take_over(self, folder: Folder, last: TurnRecord, claim: Claim) -> None:
        store_submitted(folder, last)
        if last.ending is None or last.claim.flow_run_id != claim.flow_run_id:
            settle(last.claim.flow_run_id, claim.flow_run_id, claim.flow_run_name)

    def earlier_attempts(self) -> EarlierAttempts | None:
        return earlier_attempts(self._attempts)

    def note_not_begun(self) -> None:
        note_not_begun(self._attempts[-1])
