"""In a replay, the steps that must not run: their recorded result stands in for them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn
from uuid import UUID

from prefect_agentcore._common import StepFailedError, digest, first_names
from prefect_agentcore._exports import (
    ExportedStep,
    RunPlayback,
    StepResult,
    difference,
    fits,
    restore_artifacts,
    write_files,
)
from prefect_agentcore._sources import shown
from prefect_agentcore.agents import Halted, current_step
from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._step import Attempt, Execution
from prefect_agentcore.pipelines._turn import InProcess
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED, StepRecord
from prefect_agentcore.trace import ABSENT

_MAX_NAMED = 5


class ReplayOrchestrator(InProcess):
    """Runs each step on its recorded calls, unless it would have an effect or pay for something."""

    def __init__(self, playback: RunPlayback) -> None:
        self._playback = playback
        self._has_artifacts = False

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        if not self._has_artifacts:  # Only now is the run's scope known.
            restore_artifacts(self._playback.export, execution.setup.box())
            self._has_artifacts = True
        recorded = self._playback.steps.get(execution.slot.id) or ExportedStep(step=execution.slot.id)
        must_not_run = recorded.has_unseen_calls or recorded.result or recorded.failure is not None
        if step.idempotent and not must_not_run:
            return await super().run(step, execution)
        return await self.attempt(partial(execution.run, lambda body: self._stand_in(step, recorded)))

    def _stand_in(self, step: TaskStep, recorded: ExportedStep) -> Any:
        """Do what the body did, and give what it returned for its item."""
        attempt, result = current_step.get(), recorded.result
        assert isinstance(attempt, Attempt)
        if recorded.failure is not None:
            raise StepFailedError(recorded.failure)
        if result is None:
            self._refuse(attempt, "cannot run in a replay, and the recorded run has no result for it")
        if diff := self._other_values(step, result, attempt):
            self._refuse(attempt, "is given other values than the recorded one", diff)
        if files := _other_files(result, attempt):
            self._refuse(attempt, f"cannot run in a replay, and files that it read have changed: {files}")

        self._playback.used.add(attempt.slot.label)
        write_files(attempt.workdir, result.files)
        writes = [replace(write, value=self._playback.json_as_today(write.value)) for write in result.writes]
        own_list = attempt.slot.namespace + step.name if step.for_each else None
        attempt.transaction.restore(write for write in writes if write.key != own_list)
        return next((write.value[-1] for write in writes if write.key == own_list), None)

    def _refuse(self, attempt: Attempt, what: str, diff: str = "") -> NoReturn:
        self._playback.note_mismatch(attempt.slot.label, what, diff)
        raise Halted

    def _other_values(self, step: TaskStep, result: StepResult, attempt: Attempt) -> str:
        """How the values that the step read differ from today's. Empty if they do not."""
        snapshot, values = attempt.slot.start.snapshot, self._playback.export.values
        then, now = {}, {}
        for key, seen in result.reads.items():
            if seen in (UNCHECKED, snapshot.digest(key)) or key.endswith(EVERY_KEY):
                continue
            if seen in values:
                then[key] = values[seen]
            if snapshot.value(key) is not ABSENT:
                now[key] = self._playback.json_as_recorded(snapshot.value(key))
        item = self._playback.json_as_recorded(attempt.slot.item)
        if step.for_each and result.given != digest(item):
            now["(its item)"] = item
        return "" if fits(then, now) else difference(then, now)


def _other_files(result: StepResult, attempt: Attempt) -> str:
    """Names the files that differ from those that the step read. One that a tool wrote may be missing."""
    today = {name: attempt.setup.files.project.digests_of(name) for name in result.opened}
    changed = [shown(name) for name, then in result.opened.items() if today[name] and then not in today[name]]
    return first_names(changed, _MAX_NAMED)
