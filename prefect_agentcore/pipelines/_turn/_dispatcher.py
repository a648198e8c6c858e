"""Acting on the decision about one step."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from uuid import UUID

from prefect_agentcore._common import (
    AgentcoreError,
    RunRefusedError,
    StepFailedError,
    call_off_loop,
    digest,
    first_names,
)
from prefect_agentcore._sources import shown
from prefect_agentcore.pipelines._declare import Step, TaskStep
from prefect_agentcore.pipelines._state import StateReader
from prefect_agentcore.pipelines._step import Assignment, Execution, Reuse, Setup, Slot, unmatched
from prefect_agentcore.pipelines._turn._codes import StepCodes
from prefect_agentcore.pipelines._turn._decide import (
    KeepFailure,
    Refuse,
    Restore,
    RunAnew,
    Wait,
    decide,
    tokens_behind_effects,
)
from prefect_agentcore.pipelines._turn._earlier_files import learn_earlier_files
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._opening import Flags
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome, drawn_from
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._restoring import Restorer
from prefect_agentcore.pipelines._turn._running import RunningList
from prefect_agentcore.pipelines._turn._staleness import Inputs, WorkFolder
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.results import Entry
from prefect_agentcore.runs import UNCHECKED, StepRecord, lies_in


class Dispatcher:
    """Restores, skips, reuses, refuses or runs each step that the scheduler reaches.

    Args:
        flags: What a person has asked of this turn.
        edited_since: Whether files that differ from the ledger's are someone's edits since the last turn.
    """

    def __init__(
        self,
        setup: Setup,
        log: TurnLog,
        orchestrator: Orchestrator,
        codes: StepCodes,
        workspace: Workspace,
        *,
        flags: Flags,
        edited_since: bool,
    ) -> None:
        self.restorer = Restorer(setup, log, orchestrator)
        self.workspace = workspace
        self.codes = codes
        self.running = RunningList(setup.journal)
        self._setup = setup
        self._log = log
        self._orchestrator = orchestrator
        self._flags = flags
        self._edited_since = edited_since or workspace.has_outside_edits
        self._warn_once = cache(setup.reporter.warn)
        self._watch_checked: set[str] = set()
        learn_earlier_files(setup, log.trails.values())
        self._folder = WorkFolder(setup, log.trails.values(), workspace)
        self._led_to_effects = tokens_behind_effects(log.trails.values())

    async def dispatch(self, step: TaskStep, slot: Slot, *, keep_failure: bool) -> Outcome:
        if not step.idempotent:
            self._log.suspect(slot.id)
        inputs = self._inputs(step, slot)
        decision = decide(
            step,
            self._log.trail(slot.id),
            inputs,
            answered=self._setup.answers,
            force=self._flags.force,
            keep_failure=keep_failure,
            retry_failed=self._flags.retry_failed,
            led_to_effects=self._led_to_effects,
        )
        match decision:
            case Restore(record, warning):
                if warning:
                    self._warn_once(warning)
                return self.restorer.restore(step, slot, self.codes.completed(step, record))
            case Wait():
                return Halt(waiting=True)
            case KeepFailure(record):
                return Halt.failed(slot, StepFailedError(record.reason))
            case Refuse(message, refused):
                return await self.start(step, slot, inputs, refused, refusal=message)
            case RunAnew():
                return await self.start(step, slot, inputs, decision)

    async def start(
        self, step: TaskStep, slot: Slot, inputs: Inputs, run: RunAnew, refusal: str | None = None
    ) -> Outcome:
        """Do the work of a step that cannot be restored. With a `refusal`, it may only be skipped."""
        if self._log.has_conflict:
            return Halt()
        if await self._setup.journal.writable() or self._setup.stop.reason():
            return Halt(stopped=True)
        if refusal and (step.is_group or not step.skip_when):  # So a refusal leaves the folder as it is.
            return _refused(slot, refusal)
        async with self.workspace.lend(slot) as setup:
            return await self._start_in(setup, step, slot, inputs, run, refusal)

    async def _start_in(
        self, setup: Setup, step: TaskStep, slot: Slot, inputs: Inputs, run: RunAnew, refusal: str | None
    ) -> Outcome:
        assignment = await self._assign(setup, step, slot, inputs, run)

        guard_state = slot.reader()
        try:
            # The guard of a loop or a fan-out is asked once, for the whole.
            is_skipped = not step.is_group and await self.skips(step, guard_state)
        except Exception as error:
            return await self._failed(Execution(setup, step, replace(assignment, checkpoint=None)), error)
        if refusal and not is_skipped:
            return _refused(slot, refusal)
        if not (is_skipped or self.workspace.is_tracked):
            self._warn_of_earlier_edits(slot)

        if run.outdates:
            self._log.void(run.outdates, assignment.reason)
        # Named only now, so that it sorts after the record that voids the old result.
        assignment = replace(
            assignment, execution=self._log.new_execution(), reads=assignment.reads | guard_state.reads
        )
        execution = Execution(setup, step, assignment)
        if is_skipped:
            record = await asyncio.to_thread(execution.skip)
            task_run = self._orchestrator.show("Skipped", step.name, slot.label, slot.start.task_runs)
            return self._accept(execution, record, task_run)
        return await self._reuse_or_run(step, execution)

    async def skips(self, step: Step, state: StateReader) -> bool:
        """What the guard says. If it raises, an idempotent step runs: that is the safe guess."""
        if step.skip_when is None:
            return False
        try:
            return bool(await call_off_loop(step.skip_when, state))
        except Exception as error:
            if self._setup.outside_cause(error) or (isinstance(step, TaskStep) and not step.idempotent):
                raise
            self._setup.reporter.warn(
                f"skip_when of {step.name!r} failed, so the step runs. {self._setup.describe(error)}"
            )
            return False

    def stop_for(self, slot: Slot, error: BaseException) -> Halt:
        """Start nothing more, after a fault of the store, the server or the machine."""
        stop = self._setup.stop
        stop.requested = stop.requested or self._setup.describe(error)
        return Halt.by_outside_fault(slot, error)

    def show_failure(self, slot: Slot, error: BaseException) -> UUID | None:
        """Put a failure in the graph that happened outside any task."""
        name, reason = slot.id[-1].name, self._setup.describe(error)
        with suppress(Exception):  # The step's own error must not be lost to this one.
            return self._orchestrator.show("Failed", name, slot.label, slot.start.task_runs, reason)
        return None

    def _inputs(self, step: TaskStep, slot: Slot) -> Inputs:
        version = self._setup.manifest.version
        codes = dict.fromkeys((step.code, step.format1_code))
        return Inputs(
            run_id=self._setup.manifest.id,
            label=slot.label,
            parents=slot.start.tokens,
            codes=tuple(code if version is None else digest(code, version) for code in codes),
            uses={**self._setup.deps[slot.pipeline].code.digests, **self.codes.of(step).digests},
            given="" if step.for_each is None else digest(slot.item),
            state=slot.start.snapshot,
            watch=step.watch,
            folder=self._folder,
        )

    async def _assign(
        self, setup: Setup, step: TaskStep, slot: Slot, inputs: Inputs, run: RunAnew
    ) -> Assignment:
        reason = None
        if run.outdates:
            self._setup.reporter.log(f"{slot.label} is stale: {run.reason}")
            reason = f"It was stale: {run.reason}."
        # An item depends on its own value, not on the rest of the list.
        reads = {} if step.for_each is None else {slot.namespace + step.for_each: UNCHECKED}

        name = self._log.new_execution()
        series = ""
        refreshed: tuple[Entry, ...] = ()
        if run.continues:
            series, refreshed = run.continues.series, run.continues.refreshed
        else:
            if self._log.trail(slot.id).executions:
                series = name
            if self._edited_since and (extraction := setup.extraction(slot)):
                refreshed = await asyncio.to_thread(extraction.refresh, slot.start.history.entries.values())
        history = slot.start.history.absorb(refreshed)
        return Assignment(
            slot=replace(slot, start=replace(slot.start, history=history)) if refreshed else slot,
            execution=name,
            turn=self._setup.journal.turn,
            codes=inputs.codes,
            sources=self.codes.of(step),
            is_idempotent=step.idempotent,
            is_forced=self._flags.force,
            unnamed_items=self._log.unnamed_items(slot.id),
            was_stale=run.outdates is not None,
            given=inputs.given,
            reads=reads,
            reason=reason,
            series=series,
            refreshed=refreshed,
            checkpoint=run.checkpoint,
            unchanged_files=run.unchanged_files,
        )

    def _warn_of_earlier_edits(self, slot: Slot) -> None:
        """Of a step that runs again after it had finished, here or in the run that this one repeats."""
        project = self._setup.files.project
        finished = (each for each in self._log.trail(slot.id).records() if each.status in ("done", "void"))
        edits = (edit for record in finished for edit in record.touched.items())
        if names := {shown(name): None for name, (_, after) in edits if project.digest_of(name) == after}:
            self._setup.reporter.warn(
                f"{slot.label} starts on files that it changed when it last ran: {first_names(names, 5)}. "
                "With track_files=True on the pipeline, it would get them as it first found them."
            )

    async def _reuse_or_run(self, step: TaskStep, execution: Execution) -> Outcome:
        slot = execution.slot
        reuse = await asyncio.to_thread(Reuse, execution) if step.reuse else None
        rerun = self._setup.manifest.rerun
        is_chosen = rerun is not None and lies_in(slot.id, rerun.from_step)
        completed = partial(self.codes.completed, step)
        if reuse and not is_chosen and (reused := await asyncio.to_thread(reuse.take, completed)):
            return self._accept(execution, reused, self.restorer.show(step, slot, reused))
        with self.running.listing(slot.id):
            result, task_run = await self._orchestrator.run(step, execution)
        if isinstance(result, BaseException):
            return await self._failed(execution, result, task_run)
        if reuse:
            await asyncio.to_thread(reuse.offer, result)
        return self._accept(execution, result, task_run)

    def _note(self, execution: Execution, record: StepRecord) -> None:
        self._log.trail(execution.slot.id).add(execution.name, record)
        self._setup.files.learn([record])
        self.workspace.note(record)
        if not execution.step.idempotent:
            self._log.note_start(execution.name, record)
        if record.paid.calls and not record.reused_from:  # It may have been paid in another process.
            self._setup.stop.meter.by_execution[execution.name] = record.paid

    def _accept(self, execution: Execution, record: StepRecord, task_run: UUID | None) -> Outcome:
        self._note(execution, record)
        if not record.complete:
            return Halt(waiting=record.status == "waiting", stopped=record.status == "stopped")
        if record.status == "done" and execution.step.name not in self._watch_checked:
            self._watch_checked.add(execution.step.name)
            for glob in unmatched(execution.step.watch, record.watched):
                name, folder = execution.step.name, self._setup.workdir
                self._setup.reporter.warn(
                    f"Step {name!r} watches {glob!r}, which matches no file in {folder}."
                )
        return drawn_from(self._log.accept(execution.slot, record), task_run)

    async def _failed(
        self, execution: Execution, error: BaseException, task_run: UUID | None = None
    ) -> Outcome:
        slot = execution.slot
        if isinstance(error, self._orchestrator.signals):
            # The flow run is being suspended. Whatever the task stored, the next turn finds.
            return Halt.failed(slot, error, fatal=True)
        if not isinstance(error, Exception):
            error = StepFailedError(f"Step {slot.label!r} crashed: {self._setup.describe(error)}")
        try:
            record = await asyncio.to_thread(lambda: execution.stored() or execution.fail(error))
        except AgentcoreError as fault:
            return self.stop_for(slot, fault)
        is_stopping = self._setup.stop.interruption()
        if record.status == "stopped" and not is_stopping:
            self._note(execution, record)
            return self.stop_for(slot, error)
        if record.status == "failed" and is_stopping:  # A step in another process does not hear of a stop.
            self._note(execution, record)
            self._log.leave_unfinished(record)
            return Halt(stopped=True)
        if record.status == "failed" and task_run is None:
            task_run = self.show_failure(slot, error)
        if record.tolerated:
            self._setup.reporter.warn(
                f"Optional step {slot.label!r} failed, and the run goes on. {record.reason}"
            )
        elif record.status == "failed":
            self._note(execution, record)
            return Halt.failed(slot, error)
        return self._accept(execution, record, task_run)


def _refused(slot: Slot, message: str) -> Halt:
    return Halt.failed(slot, RunRefusedError(message), fatal=True, needs_force=True)
