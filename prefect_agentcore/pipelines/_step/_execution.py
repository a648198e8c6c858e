"""One execution of one step: its attempts, and the record that they end in.

The order is the body, the ledger entry, the record, and only then the task's return. So a step
that Prefect shows as Completed is never run again by a resume.
"""

from __future__ import annotations

import asyncio
import operator
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from prefect_agentcore._common import AgentcoreError, digest, settled
from prefect_agentcore.agents import CallLog, Halted, Interruption, Rate, stop_of
from prefect_agentcore.pipelines._state import as_values
from prefect_agentcore.pipelines._step._attempt import Attempt
from prefect_agentcore.pipelines._step._context import StepContext
from prefect_agentcore.pipelines._step._faults import linked_errors
from prefect_agentcore.pipelines._step._ledger import as_declared_now, post, producer_of, view_of
from prefect_agentcore.pipelines._step._loops import guarding_loops
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._step_files import StepFiles
from prefect_agentcore.pipelines._step._step_folder import StepFolder
from prefect_agentcore.pipelines._step._watched_files import Digests
from prefect_agentcore.pipelines._step._work import Assignment, Work
from prefect_agentcore.results import Contribution, Cut
from prefect_agentcore.runs import Checkpoint, CheckpointEncoder, Status, StepRecord, Told


class Execution:
    """Does an assignment. It is no dataclass, since Prefect would walk one that is a task's parameter."""

    def __init__(self, setup: Setup, step: Work, assignment: Assignment) -> None:
        self.setup = setup
        self.step = step
        self.assignment = assignment
        self.slot = assignment.slot
        self.name = assignment.execution
        self.label = assignment.slot.label
        self._checkpoint = assignment.checkpoint or Checkpoint(
            step=self.slot.id,
            parents=self.slot.start.tokens,
            code=assignment.codes[0],
            given=assignment.given,
            reads=assignment.reads,
        )
        self._checkpoint_encoder = CheckpointEncoder()
        self._attempt: Attempt | None = None
        self._bound_body: Callable[[StepContext], Any] = step.body
        self._last_basis: tuple[Digests, str] | None = None
        self._started = time.monotonic()
        self._outcome: StepRecord | None = None
        self._stored: StepRecord | None = None
        self._lost_to: AgentcoreError | None = None

    def run(self, limit: Callable[[Callable[[], Any]], Any] = operator.call) -> StepRecord:
        """Make one attempt with a sync body, called through `limit`. What it raises is raised: see `fail`."""
        if self._needs_body(self.setup.journal.wait_until_writable()):
            self._prepare()
            with self._attempting() as attempt:
                self._take(attempt, limit(lambda: self._call_body(attempt)))
        return self._finish()

    async def run_async(self, limit: Callable[[Callable[[], Any]], Any] = operator.call) -> StepRecord:
        """As `run`. Other steps may share the loop, so it never waits for the store or the disk."""
        if self._needs_body(await self.setup.journal.writable()):
            if self._prepares_slowly():
                await asyncio.to_thread(self._prepare)
            else:
                self._prepare()
            with self._attempting() as attempt:
                self._take(attempt, await limit(lambda: self._await_body(attempt)))
        return await asyncio.to_thread(self._finish)

    def skip(self) -> StepRecord:
        return self._store(self._conclude("skipped"))

    def fail(self, error: BaseException) -> StepRecord:
        """After the last attempt. Unless the fault is the step's own, it is left unfinished."""
        if self._outcome is None:
            cause = self.setup.outside_cause(error) or self.setup.journal.outages.fault
            if cause or self.setup.stop.interruption():
                self._outcome = self._conclude("stopped", self.setup.describe(cause or error))
            else:
                self._outcome = self._conclude("failed", self.setup.describe(error))
        return self._store(self._outcome)

    def stored(self) -> StepRecord | None:
        """The record that the task left, in whatever process it ran."""
        journal = self.setup.journal
        return self._stored or journal.outages.hold(lambda: journal.folder.finished(self.slot.id, self.name))

    @cached_property
    def view(self) -> Cut:
        """What the step is told. It is cut once, so that every attempt is told the same."""
        return view_of(self.slot, self.setup)

    @cached_property
    def files(self) -> StepFiles:
        return StepFiles(self.setup, self.name, self.step.watch, self.slot.start.tokens)

    @cached_property
    def folder(self) -> StepFolder | None:
        lent = self.setup.lent
        return StepFolder(lent, self.label, self.setup.reporter.warn) if lent else None

    @cached_property
    def _calls(self) -> CallLog:
        setup = self.setup
        calls = CallLog(
            setup.journal,
            self.slot.id,
            self.name,
            basis=self._basis_now,
            meter=setup.stop.meter,
            secrets=setup.secrets,
            warn=setup.reporter.warn,
            rate=Rate(self.step.rate_limit, setup.reporter) if self.step.rate_limit else None,
            playback=setup.playback(self.slot.id) if setup.playback else None,
        )
        if setup.journal.turn > 1:
            calls.load(lambda: {self._basis_now(), *map(self._basis, self.assignment.unchanged_files)})
        return calls

    def _basis_now(self) -> str:
        # A replay brings tracked files back, so only those that the step starts from count.
        files = self.files.start() if self.folder else self.files.watched_now()
        if self._last_basis is None or self._last_basis[0] is not files:
            self._last_basis = files, self._basis(files)
        return self._last_basis[1]

    def _basis(self, files: Digests) -> str:
        """A digest of what a tool's result may depend on."""
        # The parents' tokens do not cover the initial state, which a resume can change.
        state = {key: cell.digest for key, cell in self.slot.start.snapshot.cells.items()}
        return digest(self.slot.start.tokens, self.assignment.given, files, state)

    def _needs_body(self, fault: AgentcoreError | None) -> bool:
        """Not if the run has stopped since it was queued, nor in a retry after its record's write failed."""
        stop = self.setup.stop
        must_stop = stop.reason() if self._attempt is None else stop.interruption()
        if self._outcome is None and (fault or must_stop):
            self._outcome = self._conclude("stopped")
        return self._outcome is None

    def _prepares_slowly(self) -> bool:
        step = self.step
        if step.watch or self.folder or step.parameters.types:
            return True
        return self.setup.journal.turn > 1 or not step.idempotent

    def _prepare(self) -> None:
        if self._attempt is None:
            self._started = time.monotonic()
            self.files.start()
        if self.folder:
            self.folder.start_attempt(self._checkpoint.files)
        self._attempt = self._new_attempt()
        # Before the start is on record: a step that is refused its arguments has had no effect.
        self._bound_body = self.step.parameters.bind(self.step.body, self.slot, self._attempt.state)
        if not self.step.idempotent:
            self.setup.journal.record(self.name, self.assignment.record("started"))
        self._calls.start_attempt(self._attempt.repeats)

    def _new_attempt(self) -> Attempt:
        return Attempt(
            self.setup,
            self.assignment,
            self.view,
            self._calls,
            self.files,
            self.folder,
            self._checkpoint,
            self._save,
        )

    @contextmanager
    def _attempting(self) -> Iterator[Attempt]:
        attempt = self._attempt
        assert attempt is not None
        with attempt.as_current(), attempt.sources.recording.listening():
            try:
                with _despite_disguised_stop(attempt):
                    yield attempt
            except* Halted:
                self._calls.is_interrupted = True
            except* Interruption:  # The attempt has noted why it ended.
                pass
            finally:
                attempt.activity.settle_streams(also_open=True)
        if attempt.activity.refusal:
            raise attempt.activity.refusal

    def _call_body(self, attempt: Attempt) -> object:
        with guarding_loops():
            return settled(self._bound_body(StepContext(attempt)))

    async def _await_body(self, attempt: Attempt) -> object:
        with guarding_loops():
            return await self._bound_body(StepContext(attempt))

    def _take(self, attempt: Attempt, returned: object) -> None:
        """Write what the body returned."""
        if self.step.for_each is not None:
            attempt.state.append(self.step.name, returned)
        elif returned is not None:
            attempt.state.update(as_values(returned, f"Step {self.label!r}"))
            if not isinstance(returned, Mapping):  # It became JSON before the state saw it.
                attempt.transaction.misreadings.check_returned(returned)

    def _save(self, progress: Checkpoint) -> None:
        checkpoint = replace(
            progress, **self.files.fields(final=False), files=self.folder.progress() if self.folder else None
        )
        self._calls.flush(unfinished=True)
        self.setup.journal.checkpoint(self.name, checkpoint, self._checkpoint_encoder)
        self._checkpoint = checkpoint

    def _finish(self) -> StepRecord:
        """After the body has returned, has asked what nobody has answered, or was interrupted."""
        if self._outcome is None:
            if self._attempt and self._attempt.unanswered:
                self._outcome = self._conclude("waiting")
            elif self._calls.is_interrupted:
                self._outcome = self._conclude("stopped")
            else:
                self._outcome = self._conclude("done")
        return self._store(self._outcome)

    def _conclude(self, status: Status, reason: str | None = None) -> StepRecord:
        attempt = self._attempt or self._new_attempt()
        writes = attempt.transaction.commit()
        for warning in attempt.transaction.misreadings.warnings.values():
            self.setup.warn_once(warning)
        is_tolerated = status == "failed" and self.step.optional
        if self.folder and is_tolerated:
            self.folder.undo()
        record = self.assignment.record(
            status,
            token=uuid.uuid4().hex,
            tolerated=is_tolerated,
            reason=reason or self.assignment.reason,
            writes=writes if status == "done" else (),
            reads=dict(attempt.transaction.reads),
            **self.files.fields(final=True),
            files=self.folder.result(self.setup.secrets.mask) if self.folder else None,
            uses=attempt.sources.uses,
            overridden=attempt.sources.overridden,
            told=Told(prompt=self.view.prompt, omitted=self.view.omitted),
            questions=tuple(attempt.unanswered) if status == "waiting" else (),
            answered=attempt.answered,
            effects=tuple(sorted(self._calls.effects)),
            raised=tuple(self._calls.raised.calls),
            tickets=attempt.ticket_refs(),
            seconds=round(time.monotonic() - self._started, 3),
        )
        results = record.results
        if record.complete:
            with attempt.as_current():  # A summary is on the step's bill.
                results = self._contribute(attempt, status)
        calls = self._calls
        record = replace(
            record, results=results, paid=calls.paid, replayed=calls.replayed, models=calls.models
        )
        post(self.setup, record)
        if status == "done" and self.step.rate_limit and not self._calls.has_met_a_model:
            self.setup.warn_once(
                f"Step {self.step.name!r} has a rate_limit, but made no model call that could wait on it. "
                "Give its client http_client(), or its agent the adapter."
            )
        return record

    def _contribute(self, attempt: Attempt, status: Status) -> Contribution:
        playback = self._calls.playback
        if playback and playback.results:
            return as_declared_now(playback.results, self.step, self.slot, self.setup)
        extraction = self.setup.extraction(self.slot, attempt.state if status == "done" else None)
        if extraction is None:
            return Contribution()
        made = extraction.contribute(
            producer_of(self.step, self.slot),
            self.slot.start.history,
            attempt.recorder.recorded(),
            source="rebuilt" if status == "skipped" else "extracted",
            partial=status == "failed",
        )
        return replace(made, revised=(*self.assignment.refreshed, *made.revised))

    def _store(self, record: StepRecord) -> StepRecord:
        if self._lost_to:  # It has been held once, and a retry of the task must not hold it again.
            raise self._lost_to
        if self._stored is None:
            try:
                record = replace(record, calls=self._calls.flush(unfinished=not record.complete))
                self.setup.journal.record(self.name, record)
            except AgentcoreError as fault:
                self._lost_to = fault
                raise
            self._stored = record
        return self._stored


@contextmanager
def _despite_disguised_stop(attempt: Attempt) -> Iterator[None]:
    """A framework may turn a pause or a cap into an error of its own. That is no failure of the step."""
    try:
        yield
    except Exception as error:
        if stop_of(attempt) is None:
            raise
        if not any(isinstance(linked, Interruption) for linked in linked_errors(error)):
            described = attempt.setup.describe(error)
            attempt.setup.reporter.warn(f"{attempt.slot.label} had to stop, and then raised {described}")
