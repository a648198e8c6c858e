"""Walking a pipeline's graph: joins, fan-outs, loops and nested pipelines.

Each step is a coroutine on one event loop, which waits for its parents and hands on a `Point`. The
steps' bodies run elsewhere, wherever the orchestrator puts them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from prefect_agentcore._common import (
    call_off_loop,
    digest,
    settled,
)
from prefect_agentcore.pipelines._declare import (
    Definition,
    NestedStep,
    Step,
    TaskStep,
    definition_of,
    validated,
)
from prefect_agentcore.pipelines._state import Snapshot, StateReader, changed_reads
from prefect_agentcore.pipelines._step import LAST, Point, Setup, Slot
from prefect_agentcore.pipelines._turn._bookkeeper import Bookkeeper, leaving
from prefect_agentcore.pipelines._turn._branches import NO_PARENT_TAKEN, WHEN_IS_FALSE, Branches
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._fan_outs import FanOuts
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome, drawn_from
from prefect_agentcore.pipelines._turn._parameters import stored_parameters
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._rounds import Loops
from prefect_agentcore.pipelines._turn._wiring import appended, wired
from prefect_agentcore.results import Reach
from prefect_agentcore.runs import INPUT, UNCHECKED, Part, StepId, namespace_of


@dataclass(frozen=True)
class _Frame:
    """One pass through a pipeline: the run itself, or a nested one."""

    id: StepId = ()
    order: tuple[int, ...] = ()
    keep_failures: bool = False

    def input_slot(self, start: Point) -> Slot:
        return Slot((*self.id, Part(INPUT)), (*self.order, 0), start)


class Scheduler:
    """Walks the graph of one turn, and hands each step that it reaches to the dispatcher."""

    def __init__(
        self, setup: Setup, log: TurnLog, dispatcher: Dispatcher, orchestrator: Orchestrator
    ) -> None:
        self._setup = setup
        self._log = log
        self._dispatcher = dispatcher
        self._orchestrator = orchestrator
        self._workspace = dispatcher.workspace
        self._branches = Branches(log, dispatcher.codes, dispatcher.workspace, orchestrator)
        self._books = Bookkeeper(setup, log, dispatcher, orchestrator)
        self._loops = Loops(log, dispatcher.workspace, self._books, self._once)
        self._fan_outs = FanOuts(setup, log, orchestrator, self._books, self._once)
        self.widths = self._fan_outs.widths

    async def run(self, initial: Initial) -> Outcome:
        listing = asyncio.create_task(self._dispatcher.running.keep_stored())
        outcome = await self._pipeline(initial, _Frame(), Point(), {})
        listing.cancel()
        self._dispatcher.restorer.show_the_rest()
        if isinstance(outcome, Point):
            await self._workspace.finish(outcome)
            self._log.void_unvisited()
        return outcome

    async def _pipeline(
        self, initial: Initial, frame: _Frame, start: Point, reads: dict[str, str]
    ) -> Outcome:
        slot = frame.input_slot(start)
        stored = self._log.stored(slot)
        reads_files = frame.id and initial.definition.seeds and not stored
        async with self._workspace.lend(slot) if reads_files else nullcontext(self._setup) as setup:
            record = await asyncio.to_thread(initial.record, slot, reads, stored, setup)
        opened = self._log.commit_structural(slot, record)
        if isinstance(opened, Halt):
            return opened
        return await self._graph(initial.definition, frame, opened)

    async def _graph(self, definition: Definition, frame: _Frame, opened: Point) -> Outcome:
        numbers = {step.name: number for number, step in enumerate(definition.steps, 1)}
        halts: list[Halt] = []

        async def visit(step: Step, parents: list[asyncio.Task[Outcome]]) -> Outcome:
            outcomes = [await parent for parent in parents] or [opened]
            parents.clear()
            if Halt.of(outcomes):
                return Halt()
            start = await self._books.join(outcomes)
            if isinstance(start, Halt):
                halts.append(start)
                return start
            start = replace(start, reach=Reach.after([start.reach]))
            slot = Slot((*frame.id, Part(step.name)), (*frame.order, numbers[step.name], LAST), start)
            outcome = await self._books.contained(slot, self._step(step, slot, frame))
            if isinstance(outcome, Halt):
                halts.append(outcome)
            return outcome

        tasks: dict[str, asyncio.Task[Outcome]] = {}
        for step in definition.steps:
            parents = [tasks[name] for name in sorted(step.after, key=numbers.__getitem__)]
            tasks[step.name] = asyncio.create_task(visit(step, parents))
        # Only the last steps are held on to, so each point is freed once its successors have it.
        for name in {name for step in definition.steps for name in step.after}:
            del tasks[name]
        last = await asyncio.gather(*tasks.values())
        return Halt.of(halts) or await self._books.join(last)

    async def _step(self, step: Step, slot: Slot, frame: _Frame) -> Outcome:
        if not slot.start.is_taken:
            return self._branches.pass_over(step, slot, NO_PARENT_TAKEN)
        rerun = self._setup.manifest.rerun
        if rerun and not frame.id and (values := rerun.patches.get(step.name)):
            patched = self._books.set(slot.member(0, phase="set"), values, {})
            if isinstance(patched, Halt):
                return patched
            slot = replace(slot, start=patched)
        if step.when:
            is_chosen = await self._books.contained(slot, self._branches.is_chosen(step, slot))
            if isinstance(is_chosen, Halt):
                return self._books.record_halt(slot, is_chosen, optional=step.optional)
            if not is_chosen:
                return self._branches.pass_over(step, slot, WHEN_IS_FALSE)
        if isinstance(step, TaskStep) and not step.is_group:
            return await self._dispatcher.dispatch(step, slot, keep_failure=frame.keep_failures)
        return await self._group(step, slot, frame)

    async def _group(self, step: Step, slot: Slot, frame: _Frame) -> Outcome:
        """A loop, a fan-out or a nested pipeline."""
        if step.skip_when:
            start = self._log.went_on(slot)
            if start is None:
                is_skipped, reads = await self._ask_guard(step, slot)
                if is_skipped:
                    return self._skip_group(step, slot, reads)
                start = replace(slot.start, led_by=reads)
            slot = replace(slot, start=start)
        closing = self._log.trail(slot.id).current
        keep_failures = frame.keep_failures or bool(step.optional and closing and closing.tolerated)
        if step.until:
            return await self._loops.run(step, slot, keep_failures)
        if step.for_each is not None:
            outcome = await self._books.contained(slot, self._fan_outs.run(step, slot, keep_failures))
        else:
            outcome = await self._once(step, slot, keep_failures)
        if isinstance(outcome, Halt):
            return self._books.record_halt(slot, outcome, optional=step.optional)
        return outcome

    async def _once(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        """One item or round of a step, or one pass of a nested pipeline."""
        if isinstance(step, NestedStep):
            return await self._books.contained(slot, self._nested(step, slot, keep_failures))
        assert isinstance(step, TaskStep)
        return await self._books.contained(
            slot, self._dispatcher.dispatch(step, slot, keep_failure=keep_failures)
        )

    async def _ask_guard(self, step: Step, slot: Slot) -> tuple[bool, dict[str, str]]:
        """Whether the group is skipped, and what the guard read."""
        record = self._log.stored(slot)
        was_skipped = record is not None and (record.status, record.code) == ("skipped", step.code)
        if record and was_skipped and not changed_reads(record.reads, slot.start.snapshot):
            return True, record.reads
        await self._workspace.show(slot)
        state = slot.reader()
        return await self._dispatcher.skips(step, state), state.reads

    def _skip_group(self, step: Step, slot: Slot, reads: dict[str, str]) -> Outcome:
        outcome = self._log.commit_structural(
            slot, self._log.record(slot, "skipped", code=step.code, reads=reads)
        )
        return drawn_from(
            outcome, self._orchestrator.show("Skipped", step.name, slot.label, slot.start.task_runs)
        )

    async def _nested(self, step: NestedStep, slot: Slot, keep_failures: bool) -> Outcome:
        start, is_member = slot.start, slot.id[-1] != Part(step.name)
        frame = _Frame(slot.id, slot.order if is_member else (*slot.order[:-1], 1), keep_failures)

        # Go in, with an empty state and the same ledger.
        inside = replace(
            start, snapshot=Snapshot({}, start.snapshot.commits), reach=start.reach.pinned(), task_runs=()
        )
        outer_state = slot.reader()
        arguments = await call_off_loop(wired, step.inputs, outer_state, f"inputs of {step.name!r}")
        if step.for_each is not None:  # An item depends on its own value, not on the rest of the list.
            arguments = {**arguments, step.item: slot.item}
            outer_state.reads.setdefault(slot.namespace + step.for_each, UNCHECKED)
        initial = await self._nested_initial(step, validated(step.flow, arguments), frame.input_slot(inside))
        ended, task_run = await self._orchestrator.run_nested(
            step,
            slot,
            lambda: self._books.contained(slot, self._pipeline(initial, frame, inside, outer_state.reads)),
            self._setup.describe,
        )
        if isinstance(ended, Halt):
            return ended

        # Come out, with the outer state and the outputs.
        inner_state = StateReader(ended.snapshot, namespace_of(frame.id))
        values = await call_off_loop(wired, step.outputs, inner_state, f"outputs of {step.name!r}")
        lists = await call_off_loop(appended, step, inner_state)
        if step.for_each is not None:
            values, lists = {}, {**lists, step.name: [values]}
        snapshot = replace(start.snapshot, commits=ended.snapshot.commits)
        outside = replace(leaving(start, ended), snapshot=snapshot, task_runs=(task_run,))
        closing = Slot(slot.id, (*slot.order, LAST) if is_member else slot.order, outside)
        return self._books.set(closing, values, inner_state.reads, lists)

    async def _nested_initial(self, step: NestedStep, arguments: Mapping[str, Any], slot: Slot) -> Initial:
        definition = definition_of(step.flow)
        return await asyncio.to_thread(
            Initial.of,
            definition,
            lambda: settled(definition.function(**arguments)),
            given=digest(stored_parameters(arguments)),
            stored=self._log.stored(slot),
            namespace=slot.namespace,
            secrets=self._setup.secrets,
        )
