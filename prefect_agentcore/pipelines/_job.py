"""One execution of one step, on the side of the task: it may be in another thread, process or machine.

The order is the body, the ledger entry, the record, and only then the task's return. So a step
that Prefect shows as Completed is never run again by a resume.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from prefect_agentcore._common import StateError, digest
from prefect_agentcore.artifacts import Ticket
from prefect_agentcore.pipelines._context import StepContext, Unanswered
from prefect_agentcore.pipelines._json_values import to_json
from prefect_agentcore.pipelines._loop_faults import guarding_loops, loop_advice
from prefect_agentcore.pipelines._points import Slot
from prefect_agentcore.pipelines._setup import Setup
from prefect_agentcore.pipelines._staleness import WatchList, differences, watched_files
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.results import Contribution, Cut, Posting, Producer, ResultsView, current_view, cut
from prefect_agentcore.runs import (
    CallLog,
    OverBudget,
    Question,
    Status,
    StepRecord,
    Told,
    current_calls,
    path_of,
    question_key,
    record_name,
    storage_name,
)
from prefect_agentcore.ui import publish_step, warn

if TYPE_CHECKING:
    from prefect_agentcore.pipelines._steps import TaskStep

_MAX_REASON_CHARS = 2000

current_attempt: ContextVar[Attempt | None] = ContextVar("agentcore_attempt", default=None)


class Attempt:
    """One call of a step's body. Nothing of a failed one reaches the next, except its checkpoint."""

    def __init__(self, job: Job) -> None:
        self.job = job
        start, saved = job.slot.start, job.progress
        self.state = State(start.snapshot, job.slot.namespace, job.setup.secrets, saved.reads)
        self.state._replay(saved.writes)
        self.view = ResultsView(start.history, job.told())
        self.view.record(files=saved.recorded.files, facts=saved.recorded.facts)
        self.calls = job.calls
        self.tickets: list[Ticket] = []
        self.unanswered: dict[Question, None] = {}
        self.answered = saved.answered
        self.tool_writes = dict(saved.tool_writes)
        self.context = StepContext(self)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Let `current_results()` and agents' capabilities find this attempt."""
        view, calls, itself = (
            current_view.set(self.view),
            current_calls.set(self.calls),
            current_attempt.set(self),
        )
        try:
            yield
        finally:
            current_view.reset(view)
            current_calls.reset(calls)
            current_attempt.reset(itself)

    def answer(self, question: Question) -> bool | str | None:
        """The answer, if there is one. If not, the step will end as waiting."""
        question = replace(question, series=self.job.series)
        if (answer := self.job.setup.answers.get(question_key(question))) is None:
            self.unanswered[question] = None
        else:
            self.answered = True
        return answer

    def checkpoint(self) -> None:
        writes, reads = self.state._commit(close=False)
        saved = replace(
            self.job.draft("checkpoint"), writes=writes, reads=reads, recorded=self.view._recorded()
        )
        saved = replace(saved, tool_writes=self.tool_writes.copy())
        self.job.setup.journal.record(self.job.execution, saved)
        self.job.progress = saved

    def take(self, returned: object) -> None:
        """Write what the body returned."""
        if self.job.step.for_each is not None:
            self.state.append(self.job.step.name, returned)
        elif returned is not None:
            self.state.update(as_values(returned, f"Step {self.job.slot.label!r}"))


class Job:
    """No dataclass, since Prefect would walk one that is a task's parameter."""

    def __init__(
        self,
        setup: Setup,
        step: TaskStep,
        slot: Slot,
        execution: str,
        blank: StepRecord,
        checkpoint: StepRecord | None = None,
    ) -> None:
        self.setup = setup
        self.step = step
        self.slot = slot
        self.execution = execution
        self.label = slot.label
        self.series = blank.series
        self.progress = checkpoint or blank
        self._blank = blank
        self._cut: Cut | None = None
        self._attempt: Attempt | None = None
        self._files_at_start: dict[WatchList, dict[str, str]] | None = None
        self._started = time.monotonic()
        self._outcome: StepRecord | None = None
        self._stored = False

    def told(self) -> Cut:
        """The step's prompt. It is cut once, so that every attempt is told the same."""
        if self._cut is None:
            ledger, start = self.setup.ledger, self.slot.start
            names = {self.label, path_of(self.slot.id), *(part.name for part in self.slot.id)}
            self._cut = cut(start.history, start.reach, names, ledger.settings.max_chars) if ledger else Cut()
        return self._cut

    @cached_property
    def calls(self) -> CallLog:
        setup = self.setup

        def basis() -> str:
            files = watched_files(setup.workdir, [self.step.watch])[self.step.watch]
            # The parents' tokens do not cover the initial state, which a resume can change.
            state = {key: cell.digest for key, cell in self.slot.start.snapshot.cells.items()}
            return digest(self._blank.parents, self._blank.given, files, state)

        return CallLog(
            setup.journal,
            self.slot.id,
            self.execution,
            continued=setup.journal.turn > 1,
            basis=basis,
            meter=setup.brake.meter,
            secrets=setup.secrets,
            warn=warn,
        )

    def needs_body(self) -> bool:
        """Not if the run stopped while it was queued, nor in a retry after its record's write failed."""
        if self._outcome is None and self._attempt is None and self.setup.brake.reason():
            self._outcome = self._conclude("stopped")
        return self._outcome is None

    @contextmanager
    def attempt(self) -> Iterator[Attempt]:
        """Around a call of the body."""
        if self._files_at_start is None:
            self._started = time.monotonic()
            self._files_at_start = watched_files(self.setup.workdir, self.setup.watch_lists)
        if not self.step.idempotent:
            self.setup.journal.record(self.execution, replace(self._blank, status="started"))
        self._attempt = attempt = Attempt(self)
        self.calls.start_attempt()
        with attempt.as_current(), guarding_loops():
            try:
                yield attempt
            except* (Unanswered, OverBudget):  # The attempt has noted why it ended.
                pass

    def finish(self) -> StepRecord:
        """After the body has returned, has asked what nobody has answered, or has met the run's cap."""
        if self._outcome is None:
            waiting = self._attempt is not None and self._attempt.unanswered
            self._outcome = self._conclude(
                "waiting" if waiting else "stopped" if self.calls.over_budget else "done"
            )
        return self._store(self._outcome)

    def skip(self) -> StepRecord:
        return self._store(self._conclude("skipped"))

    def fail(self, error: BaseException | str) -> StepRecord:
        """After the last attempt. A time-out that came after the body's end loses nothing."""
        if self._outcome is None:
            self._outcome = self._conclude("failed", describe(error, self.setup))
        return self._store(self._outcome)

    def stored(self) -> StepRecord | None:
        """The record that the task left, in whatever process it ran."""
        return self.setup.journal.folder.read(
            StepRecord, record_name(self.slot.id, self.execution, "finished")
        )

    def draft(self, status: Status) -> StepRecord:
        """The record as it would be now, without the writes."""
        files = watched_files(self.setup.workdir, self.setup.watch_lists)
        touched: dict[str, tuple[str, str]] = {}
        for globs, before in (self._files_at_start or {}).items():
            touched |= differences(before, files[globs])
        refs = [ticket.ref for ticket in self._attempt.tickets] if self._attempt else []
        return replace(
            self._blank,
            status=status,
            watched=files.get(self.step.watch, {}),
            touched=touched,
            answered=bool(self._attempt and self._attempt.answered),
            tickets=tuple(dict.fromkeys([*self.progress.tickets, *refs])),
            seconds=round(time.monotonic() - self._started, 3),
        )

    def _conclude(self, status: Status, reason: str | None = None) -> StepRecord:
        attempt = self._attempt or Attempt(self)
        writes, reads = attempt.state._commit()
        record = replace(
            self.draft(status),
            token=uuid.uuid4().hex,
            tolerated=status == "failed" and self.step.optional,
            reason=reason or self._blank.reason,
            writes=writes if status == "done" else (),
            reads=reads,
            told=Told(prompt=attempt.view.prompt, omitted=attempt.view.omitted),
            questions=tuple(attempt.unanswered) if status == "waiting" else (),
        )
        if record.complete:
            with attempt.as_current():  # A summary is on the step's bill.
                record = replace(record, results=self._contribute(attempt, status))
            post(self.setup, record)
        if status not in ("skipped", "stopped"):
            publish_step(self.label, attempt.view, record.results, attempt.tickets)
        return replace(record, paid=self.calls.paid, replayed=self.calls.replayed)

    def _contribute(self, attempt: Attempt, status: Status) -> Contribution:
        if (
            extraction := self.setup.extraction(self.slot, attempt.state if status == "done" else None)
        ) is None:
            return Contribution()
        made = extraction.contribute(
            producer_of(self.step, self.slot),
            self.slot.start.history,
            attempt.view._recorded(),
            source="rebuilt" if status == "skipped" else "extracted",
            partial=status == "failed",
        )
        return replace(made, revised=(*self._blank.refreshed, *made.revised))

    def _store(self, record: StepRecord) -> StepRecord:
        if not self._stored:
            self.setup.journal.record(self.execution, record)
            self._stored = True
        return record


def producer_of(step: TaskStep, slot: Slot) -> Producer:
    return Producer(
        id=storage_name(slot.id),
        step=step.name,
        label=slot.label,
        order=slot.order,
        extractors=step.extractors,
        recipe=path_of(slot.id),
        options=step.entry,
    )


def post(setup: Setup, record: StepRecord) -> None:
    """Put a step's contribution in the ledger."""
    if setup.ledger and record.results.entries:
        setup.journal.check_owner()
        posting = Posting(contribution=record.results, id=record.token, step=record.label)
        setup.ledger.write(setup.ledger.key(storage_name(record.step)), posting, warn)


def as_values(returned: object, source: str) -> Mapping[str, Any]:
    """The state values that a body or a pipeline's function returned."""
    if isinstance(returned, Mapping):
        return returned
    if hasattr(returned, "model_dump") or hasattr(returned, "__dataclass_fields__"):
        values: Mapping[str, Any] = to_json(returned, type(returned).__name__)
        return values
    raise StateError(
        f"{source} returned a {type(returned).__name__}. Return a dict of state values, or None."
    )


def describe(error: BaseException | str, setup: Setup) -> str:
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}".removesuffix(": ")
    reason = setup.secrets.mask(text)[:_MAX_REASON_CHARS]
    if not isinstance(error, str) and (advice := loop_advice(error)):
        return f"{reason}\n{advice}"
    return reason
