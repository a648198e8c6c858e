"""Bringing back a step that an earlier turn finished: its commit, its ledger entry and its task in the UI."""

from __future__ import annotations

from dataclasses import replace
from uuid import UUID

from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._step import Setup, Slot, as_declared_now, post
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome, drawn_from
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.runs import StepRecord, standing_records

MAX_RESTORED_TASKS = 100


class Restorer:
    """Restores the steps of one turn. If there are many, they are shown as one task."""

    def __init__(self, setup: Setup, log: TurnLog, orchestrator: Orchestrator) -> None:
        self._setup = setup
        self._log = log
        self._orchestrator = orchestrator
        records = standing_records(log.trails.values())
        restorable = sum(record.complete and not record.structural for record in records)
        self._one_task_each = restorable <= MAX_RESTORED_TASKS
        self._not_shown = 0
        self._posted: set[str] = set()
        if setup.ledger and restorable:
            self._posted = {posting.id for posting in setup.ledger.postings(setup.reporter.warn).values()}

    def restore(self, step: TaskStep, slot: Slot, record: StepRecord) -> Outcome:
        """It is stored again if something has been noted in it, or a step has come or gone before it."""
        if record is not self._log.trail(slot.id).current or record.order != slot.order:
            record = replace(record, order=slot.order)
            self._log.store(record)
        results = as_declared_now(record.results, step, slot, self._setup)
        if results.entries and record.token not in self._posted:
            # The record holds the entry as it was, so today's files cannot leak into it.
            if results.entry:
                results = replace(results, entry=replace(results.entry, source="rebuilt"))
            post(self._setup, replace(record, results=results))
        outcome = self._log.accept(slot, replace(record, results=results))
        if isinstance(outcome, Halt):
            return outcome
        return drawn_from(outcome, self.show(step, slot, record))

    def show(self, step: TaskStep, slot: Slot, record: StepRecord) -> UUID | None:
        if not self._one_task_each:
            self._not_shown += 1
            return None
        origin = f"Reused from run {record.reused_from}." if record.reused_from else "It had finished before."
        return self._orchestrator.show("Restored", step.name, slot.label, slot.start.task_runs, origin)

    def show_the_rest(self) -> None:
        if self._not_shown:
            self._orchestrator.show("Restored", "restored steps", f"{self._not_shown} restored steps", ())
