"""Bringing back a step that an earlier turn finished: its commit, its ledger entry and its task in the UI."""

from __future__ import annotations

from dataclasses import replace
from uuid import UUID

from prefect_agentcore.pipelines._job import post
from prefect_agentcore.pipelines._points import Outcome, Point, Slot
from prefect_agentcore.pipelines._progress import Progress
from prefect_agentcore.pipelines._setup import Setup
from prefect_agentcore.pipelines._steps import TaskStep
from prefect_agentcore.pipelines._tasks import show
from prefect_agentcore.results import Contribution, Display
from prefect_agentcore.runs import StepRecord, standing_records
from prefect_agentcore.ui import warn

MAX_RESTORED_TASKS = 100


class Restorer:
    def __init__(self, setup: Setup, progress: Progress) -> None:
        self._setup = setup
        self._progress = progress
        restorable = [
            r for r in standing_records(progress.trails.values()) if r.complete and not r.structural
        ]
        self._one_task_each = len(restorable) <= MAX_RESTORED_TASKS
        self._not_shown = 0
        postings = setup.ledger.postings(warn) if setup.ledger and restorable else {}
        self._posted = {posting.id for posting in postings.values()}

    def restore(self, step: TaskStep, slot: Slot, record: StepRecord) -> Outcome:
        if record.order != slot.order:  # A step has been added or removed before it.
            self._progress.store(record := replace(record, order=slot.order))
        results = as_declared_now(record.results, step, slot, self._setup)
        if results.entries and record.token not in self._posted:
            # The record holds the entry as it was, so today's files cannot leak into it.
            results = replace(results, entry=results.entry and replace(results.entry, source="rebuilt"))
            post(self._setup, replace(record, results=results))
        outcome = self._progress.accept(slot, replace(record, results=results))
        if isinstance(outcome, Point) and (task_run := self.show(step, slot, record)):
            return replace(outcome, task_runs=(task_run,))
        return outcome

    def show(self, step: TaskStep, slot: Slot, record: StepRecord) -> UUID | None:
        if not self._one_task_each:
            self._not_shown += 1
            return None
        origin = f"Reused from run {record.reused_from}." if record.reused_from else None
        return show("Restored", step.name, slot.label, slot.start.task_runs, origin)

    def show_the_rest(self) -> None:
        if self._not_shown:
            show("Restored", "restored steps", f"{self._not_shown} restored steps", ())


def as_declared_now(results: Contribution, step: TaskStep, slot: Slot, setup: Setup) -> Contribution:
    """Stored entries, placed and shown as today's declaration says. That needs no step to run again."""
    if setup.ledger is None:
        return Contribution()
    known = slot.start.history.entries
    return Contribution(
        entry=results.entry
        and replace(results.entry, order=slot.order, display=Display.of(step.entry, setup.ledger.settings)),
        revised=tuple(
            replace(entry, order=known[entry.id].order, display=known[entry.id].display)
            for entry in results.revised
            if entry.id in known
        ),
    )
