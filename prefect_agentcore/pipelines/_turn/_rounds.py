"""`until`: a step or a nested pipeline, again and again."""

from __future__ import annotations

from dataclasses import replace

from prefect_agentcore._common import (
    StepFailedError,
    call_off_loop,
)
from prefect_agentcore.pipelines._declare import (
    Step,
)
from prefect_agentcore.pipelines._state import changed_reads
from prefect_agentcore.pipelines._step import Point, Slot
from prefect_agentcore.pipelines._turn._bookkeeper import Bookkeeper, Once, leaving
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.results import Reach


class Loops:
    """Runs a turn's loops."""

    def __init__(self, log: TurnLog, workspace: Workspace, books: Bookkeeper, once: Once) -> None:
        self._log = log
        self._workspace = workspace
        self._books = books
        self._once = once

    async def run(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        reached = replace(slot.start, reach=slot.start.reach.pinned())
        for number in range(1, step.max_rounds + 1):
            member = replace(slot.member(number, round=number), start=reached)
            outcome = await self._once(step, member, keep_failures)
            if isinstance(outcome, Halt):
                return self._close(step, slot, reached, outcome)
            reached = replace(outcome, reach=Reach.after([outcome.reach]))
            record = self._log.trail(member.id).current
            if record and record.tolerated:
                return self._close(step, slot, reached, Halt.failed(member, StepFailedError(record.reason)))
            after_round = replace(slot, start=reached)
            asked = await self._books.contained(after_round, self._ask_condition(step, after_round))
            if isinstance(asked, Halt):
                return self._close(step, slot, reached, asked)
            is_met, reached = asked
            if is_met:
                return self._close(step, slot, reached, reached)
        if step.if_exhausted == "continue":
            note = f"It used up its {step.max_rounds} rounds, and the run went on although until is not met."
            return self._books.set(replace(slot, start=leaving(slot.start, reached)), {}, {}, reason=note)
        exhausted = StepFailedError(
            f"Step {slot.label!r} used up its {step.max_rounds} rounds, and until is not met."
        )
        return self._close(step, slot, reached, self._books.fail(replace(slot, start=reached), exhausted))

    async def _ask_condition(self, step: Step, after_round: Slot) -> tuple[bool, Point]:
        """Whether a loop ends after a round, and the point to go on from."""
        closing, start = self._log.stored(after_round), after_round.start
        was_met = closing is not None and closing.status == "done" and not closing.reason
        if closing and was_met and not changed_reads(closing.led_by, start.snapshot):
            return True, replace(start, led_by=closing.led_by)
        if onward := self._log.went_on(after_round):
            return False, onward
        assert step.until is not None
        await self._workspace.show(after_round)
        state = after_round.reader()
        is_met = bool(await call_off_loop(step.until, state))
        return is_met, replace(start, led_by=state.reads)

    def _close(self, step: Step, slot: Slot, reached: Point, outcome: Outcome) -> Outcome:
        """End a loop with an empty commit under the step's own name."""
        if isinstance(outcome, Halt):
            return self._books.record_halt(
                replace(slot, start=leaving(slot.start, reached)), outcome, optional=step.optional
            )
        return self._books.set(replace(slot, start=leaving(slot.start, outcome)), {}, {})
