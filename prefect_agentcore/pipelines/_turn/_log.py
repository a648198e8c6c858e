"""What one turn knows of its run: the records of earlier turns, and each commit that it accepts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prefect_agentcore._common import FileConflictError, digest
from prefect_agentcore.pipelines._state import Commits, changed_reads
from prefect_agentcore.pipelines._step import Point, Setup, Slot
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome
from prefect_agentcore.results import Contribution, Reach
from prefect_agentcore.runs import (
    LOST_EXECUTION,
    CallTotals,
    Status,
    StepId,
    StepRecord,
    Trail,
    TurnRecord,
    Usage,
    edit_of,
    execution_name,
    find_gap,
    groups_around,
    label_of,
    lost_marker,
    record_name,
    standing_records,
    storage_name,
)


class TurnLog:
    """The commits of one turn, and the points that they lead to. Only the scheduler's thread uses it."""

    def __init__(self, setup: Setup, trails: dict[StepId, Trail]) -> None:
        self.trails = trails
        self.knows_all_acts = True
        """False if records are lost, and nothing says which non-idempotent steps had run."""
        self.has_conflict = False
        self.accepted: set[StepId] = set()
        self.by_position: set[StepId] = set()
        """The fan-outs whose items have no names of their own."""
        self._setup = setup
        self._commits = Commits()
        self._numbers = itertools.count(1)
        self._visited: set[StepId] = set()
        records = filter(None, (trail.current for trail in trails.values()))
        self._begun = {
            (group, record.parents): record.led_by
            for record in records
            for group in groups_around(record.step)
        }

    def trail(self, id_: StepId) -> Trail:
        self._visited.add(id_)
        return self.trails.setdefault(id_, Trail())

    def stored(self, slot: Slot) -> StepRecord | None:
        """The slot's current record, if it was made from the same ancestors."""
        record = self.trail(slot.id).current
        return record if record and record.parents == slot.start.tokens else None

    def went_on(self, group: Slot) -> Point | None:
        """The group's start, if an earlier turn ran one of its members from there, on the same state.

        Its guard or condition is then not asked again: one that looks at files may say otherwise by now.
        """
        led_by = self._begun.get((group.id, group.start.tokens))
        if led_by is None or changed_reads(led_by, group.start.snapshot):
            return None
        return replace(group.start, led_by=led_by)

    def unnamed_items(self, id_: StepId) -> str | None:
        return next((label_of(group) for group in groups_around(id_) if group in self.by_position), None)

    def new_execution(self) -> str:
        return execution_name(self._setup.journal.turn, next(self._numbers))

    def record(self, slot: Slot, status: Status, **fields: Any) -> StepRecord:
        """A record of this turn, for a commit that no step's body makes."""
        return slot.record(status, self._setup.journal.turn, **fields)

    def store(self, record: StepRecord) -> None:
        execution = self.new_execution()
        self._setup.journal.record(execution, record)
        self.trail(record.step).add(execution, record)

    def admit_losses(self, last: TurnRecord) -> None:
        """Note which records have gone missing since the last turn, so that no effect is repeated unasked."""
        self.knows_all_acts = last.ending is None or last.ending.knows_all_acts
        if gap := find_gap(self.trails, last):
            self._setup.reporter.warn(
                "A step's record is missing from the store. What is lost is done again."
            )
            self.knows_all_acts = self.knows_all_acts and gap.is_known
            for id_ in gap.acted:
                self._mark_lost(id_)

    def suspect(self, id_: StepId) -> None:
        """Take a non-idempotent step without records for one that ran, if that cannot be ruled out."""
        if not (self.knows_all_acts or self.trail(id_).executions):
            self._mark_lost(id_)

    def note_start(self, execution: str, ended: StepRecord) -> None:
        """Add the start of a non-idempotent step's execution, which its task stored if it came that far."""
        journal, name = self._setup.journal, record_name(ended.step, execution, "started")
        if started := journal.outages.hold(lambda: journal.folder.read(StepRecord, name)):
            self.trail(ended.step).add(execution, started)

    def leave_unfinished(self, failed: StepRecord) -> None:
        """Supersede a failure that is not the step's own. Its calls stay with its own record."""
        self.store(
            replace(
                failed,
                status="stopped",
                tolerated=False,
                results=Contribution(),
                paid=Usage(),
                calls=CallTotals(),
            )
        )

    def void(self, record: StepRecord, reason: str | None) -> None:
        """Withdraw a record, and with it those of its descendants."""
        self.store(
            StepRecord(
                step=record.step, status="void", order=record.order, parents=record.parents, reason=reason
            )
        )
        if (ledger := self._setup.ledger) and record.results.entries:
            ledger.delete(ledger.key(storage_name(record.step)), self._setup.reporter.warn)

    def void_unvisited(self) -> None:
        """Withdraw what a finished run no longer holds: a removed step, an item that left its list."""
        for record in standing_records(self.trails.values()):
            if record.step not in self._visited and record.status != "void":
                self.void(record, None)

    def commit_structural(self, slot: Slot, record: StepRecord) -> Outcome:
        """Accept a commit that follows from the state alone. Each turn makes it anew, with one token."""
        record = replace(record, structural=True, token=digest(slot.id, record.parents, record.status))
        stored = self.trail(slot.id).current
        if stored is None or replace(stored, turn=record.turn) != record:
            self.store(record)
        return self.accept(slot, record) if record.complete else Halt()

    def accept(self, slot: Slot, record: StepRecord) -> Outcome:
        """The point after a complete record, unless it conflicts with a parallel one."""
        start = slot.start
        if conflict := self._commits.conflict(record, start.snapshot):
            self.has_conflict = True
            self.void(
                conflict.later, f"It conflicted with {conflict.earlier.label!r} over {conflict.error.key!r}."
            )
            return Halt.failed(replace(slot, id=conflict.later.step), conflict.error, fatal=True)
        self.accepted.add(slot.id)
        seeds = Reach(dict.fromkeys((seed.id for seed in record.results.seeds), math.inf))
        return Point(
            tokens=(record.token,),
            snapshot=self._commits.add(record, start.snapshot),
            history=start.history.absorb(record.results.entries),
            reach=Reach.union([start.reach, seeds]).adding(record.results),
            edits=(*start.edits, edit) if (edit := edit_of(record)) else start.edits,
            task_runs=start.task_runs,
        )

    def join(self, branches: Sequence[Point]) -> Point:
        """Where `branches` meet. They must come in log order."""
        if len(branches) == 1:
            return branches[0]
        first, *others = (branch.history for branch in branches)
        return Point(
            tokens=tuple(token for branch in branches for token in branch.tokens),
            snapshot=self._commits.join([branch.snapshot for branch in branches]),
            history=first.absorb(entry for history in others for entry in history.entries.values()),
            reach=Reach.union(branch.reach for branch in branches),
            edits=tuple({edit.order: edit for branch in branches for edit in branch.edits}.values()),
            is_taken=any(branch.is_taken for branch in branches),
            task_runs=tuple(dict.fromkeys(task_run for branch in branches for task_run in branch.task_runs)),
        )

    def withdraw(self, conflict: FileConflictError) -> Halt:
        """Void the later of two steps whose files conflict, so that a resume runs it again."""
        earlier, later = conflict.steps
        record = next(trail.current for id_, trail in self.trails.items() if label_of(id_) == later)
        assert record is not None
        if record.status != "void":  # Each step after the join finds the conflict.
            self.void(record, f"It conflicted with {earlier!r} over {conflict.path}.")
        self.has_conflict = True
        return Halt.failed(Slot(record.step, record.order, Point()), conflict, fatal=True)

    def _mark_lost(self, id_: StepId) -> None:
        marker = lost_marker(id_)
        self._setup.journal.record(LOST_EXECUTION, marker)
        self.trails.setdefault(id_, Trail()).add(LOST_EXECUTION, marker)
