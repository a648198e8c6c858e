"""Deciding what one step needs: to be restored, skipped, reused, refused or run."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any
from uuid import UUID

from prefect.exceptions import PrefectSignal
from prefect.task_runners import TaskRunner

from prefect_agentcore._common import AgentcoreError, RunRefusedError, StepFailedError, call_off_loop, digest
from prefect_agentcore.pipelines._job import Job, describe
from prefect_agentcore.pipelines._points import Halt, Outcome, Point, Slot
from prefect_agentcore.pipelines._progress import Progress
from prefect_agentcore.pipelines._restoring import Restorer
from prefect_agentcore.pipelines._reuse import Reuse
from prefect_agentcore.pipelines._setup import Setup
from prefect_agentcore.pipelines._staleness import Staleness
from prefect_agentcore.pipelines._state import StateReader
from prefect_agentcore.pipelines._steps import Step, TaskStep
from prefect_agentcore.pipelines._tasks import run_job, show
from prefect_agentcore.runs import UNCHECKED, StepRecord, lies_in, question_key
from prefect_agentcore.ui import log, warn


class Executor:
    def __init__(
        self,
        setup: Setup,
        progress: Progress,
        runner: TaskRunner[Any],
        *,
        force: bool,
        edited_since: bool,
    ) -> None:
        self.restorer = Restorer(setup, progress)
        self._setup = setup
        self._progress = progress
        self._runner = runner
        self._force = force
        self._edited_since = edited_since
        self._staleness = Staleness(setup.workdir, setup.watch_lists, progress.trails.values())

    async def run(self, step: TaskStep, slot: Slot, *, keep_failure: bool) -> Outcome:
        """With `keep_failure`, a failure that an optional group has already excused is not tried again."""
        blank = self._blank(step, slot)
        stored = self._progress.stored(slot)
        ended = stored is not None and stored.status not in ("started", "void")
        stale = self._why_stale(step, slot, stored) if stored and ended else None
        if stored and ended and not stale:
            if stored.complete and (step.optional or not stored.tolerated):
                return self.restorer.restore(step, slot, stored)
            if stored.questions and not any(question_key(q) in self._setup.answers for q in stored.questions):
                return Halt(waiting=True)
            if stored.status == "failed" and keep_failure:
                return Halt.failed(slot, StepFailedError(stored.reason))
        if halt := self.halt():
            return halt
        if stale and stored and stored.complete:
            log(f"{slot.label} is stale: {stale}")
            blank = replace(blank, reason=f"It was stale: {stale}.")
        blank = await self._placed_in_series(step, slot, blank, stored)
        start = replace(slot.start, history=slot.start.history.absorb(blank.refreshed))
        return await self._run_anew(step, replace(slot, start=start), blank)

    async def _placed_in_series(
        self, step: TaskStep, slot: Slot, blank: StepRecord, stored: StepRecord | None
    ) -> StepRecord:
        """Unfinished work on the same inputs keeps its view and its answers, even if its code was fixed."""
        if stored and not stored.complete and stored.status != "void":
            same_inputs = replace(stored, code=blank.code)
            if stored.status == "started" or not self._why_stale(step, slot, same_inputs):
                return replace(blank, series=stored.series, refreshed=stored.refreshed)
        if self._progress.trail(slot.id).executions:
            blank = replace(blank, series=self._progress.new_execution())
        if self._edited_since and (extraction := self._setup.extraction(slot)):
            entries = slot.start.history.entries.values()
            blank = replace(blank, refreshed=await asyncio.to_thread(extraction.refresh, entries))
        return blank

    def halt(self) -> Halt | None:
        """Whether no more work may be started."""
        if self._progress.conflicted:
            return Halt()
        return Halt(stopped=True) if self._setup.brake.reason() else None

    async def skips(self, step: Step, state: StateReader) -> bool:
        """What the guard says. If it raises, an idempotent step runs: that is the safe guess."""
        try:
            return step.skip_when is not None and bool(await call_off_loop(step.skip_when, state))
        except Exception as error:
            if isinstance(step, TaskStep) and not step.idempotent:
                raise
            warn(f"skip_when of {step.name!r} failed, so the step runs. {describe(error, self._setup)}")
            return False

    async def _run_anew(self, step: TaskStep, slot: Slot, blank: StepRecord) -> Outcome:
        trail = self._progress.trail(slot.id)
        guard_state = slot.reader()
        try:
            # The guard of a loop or a fan-out is asked once, for the whole.
            skipped = not (step.until or step.for_each) and await self.skips(step, guard_state)
        except Exception as error:
            return await self._failed(
                Job(self._setup, step, slot, self._progress.new_execution(), blank), error
            )
        blank = replace(blank, reads=blank.reads | guard_state._reads)
        if not (skipped or step.idempotent or self._force) and trail.may_have_acted:
            return Halt.failed(slot, self._refusal(step, slot, blank), fatal=True, needs_force=True)
        checkpoint = trail.checkpoint
        if checkpoint and (checkpoint.parents != blank.parents or self._why_stale(step, slot, checkpoint)):
            checkpoint = None
        if (stored := self._progress.stored(slot)) and stored.complete:
            self._progress.void(stored, blank.reason)
        job = Job(self._setup, step, slot, self._progress.new_execution(), blank, checkpoint)
        if skipped:
            record = await asyncio.to_thread(job.skip)
            return self._accept(job, record, show("Skipped", step.name, slot.label, slot.start.task_runs))
        reuse = await asyncio.to_thread(Reuse, job, blank) if step.reuse else None
        rerun = self._setup.manifest.rerun
        chosen = rerun is not None and lies_in(slot.id, rerun.from_step)
        if reuse and not chosen and (reused := await asyncio.to_thread(reuse.take)):
            return self._accept(job, reused, self.restorer.show(step, slot, reused))
        result, task_run = await run_job(self._runner, job)
        if isinstance(result, BaseException):
            return await self._failed(job, result, task_run)
        if reuse:
            await asyncio.to_thread(reuse.offer, result)
        return self._accept(job, result, task_run)

    def _note(self, job: Job, record: StepRecord) -> None:
        self._progress.trail(job.slot.id).add(job.execution, record)
        if record.paid.calls and not record.reused_from:  # It may have been paid in another process.
            self._setup.brake.meter.by_execution[job.execution] = record.paid

    def _accept(self, job: Job, record: StepRecord, task_run: UUID | None) -> Outcome:
        self._note(job, record)
        if not record.complete:
            return Halt(waiting=record.status == "waiting", stopped=record.status == "stopped")
        outcome = self._progress.accept(job.slot, record)
        return replace(outcome, task_runs=(task_run,)) if task_run and isinstance(outcome, Point) else outcome

    async def _failed(self, job: Job, error: BaseException, task_run: UUID | None = None) -> Outcome:
        if isinstance(error, PrefectSignal):
            # Prefect is suspending the flow run. Whatever the task stored, the next turn finds.
            return Halt.failed(job.slot, error, fatal=True)
        if not isinstance(error, Exception):
            error = StepFailedError(f"Step {job.label!r} crashed: {describe(error, self._setup)}")
        try:
            record = await asyncio.to_thread(lambda: job.stored() or job.fail(error))
        except AgentcoreError as cause:
            return Halt.failed(job.slot, cause if job.step.optional else error, fatal=True)
        if record.tolerated:
            warn(f"Optional step {job.label!r} failed, and the run goes on. {record.reason}")
        elif record.status == "failed":
            self._note(job, record)
            return Halt.failed(job.slot, error)
        return self._accept(job, record, task_run)

    def _blank(self, step: TaskStep, slot: Slot) -> StepRecord:
        blank = replace(self._progress.blank(slot), code=code_of(step, self._setup.manifest.version))
        if step.for_each is None:
            return blank
        # An item depends on its own value, not on the rest of the list.
        return replace(blank, given=digest(slot.item), reads={slot.namespace + step.for_each: UNCHECKED})

    def _why_stale(self, step: TaskStep, slot: Slot, record: StepRecord) -> str | None:
        blank = self._blank(step, slot)
        state = slot.start.snapshot
        return self._staleness.why(record, code=blank.code, given=blank.given, watch=step.watch, state=state)

    def _refusal(self, step: TaskStep, slot: Slot, blank: StepRecord) -> RunRefusedError:
        current = self._progress.trail(slot.id).current
        how = (
            "was interrupted, so nobody knows what it did"
            if current and current.status == "started"
            else "has run"
        )
        return RunRefusedError(
            f"Step {slot.label!r} is not idempotent, and {how}. {blank.reason or ''}".rstrip()
            + "\nCheck its effect. Then pass --force to run it again"
            + ("." if step.until or step.for_each else ", or give it a skip_when that can tell.")
        )


def code_of(step: Step, version: str | None) -> str:
    return step.code if version is None else digest(step.code, version)
