"""Walking a pipeline's graph: joins, fan-outs, loops and nested pipelines.

Each step is a coroutine on one event loop, which waits for its parents and hands on a `Point`. The
steps' bodies run elsewhere, wherever the orchestrator puts them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from prefect_agentcore._common import (
    FileConflictError,
    RecordError,
    RunRefusedError,
    StepFailedError,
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
from prefect_agentcore.pipelines._state import Snapshot, StateReader, Transaction, changed_reads
from prefect_agentcore.pipelines._step import LAST, Point, Setup, Slot
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome, drawn_from
from prefect_agentcore.pipelines._turn._parameters import stored_parameters
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._wiring import items_by_key, wired
from prefect_agentcore.results import Reach
from prefect_agentcore.runs import INPUT, Part, StepId, namespace_of

_Result = TypeVar("_Result")

DEFAULT_CONCURRENCY = 32
_MAX_SPARE_EDGES = 100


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
        self.widths: dict[StepId, int] = {}
        """How many items each fan-out has, once it is reached."""
        self._setup = setup
        self._log = log
        self._dispatcher = dispatcher
        self._orchestrator = orchestrator
        self._workspace = dispatcher.workspace

    async def run(self, initial: Initial) -> Outcome:
        outcome = await self._pipeline(initial, _Frame(), Point(), {})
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
            start = await self._join(outcomes)
            if isinstance(start, Halt):
                halts.append(start)
                return start
            start = replace(start, reach=Reach.after([start.reach]))
            slot = Slot((*frame.id, Part(step.name)), (*frame.order, numbers[step.name], LAST), start)
            outcome = await self._contained(slot, self._step(step, slot, frame))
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
        return Halt.of(halts) or await self._join(last)

    async def _step(self, step: Step, slot: Slot, frame: _Frame) -> Outcome:
        rerun = self._setup.manifest.rerun
        if rerun and not frame.id and (values := rerun.patches.get(step.name)):
            patched = self._set(_member(slot, 0, phase="set"), values, {})
            if isinstance(patched, Halt):
                return patched
            slot = replace(slot, start=patched)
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
            return await self._loop(step, slot, keep_failures)
        if isinstance(step, TaskStep):
            outcome = await self._contained(slot, self._fan_out(step, slot, keep_failures))
            return self._close(step, slot, slot.start, outcome)
        outcome = await self._once(step, slot, keep_failures)
        if isinstance(outcome, Halt):
            return self._close_halted(step, slot, outcome)
        return outcome

    async def _once(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        """One item or round of a step, or one pass of a nested pipeline."""
        if isinstance(step, NestedStep):
            return await self._contained(slot, self._nested(step, slot, keep_failures))
        assert isinstance(step, TaskStep)
        return await self._contained(slot, self._dispatcher.dispatch(step, slot, keep_failure=keep_failures))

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

    async def _fan_out(self, step: TaskStep, slot: Slot, keep_failures: bool) -> Outcome:
        state = slot.reader()
        items = await asyncio.to_thread(items_by_key, step, state)
        self.widths[slot.id] = len(items)
        opening = _member(slot, 1, phase="start")
        opened = self._set(opening, {step.name: []}, state.reads)
        if isinstance(opened, Halt) or not items:
            return opened
        sources = opened.task_runs
        if len(sources) * len(items) > len(sources) + len(items) + _MAX_SPARE_EDGES:
            # Edges from every source to every item would grow with the product. They meet in one task.
            junction = self._orchestrator.show("Joined", step.name, opening.label, sources)
            opened = replace(opened, task_runs=(junction,))
        room = asyncio.Semaphore(step.concurrency or DEFAULT_CONCURRENCY)

        async def run(position: int, key: str) -> Outcome:
            member = replace(_member(slot, position, item=key), start=opened, item=items[key])
            async with room:
                return await self._once(step, member, keep_failures)

        return await self._join(
            await asyncio.gather(*(run(position, key) for position, key in enumerate(items, 2)))
        )

    async def _loop(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        reached = replace(slot.start, reach=slot.start.reach.pinned())
        for number in range(1, step.max_rounds + 1):
            member = replace(_member(slot, number, round=number), start=reached)
            outcome = await self._once(step, member, keep_failures)
            if isinstance(outcome, Halt):
                return self._close(step, slot, reached, outcome)
            reached = replace(outcome, reach=Reach.after([outcome.reach]))
            record = self._log.trail(member.id).current
            if record and record.tolerated:
                return self._close(step, slot, reached, Halt.failed(member, StepFailedError(record.reason)))
            after_round = replace(slot, start=reached)
            asked = await self._contained(after_round, self._ask_condition(step, after_round))
            if isinstance(asked, Halt):
                return self._close(step, slot, reached, asked)
            is_met, reached = asked
            if is_met:
                return self._close(step, slot, reached, reached)
        exhausted = StepFailedError(
            f"Step {slot.label!r} used up its {step.max_rounds} rounds, and until is not met."
        )
        return self._close(step, slot, reached, self._fail(replace(slot, start=reached), exhausted))

    async def _ask_condition(self, step: Step, after_round: Slot) -> tuple[bool, Point]:
        """Whether a loop ends after a round, and the point to go on from."""
        closing, start = self._log.stored(after_round), after_round.start
        if closing and closing.status == "done" and not changed_reads(closing.led_by, start.snapshot):
            return True, replace(start, led_by=closing.led_by)
        if onward := self._log.went_on(after_round):
            return False, onward
        assert step.until is not None
        await self._workspace.show(after_round)
        state = after_round.reader()
        is_met = bool(await call_off_loop(step.until, state))
        return is_met, replace(start, led_by=state.reads)

    async def _nested(self, step: NestedStep, slot: Slot, keep_failures: bool) -> Outcome:
        start, in_loop = slot.start, slot.id[-1].round is not None
        frame = _Frame(slot.id, slot.order if in_loop else (*slot.order[:-1], 1), keep_failures)

        # Go in, with an empty state and the same ledger.
        inside = replace(
            start, snapshot=Snapshot({}, start.snapshot.commits), reach=start.reach.pinned(), task_runs=()
        )
        outer_state = slot.reader()
        arguments = await call_off_loop(wired, step.inputs, outer_state, f"inputs of {step.name!r}")
        initial = await self._nested_initial(step, validated(step.flow, arguments), frame.input_slot(inside))
        ended, task_run = await self._orchestrator.run_nested(
            step,
            slot,
            lambda: self._contained(slot, self._pipeline(initial, frame, inside, outer_state.reads)),
            self._setup.describe,
        )
        if isinstance(ended, Halt):
            return ended

        # Come out, with the outer state and the outputs.
        inner_state = StateReader(ended.snapshot, namespace_of(frame.id))
        values = await call_off_loop(wired, step.outputs, inner_state, f"outputs of {step.name!r}")
        snapshot = replace(start.snapshot, commits=ended.snapshot.commits)
        outside = replace(_left(start, ended), snapshot=snapshot, task_runs=(task_run,))
        closing = Slot(slot.id, (*slot.order, LAST) if in_loop else slot.order, outside)
        return self._set(closing, values, inner_state.reads)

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

    async def _join(self, outcomes: Sequence[Outcome]) -> Outcome:
        if halt := Halt.of(outcomes):
            return halt
        joined = self._log.join([each for each in outcomes if isinstance(each, Point)])
        if len(outcomes) > 1:
            try:
                await self._workspace.merge(joined)
            except FileConflictError as conflict:
                return self._log.withdraw(conflict)
        return joined

    def _set(self, slot: Slot, values: Mapping[str, Any], reads: Mapping[str, str]) -> Outcome:
        state = Transaction(slot.start.snapshot, slot.namespace, self._setup.secrets, reads)
        state.set_all(values)
        record = self._log.record(slot, "done", writes=state.commit(), reads=state.reads)
        return self._log.commit_structural(slot, record)

    def _close(self, step: Step, slot: Slot, reached: Point, outcome: Outcome) -> Outcome:
        """End a loop or a fan-out with an empty commit under the step's own name."""
        if isinstance(outcome, Halt):
            return self._close_halted(step, replace(slot, start=_left(slot.start, reached)), outcome)
        return self._set(replace(slot, start=_left(slot.start, outcome)), {}, {})

    def _close_halted(self, step: Step, slot: Slot, halt: Halt) -> Outcome:
        if any(failure.fatal for failure in halt.failures) or halt.stopped or halt == Halt():
            return halt
        if not halt.failures or (step.optional and halt.waiting):
            self._log.commit_structural(slot, self._log.record(slot, "waiting"))
            return Halt(waiting=True)
        reason = self._setup.describe(halt.failures[0].error)
        record = self._log.record(slot, "failed", tolerated=step.optional, reason=reason)
        outcome = self._log.commit_structural(slot, record)
        if not step.optional:
            return halt
        self._setup.reporter.warn(f"Optional step {slot.label!r} failed, and the run goes on. {reason}")
        return outcome

    async def _contained(self, slot: Slot, work: Awaitable[_Result]) -> _Result | Halt:
        """An error ends one branch only, so that the steps in flight on others finish and are recorded."""
        try:
            return await work
        except self._orchestrator.signals as signal:
            return Halt.failed(slot, signal, fatal=True)
        except Exception as error:
            if isinstance(error, FileConflictError):  # An outside edit has come between two steps' changes.
                return self._log.withdraw(error)
            if self._setup.outside_cause(error):
                return self._dispatcher.stop_for(slot, error)
            if isinstance(error, RunRefusedError | RecordError):
                return Halt.failed(slot, error, fatal=True)
            return Halt(stopped=True) if self._setup.stop.interruption() else self._fail(slot, error)

    def _fail(self, slot: Slot, error: Exception) -> Halt:
        """Fail a step for a reason that none of its tasks shows."""
        self._dispatcher.show_failure(slot, error)
        return Halt.failed(slot, error)


def _member(group: Slot, position: int, **identity: Any) -> Slot:
    return Slot(
        (*group.id[:-1], replace(group.id[-1], **identity)), (*group.order[:-1], position), group.start
    )


def _left(start: Point, end: Point) -> Point:
    """`end` as seen from outside its group, where the whole group is one step."""
    made = (entry for entry in end.history.entries.values() if entry.id not in start.history.entries)
    return replace(end, reach=start.reach.starting(made))
