"""In a replay, the steps that must not run: their recorded result stands in for them."""

from __future__ import annotations

from functools import partial
from typing import Any
from uuid import UUID

from prefect_agentcore._common import StepFailedError, digest
from prefect_agentcore._exports import (
    Export,
    ExportedStep,
    RunPlayback,
    StepResult,
    difference,
    fits,
    restore_artifacts,
    write_files,
)
from prefect_agentcore.agents import current_step
from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._step import Attempt, Execution
from prefect_agentcore.pipelines._turn import InProcess
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED, StepRecord
from prefect_agentcore.trace import ABSENT


class Replaying(InProcess):
    """Runs each step on its recorded calls, unless it would have an effect or pay for something."""

    def __init__(self, export: Export, playback: RunPlayback) -> None:
        self._export = export
        self._playback = playback
        self._has_artifacts = False

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        if not self._has_artifacts:  # Only now is the run's scope known.
            restore_artifacts(self._export, execution.setup.box())
            self._has_artifacts = True
        recorded = self._playback.steps.get(execution.slot.id) or ExportedStep(step=execution.slot.id)
        if step.idempotent and not (
            recorded.has_unseen_calls or recorded.result or recorded.failure is not None
        ):
            return await super().run(step, execution)
        return await self.attempt(partial(execution.run, lambda body: self._stand_in(step, recorded)))

    def _stand_in(self, step: TaskStep, recorded: ExportedStep) -> Any:
        """Do what the body did, and give what it returned for its item."""
        attempt = current_step.get()
        assert isinstance(attempt, Attempt)
        if recorded.failure is not None:
            raise StepFailedError(recorded.failure)
        result = recorded.result
        if result is None:
            attempt.calls.refuse_in_a_replay(
                "cannot run in a replay, and the recorded run has no result for it"
            )
        assert result is not None
        if diff := self._other_inputs(step, result, attempt):
            what = "is given other values than the recorded one, so it would have done something else"
            self._playback.note_mismatch(attempt.slot.label, what, diff)
            attempt.calls.refuse_in_a_replay(what)

        write_files(attempt.workdir, result.files)
        own_list = attempt.slot.namespace + step.name if step.for_each else None
        attempt.transaction.restore(write for write in result.writes if write.key != own_list)
        return next((write.value[-1] for write in result.writes if write.key == own_list), None)

    def _other_inputs(self, step: TaskStep, result: StepResult, attempt: Attempt) -> str:
        """How the values that the step read differ from today's. Empty if they do not."""
        snapshot = attempt.slot.start.snapshot
        then, now = {}, {}
        for key, seen in result.reads.items():
            if seen in (UNCHECKED, snapshot.digest(key)) or key.endswith(EVERY_KEY):
                continue
            if seen in self._export.values:
                then[key] = self._export.values[seen]
            if (value := snapshot.value(key)) is not ABSENT:
                now[key] = self._playback.json_as_recorded(value)
        if step.for_each and result.given != digest(
            item := self._playback.json_as_recorded(attempt.slot.item)
        ):
            now["(its item)"] = item
        return "" if fits(then, now) else difference(then, now)
