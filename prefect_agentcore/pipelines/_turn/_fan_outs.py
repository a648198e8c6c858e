"""`for_each`: a step or a nested pipeline, once for each item of a list."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from prefect_agentcore.pipelines._declare import (
    NestedStep,
    Step,
)
from prefect_agentcore.pipelines._step import Point, Setup, Slot
from prefect_agentcore.pipelines._turn._batches import FailureBudget, failures_note
from prefect_agentcore.pipelines._turn._bookkeeper import Bookkeeper, Once, leaving
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._wiring import have_names, items_by_key
from prefect_agentcore.runs import StepId

DEFAULT_CONCURRENCY = 32
_MAX_SPARE_EDGES = 100


class FanOuts:
    """Runs a turn's fan-outs."""

    def __init__(
        self, setup: Setup, log: TurnLog, orchestrator: Orchestrator, books: Bookkeeper, once: Once
    ) -> None:
        self.widths: dict[StepId, int] = {}
        """How many items each has, once it is reached."""
        self._setup = setup
        self._log = log
        self._orchestrator = orchestrator
        self._books = books
        self._once = once

    async def run(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        """Gives the point after its closing commit, or a halt that is yet to be recorded."""
        state = slot.reader()
        items = await asyncio.to_thread(items_by_key, step, state)
        self.widths[slot.id] = len(items)
        if not have_names(step, items.values()):
            self._log.by_position.add(slot.id)
        opened = self._open(step, slot, state.reads)
        if isinstance(opened, Halt):
            return opened
        budget = FailureBudget(step, len(items))
        closing = self._log.trail(slot.id).current
        keep_failures |= bool(budget.allowed and closing and closing.status in ("done", "waiting"))
        room = asyncio.Semaphore(step.concurrency or DEFAULT_CONCURRENCY)
        members = {
            key: replace(slot.member(position, item=key), start=opened, item=items[key])
            for position, key in enumerate(items, 2)
        }

        async def run_item(key: str) -> Outcome | None:
            async with room:
                if budget.is_spent:
                    return None
                outcome = await self._item(step, members[key], keep_failures)
                return None if budget.excuses(key, outcome) else outcome

        outcomes = [each for each in await asyncio.gather(*map(run_item, members)) if each]
        if budget.is_spent:
            outcomes.append(self._books.fail(slot, budget.error(slot.label, self._setup.describe)))
        joined = await self._books.join(outcomes or [opened])
        if isinstance(joined, Halt):
            return joined
        return self._close(slot, members, joined)

    def _close(self, slot: Slot, members: Mapping[str, Slot], joined: Point) -> Outcome:
        records = ((key, self._log.trail(member.id).current) for key, member in members.items())
        failed = [key for key, record in records if record and record.status == "failed"]
        note = failures_note(failed, len(members))
        if note:
            self._setup.reporter.warn(
                f"Step {slot.label!r} goes on, but {note} `resume --retry-failed` retries them."
            )
        return self._books.set(replace(slot, start=leaving(slot.start, joined)), {}, {}, reason=note)

    def _open(self, step: Step, slot: Slot, reads: dict[str, str]) -> Outcome:
        """The commit that starts the list of results."""
        width, opening = self.widths[slot.id], slot.member(1, phase="start")
        opened = self._books.set(opening, {step.name: []}, reads, width=width)
        if isinstance(opened, Halt):
            return opened
        sources = opened.task_runs
        if len(sources) * width > len(sources) + width + _MAX_SPARE_EDGES:
            # Edges from every source to every item would grow with the product. They meet in one task.
            junction = self._orchestrator.show("Joined", step.name, opening.label, sources)
            return replace(opened, task_runs=(junction,))
        return opened

    async def _item(self, step: Step, member: Slot, keep_failures: bool) -> Outcome:
        outcome = await self._once(step, member, keep_failures)
        if isinstance(step, NestedStep) and isinstance(outcome, Halt):  # A task has recorded how it ended.
            self._books.record_halt(member, outcome, optional=False)
        return outcome
