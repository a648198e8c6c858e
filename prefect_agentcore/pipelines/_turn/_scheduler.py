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
from prefect_agentcore.pipelines._state import Snapshot, State, StateReader, changed_reads
from prefect_agentcore.pipelines._step import LAST, Point, Setup, Slot
from prefect_agentcore.pipelines._turn._batches import FailureBudget, failures_note
from prefect_agentcore.pipelines._turn._branches import NO_PARENT_TAKEN, WHEN_IS_FALSE, Branches
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome, drawn_from
from prefect_agentcore.pipelines._turn._parameters import stored_parameters
from prefect_agentcore.pipelines._turn._port import Orchestrator
from prefect_agentcore.pipelines._turn._wiring import appended, items_by_key, wired
from prefect_agentcore.results import Reach
from prefect_agentcore.runs import INPUT, UNCHECKED, Part, StepId, namespace_of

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
        self._branches = Branches(log, dispatcher.codes, dispatcher.workspace, orchestrator)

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
        if not slot.start.is_taken:
            return self._branches.pass_over(step, slot, NO_PARENT_TAKEN)
        rerun = self._setup.manifest.rerun
        if rerun and not frame.id and (values := rerun.patches.get(step.name)):
            patched = self._set(slot.member(0, phase="set"), values, {})
            if isinstance(patched, Halt):
                return patched
            slot = replace(slot, start=patched)
        if step.when:
            is_chosen = await self._contained(slot, self._branches.is_chosen(step, slot))
            if isinstance(is_chosen, Halt):
                return self._close_halted(step, slot, is_chosen)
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
            return await self._loop(step, slot, keep_failures)
        if step.for_each is not None:
            outcome = await self._contained(slot, self._fan_out(step, slot, keep_failures))
        else:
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

    async def _fan_out(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
        """Gives the point after its closing commit, or a halt that is yet to be recorded."""
        state = slot.reader()
        items = await asyncio.to_thread(items_by_key, step, state)
        self.widths[slot.id] = len(items)
        opened = self._open_fan_out(step, slot, state.reads)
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

        async def run(key: str) -> Outcome | None:
            async with room:
                if budget.is_spent:
                    return None
                outcome = await self._item(step, members[key], keep_failures)
                return None if budget.excuses(key, outcome) else outcome

        outcomes = [each for each in await asyncio.gather(*map(run, members)) if each]
        if budget.is_spent:
            outcomes.append(self._fail(slot, budget.error(slot.label, self._setup.describe)))
        joined = await self._join(outcomes or [opened])
        if isinstance(joined, Halt):
            return joined
        records = ((key, self._log.trail(member.id).current) for key, member in members.items())
        note = failures_note(
            [key for key, record in records if record and record.status == "failed"], len(items)
        )
        if note:
            self._setup.reporter.warn(
                f"Step {slot.label!r} goes on, but {note} `resume --retry-failed` retries them."
            )
        return self._set(replace(slot, start=_left(slot.start, joined)), {}, {}, reason=note)

    def _open_fan_out(self, step: Step, slot: Slot, reads: dict[str, str]) -> Outcome:
        """The commit that starts the list of results."""
        width, opening = self.widths[slot.id], slot.member(1, phase="start")
        opened = self._set(opening, {step.name: []}, reads, width=width)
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
            self._record_halt(member, outcome, optional=False)
        return outcome

    async def _loop(self, step: Step, slot: Slot, keep_failures: bool) -> Outcome:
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
            asked = await self._contained(after_round, self._ask_condition(step, after_round))
            if isinstance(asked, Halt):
                return self._close(step, slot, reached, asked)
            is_met, reached = asked
            if is_met:
                return self._close(step, slot, reached, reached)
        if step.if_exhausted == "continue":
            note = f"It used up its {step.max_rounds} rounds, and the run went on although until is not met."
            return self._set(replace(slot, start=_left(slot.start, reached)), {}, {}, reason=note)
        exhausted = StepFailedError(
            f"Step {slot.label!r} used up its {step.max_rounds} rounds, and until is not met."
        )
        return self._close(step, slot, reached, self._fail(replace(slot, start=reached), exhausted))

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
            lambda: self._contained(slot, self._pipeline(initial, frame, inside, outer_state.reads)),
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
        outside = replace(_left(start, ended), snapshot=snapshot, task_runs=(task_run,))
        closing = Slot(slot.id, (*slot.order, LAST) if is_member else slot.order, outside)
        return self._set(closing, values, inner_state.reads, lists)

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

    def _set(
        self,
        slot: Slot,
        values: Mapping[str, Any],
        reads: Mapping[str, str],
        lists: Mapping[str, Sequence[Any]] | None = None,
        **fields: Any,
    ) -> Outcome:
        """A commit of ours, which sets `values` and appends `lists`. `fields` go in its record."""
        state = self._setup.transaction(slot, reads)
        state.set_all(values)
        for key, items in (lists or {}).items():
            State(state).append(key, *items)
        record = self._log.record(slot, "done", writes=state.commit(), reads=state.reads, **fields)
        return self._log.commit_structural(slot, record)

    def _close(self, step: Step, slot: Slot, reached: Point, outcome: Outcome) -> Outcome:
        """End a loop with an empty commit under the step's own name."""
        if isinstance(outcome, Halt):
            return self._close_halted(step, replace(slot, start=_left(slot.start, reached)), outcome)
        return self._set(replace(slot, start=_left(slot.start, outcome)), {}, {})

    def _close_halted(self, step: Step, slot: Slot, halt: Halt) -> Outcome:
        return self._record_halt(slot, halt, optional=step.optional)

    def _record_halt(self, slot: Slot, halt: Halt, *, optional: bool) -> Outcome:
        if any(failure.fatal for failure in halt.failures) or halt.stopped or halt == Halt():
            return halt
        if not halt.failures or (optional and halt.waiting):
            self._log.commit_structural(slot, self._log.record(slot, "waiting"))
            return Halt(waiting=True)
        reason = self._setup.describe(halt.failures[0].error)
        record = self._log.record(slot, "failed", tolerated=optional, reason=reason)
        outcome = self._log.commit_structural(slot, record)
        if not optional:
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


def _left(start: Point, end: Point) -> Point:
    """`end` as seen from outside its group, where the whole group is one step."""
    made = (entry for entry in end.history.entries.values() if entry.id not in start.history.entries)
    return replace(end, reach=start.reach.starting(made))
