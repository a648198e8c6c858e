"""Walking a pipeline's graph: joins, fan-outs, loops and nested pipelines.

Each step is a coroutine on one event loop, which waits for its parents and hands on a `Point`. The
steps' bodies run elsewhere, on Prefect's task runner.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from prefect.exceptions import PrefectSignal

from prefect_agentcore._common import (
    RecordError,
    RunRefusedError,
    StepFailedError,
    StorageError,
    call_off_loop,
    digest,
    settled,
)
from prefect_agentcore.pipelines._definition import Definition, definition_of
from prefect_agentcore.pipelines._executor import Executor
from prefect_agentcore.pipelines._inputs import Initial
from prefect_agentcore.pipelines._job import describe
from prefect_agentcore.pipelines._parameters import stored_parameters
from prefect_agentcore.pipelines._points import LAST, Halt, Outcome, Point, Slot
from prefect_agentcore.pipelines._progress import Progress
from prefect_agentcore.pipelines._setup import Setup
from prefect_agentcore.pipelines._snapshots import Snapshot
from prefect_agentcore.pipelines._staleness import changed_reads
from prefect_agentcore.pipelines._state import State, StateReader
from prefect_agentcore.pipelines._steps import NestedStep, Step, TaskStep
from prefect_agentcore.pipelines._tasks import run_subflow, show
from prefect_agentcore.pipelines._wiring import items_by_key, wired
from prefect_agentcore.results import Reach
from prefect_agentcore.runs import INPUT, Part, StepId, namespace_of
from prefect_agentcore.ui import warn

_Result = TypeVar("_Result")

DEFAULT_CONCURRENCY = 32
_NOT_THE_STEPS_FAULT = (StorageError, RunRefusedError, RecordError, PrefectSignal)


@dataclass(frozen=True)
class _Frame:
    """One execution of a pipeline: the run itself, or a nested one."""

    id: StepId = ()
    order: tuple[int, ...] = ()
    keep_failures: bool = False

    def input_slot(self, start: Point) -> Slot:
        return Slot((*self.id, Part(INPUT)), (*self.order, 0), start)


class Scheduler:
    def __init__(self, setup: Setup, progress: Progress, executor: Executor) -> None:
        self._setup = setup
        self._progress = progress
        self._executor = executor

    async def run(self, initial: Initial) -> Outcome:
        outcome = await self._pipeline(initial, _Frame(), Point(), {})
        self._executor.restorer.show_the_rest()
        if isinstance(outcome, Point):
            self._progress.void_unvisited()
        return outcome

    async def _pipeline(
        self, initial: Initial, frame: _Frame, start: Point, reads: dict[str, str]
    ) -> Outcome:
        slot = frame.input_slot(start)
        blank = replace(self._progress.blank(slot), reads=reads)
        record = await asyncio.to_thread(
            initial.record, blank, slot, self._progress.stored(slot), self._setup
        )
        opened = self._progress.commit_structural(slot, record)
        return await self._graph(initial.definition, frame, opened) if isinstance(opened, Point) else opened

    async def _graph(self, definition: Definition, frame: _Frame, opened: Point) -> Outcome:
        numbers = {step.name: number for number, step in enumerate(definition.steps, 1)}
        halts: list[Outcome] = []

        async def visit(step: Step, parents: list[asyncio.Task[Outcome]]) -> Outcome:
            outcomes = [await parent for parent in parents] or [opened]
            parents.clear()
            points = [outcome for outcome in outcomes if isinstance(outcome, Point)]
            if len(points) < len(outcomes):
                return Halt()
            start = self._progress.join(points)
            start = replace(start, reach=Reach.after([start.reach]))
            slot = Slot((*frame.id, Part(step.name)), (*frame.order, numbers[step.name], LAST), start)
            outcome = await _contained(slot, self._step(step, slot, frame))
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
        return Halt.of(halts) or self._progress.join([point for point in last if isinstance(point, Point)])

    async def _step(self, step: Step, slot: Slot, frame: _Frame) -> Outcome:
        rerun = self._setup.manifest.rerun
        if rerun and not frame.id and (values := rerun.patches.get(step.name)):
            patched = self._set(_member(slot, 0, phase="set"), values, {})
            if isinstance(patched, Halt):
                return patched
            slot = replace(slot, start=patched)
        if isinstance(step, TaskStep) and not (step.for_each or step.until):
            return await self._executor.run(step, slot, keep_failure=frame.keep_failures)
        if step.skip_when:
            if (start := self._progress.went_on(slot)) is None:
                skipped, reads = await self._asks_guard(step, slot)
                if skipped:
                    return self._skip_group(step, slot, reads)
                start = replace(slot.start, led_by=reads)
            slot = replace(slot, start=start)
        closing = self._progress.trail(slot.id).current
        keep_failures = frame.keep_failures or bool(step.optional and closing and closing.tolerated)
        if step.until:
            return await self._loop(step, slot, keep_failures)
        if isinstance(step, NestedStep):
            outcome = await _contained(slot, self._nested(step, slot, keep_failures))
            return self._close_halted(step, slot, outcome) if isinstance(outcome, Halt) else outcome
        assert isinstance(step, TaskStep)
        return self._close(
            step, slot, slot.start, await _contained(slot, self._fan_out(step, slot, keep_failures))
        )

    async def _asks_guard(self, step: Step, slot: Slot) -> tuple[bool, dict[str, str]]:
        """Whether the group is skipped, and what the guard read."""
        record = self._progress.stored(slot)
        skipped_before = record and (record.status, record.code) == ("skipped", step.code)
        if record and skipped_before and not changed_reads(record.reads, slot.start.snapshot):
            return True, record.reads
        return await self._executor.skips(step, state := slot.reader()), state._reads

    def _skip_group(self, step: Step, slot: Slot, reads: dict[str, str]) -> Outcome:
        record = replace(self._progress.blank(slot, "skipped"), code=step.code, reads=reads)
        outcome = self._progress.commit_structural(slot, record)
        task_run = show("Skipped", step.name, slot.label, slot.start.task_runs)
        return replace(outcome, task_runs=(task_run,)) if isinstance(outcome, Point) else outcome

    async def _fan_out(self, step: TaskStep, slot: Slot, keep_failures: bool) -> Outcome:
        state = slot.reader()
        items = await asyncio.to_thread(items_by_key, step, state)
        opened = self._set(_member(slot, 1, phase="start"), {step.name: []}, state._reads)
        if isinstance(opened, Halt) or not items:
            return opened
        room = asyncio.Semaphore(step.concurrency or DEFAULT_CONCURRENCY)

        async def run(position: int, key: str) -> Outcome:
            member = replace(_member(slot, position, item=key), start=opened, item=items[key])
            async with room:
                return await _contained(member, self._executor.run(step, member, keep_failure=keep_failures))

        outcomes = await asyncio.gather(*(run(position, key) for position, key in enumerate(items, 2)))
        return Halt.of(outcomes) or self._progress.join(
            [point for point in outcomes if isinstance(point, Point)]
        )

    async def _loop(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        reached = replace(slot.start, reach=slot.start.reach.pinned())
        for number in range(1, step.max_rounds + 1):
            member = replace(_member(slot, number, round=number), start=reached)
            if isinstance(step, NestedStep):
                outcome = await _contained(member, self._nested(step, member, keep_failures))
            else:
                assert isinstance(step, TaskStep)
                outcome = await _contained(
                    member, self._executor.run(step, member, keep_failure=keep_failures)
                )
            if isinstance(outcome, Halt):
                return self._close(step, slot, reached, outcome)
            reached = replace(outcome, reach=Reach.after([outcome.reach]))
            if (record := self._progress.trail(member.id).current) and record.tolerated:
                return self._close(step, slot, reached, Halt.failed(member, StepFailedError(record.reason)))
            asked = await _contained(slot, self._asks_condition(step, replace(slot, start=reached)))
            if isinstance(asked, Halt):
                return self._close(step, slot, reached, asked)
            met, reached = asked
            if met:
                return self._close(step, slot, reached, reached)
        exhausted = StepFailedError(
            f"Step {slot.label!r} used up its {step.max_rounds} rounds, and until is not met."
        )
        return self._close(step, slot, reached, Halt.failed(slot, exhausted))

    async def _asks_condition(self, step: Step, after_round: Slot) -> tuple[bool, Point]:
        """Whether a loop ends after a round, and the point to go on from."""
        closing, start = self._progress.stored(after_round), after_round.start
        if closing and closing.status == "done" and not changed_reads(closing.led_by, start.snapshot):
            return True, replace(start, led_by=closing.led_by)
        if (onward := self._progress.went_on(after_round)) is not None:
            return False, onward
        assert step.until is not None
        met = await call_off_loop(step.until, state := after_round.reader())
        return bool(met), replace(start, led_by=state._reads)

    async def _nested(self, step: NestedStep, slot: Slot, keep_failures: bool) -> Outcome:
        definition = definition_of(step.flow)
        in_loop = slot.id[-1].round is not None
        frame = _Frame(slot.id, slot.order if in_loop else (*slot.order[:-1], 1), keep_failures)
        start = slot.start
        inside = replace(
            start, snapshot=Snapshot({}, start.snapshot.commits), reach=start.reach.pinned(), task_runs=()
        )
        arguments = await call_off_loop(
            wired, step.inputs, outer_state := slot.reader(), f"inputs of {step.name!r}"
        )
        if step.flow.should_validate_parameters:
            arguments = step.flow.validate_parameters(dict(arguments))
        initial = await asyncio.to_thread(
            Initial.of,
            definition,
            lambda: settled(definition.function(**arguments)),
            given=digest(stored_parameters(arguments)),
            stored=self._progress.stored(frame.input_slot(inside)),
            namespace=namespace_of(frame.id),
            secrets=self._setup.secrets,
        )
        ended, task_run = await run_subflow(
            step.flow,
            step.name,
            slot.label,
            start.task_runs,
            lambda: _contained(slot, self._pipeline(initial, frame, inside, outer_state._reads)),
            partial(describe, setup=self._setup),
        )
        if isinstance(ended, Halt):
            return ended
        inner_state = StateReader(ended.snapshot, namespace_of(frame.id))
        values = await call_off_loop(wired, step.outputs, inner_state, f"outputs of {step.name!r}")
        outside = replace(
            _left(start, ended), snapshot=replace(start.snapshot, commits=ended.snapshot.commits)
        )
        closing = Slot(
            slot.id, (*slot.order, LAST) if in_loop else slot.order, replace(outside, task_runs=(task_run,))
        )
        return self._set(closing, values, inner_state._reads)

    def _set(self, slot: Slot, values: Mapping[str, Any], reads: Mapping[str, str]) -> Outcome:
        state = State(slot.start.snapshot, slot.namespace, self._setup.secrets, reads)
        state.update(values)
        writes, reads = state._commit()
        record = replace(self._progress.blank(slot, "done"), writes=writes, reads=reads)
        return self._progress.commit_structural(slot, record)

    def _close(self, step: Step, slot: Slot, reached: Point, outcome: Outcome) -> Outcome:
        """End a loop or a fan-out with an empty commit under the step's own name."""
        if isinstance(outcome, Halt):
            return self._close_halted(step, replace(slot, start=_left(slot.start, reached)), outcome)
        return self._set(replace(slot, start=_left(slot.start, outcome)), {}, {})

    def _close_halted(self, step: Step, slot: Slot, halt: Halt) -> Outcome:
        if any(failure.fatal for failure in halt.failures) or halt.stopped or halt == Halt():
            return halt
        if not halt.failures or (step.optional and halt.waiting):
            self._progress.commit_structural(slot, self._progress.blank(slot, "waiting"))
            return Halt(waiting=True)
        reason = describe(halt.failures[0].error, self._setup)
        record = replace(self._progress.blank(slot, "failed"), tolerated=step.optional, reason=reason)
        outcome = self._progress.commit_structural(slot, record)
        if not step.optional:
            return halt
        warn(f"Optional step {slot.label!r} failed, and the run goes on. {reason}")
        return outcome


async def _contained(slot: Slot, work: Awaitable[_Result]) -> _Result | Halt:
    """An error ends one branch only, so that the steps in flight on the others finish and are recorded."""
    try:
        return await work
    except (Exception, PrefectSignal) as error:
        return Halt.failed(slot, error, fatal=isinstance(error, _NOT_THE_STEPS_FAULT))


def _member(group: Slot, position: int, **identity: Any) -> Slot:
    return Slot(
        (*group.id[:-1], replace(group.id[-1], **identity)), (*group.order[:-1], position), group.start
    )


def _left(start: Point, end: Point) -> Point:
    """`end` as seen from outside its group, where the whole group is one step."""
    made = (entry for entry in end.history.entries.values() if entry.id not in start.history.entries)
    return replace(end, reach=start.reach.starting(made))
