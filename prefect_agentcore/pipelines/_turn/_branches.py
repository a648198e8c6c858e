"""`when`: whether the run takes a step."""

from __future__ import annotations

from dataclasses import replace

from prefect_agentcore._common import call_off_loop
from prefect_agentcore.pipelines._declare import Step
from prefect_agentcore.pipelines._state import changed_reads
from prefect_agentcore.pipelines._step import Point, Slot
from prefect_agentcore.pipelines._turn._codes import StepCodes
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Outcome, drawn_from
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.runs import groups_around

WHEN_IS_FALSE = "It was not taken, since its `when` is false."
NO_PARENT_TAKEN = "It was not taken, since no step before it was."


class Branches:
    """Asks and records each `when`, and passes over the steps that are not taken."""

    def __init__(
        self, log: TurnLog, codes: StepCodes, workspace: Workspace, orchestrator: Orchestrator
    ) -> None:
        self._log = log
        self._codes = codes
        self._workspace = workspace
        self._orchestrator = orchestrator
        acted = [id_ for id_, trail in log.trails.items() if trail.has_had_effects]
        self._have_acted = {step for id_ in acted for step in (id_, *groups_around(id_))}

    async def is_chosen(self, step: Step, slot: Slot) -> bool:
        """The choice stands while its code and what it read do, so a resume cannot change branches midway.

        It is a commit beside the step and not before it, so adding a `when` makes nothing stale.
        """
        assert step.when is not None
        choice = replace(
            slot.member(0, phase="when"), order=(*slot.order[:-1], 0, 1)
        )  # After a rerun's values.
        code, stored = self._codes.of_when(step), self._log.stored(choice)
        if stored and stored.code == code and not changed_reads(stored.reads, slot.start.snapshot):
            is_chosen, reads = stored.status == "done", stored.reads
        else:
            await self._workspace.show(slot)
            state = slot.reader()
            is_chosen, reads = bool(await call_off_loop(step.when, state)), state.reads
        record = self._log.record(choice, "done" if is_chosen else "skipped", code=code, reads=reads)
        self._log.commit_structural(choice, record)
        return is_chosen

    def pass_over(self, step: Step, slot: Slot, reason: str) -> Outcome:
        if slot.id in self._have_acted:
            reason += " It had been taken before, and what it did then is not undone."
            self._orchestrator.reporter.warn(f"Step {slot.label!r} has had its effect. {reason}")
        earlier = self._log.trail(slot.id).current
        if earlier and earlier.complete and not earlier.structural:  # Its ledger entry must go too.
            self._log.void(earlier, None)
        outcome = self._log.commit_structural(slot, self._log.record(slot, "skipped", reason=reason))
        assert isinstance(outcome, Point)
        task_run = self._orchestrator.show("Skipped", step.name, slot.label, slot.start.task_runs, reason)
        return drawn_from(replace(outcome, is_taken=False), task_run)
