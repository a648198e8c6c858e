"""What all groups of steps need: joins, commits of ours, and errors that end only one branch."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from prefect_agentcore._common import (
    FileConflictError,
    RecordError,
    RunRefusedError,
)
from prefect_agentcore.pipelines._declare import (
    Step,
)
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.pipelines._step import Point, Setup, Slot
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome
from prefect_agentcore.pipelines._turn._port import Orchestrator

_Result = TypeVar("_Result")

Once = Callable[[Step, Slot, bool], Awaitable[Outcome]]
"""Runs one item or round of a step. The flag says whether its earlier failure stands."""


class Bookkeeper:
    """Does for a turn what no step's body does. Only the scheduler's thread uses it."""

    def __init__(
        self, setup: Setup, log: TurnLog, dispatcher: Dispatcher, orchestrator: Orchestrator
    ) -> None:
        self._setup = setup
        self._log = log
        self._dispatcher = dispatcher
        self._orchestrator = orchestrator
        self._workspace = dispatcher.workspace

    async def contained(self, slot: Slot, work: Awaitable[_Result]) -> _Result | Halt:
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
            return Halt(stopped=True) if self._setup.stop.interruption() else self.fail(slot, error)

    async def join(self, outcomes: Sequence[Outcome]) -> Outcome:
        if halt := Halt.of(outcomes):
            return halt
        joined = self._log.join([each for each in outcomes if isinstance(each, Point)])
        if len(outcomes) > 1:
            try:
                await self._workspace.merge(joined)
            except FileConflictError as conflict:
                return self._log.withdraw(conflict)
        return joined

    def set(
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

    def record_halt(self, slot: Slot, halt: Halt, *, optional: bool) -> Outcome:
        """Record how a group ended that gave no point. An optional one that failed gives one after all."""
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

    def fail(self, slot: Slot, error: Exception) -> Halt:
        """Fail a step for a reason that none of its tasks shows."""
        self._dispatcher.show_failure(slot, error)
        return Halt.failed(slot, error)


def leaving(start: Point, end: Point) -> Point:
    """`end` as seen from outside its group, where the whole group is one step."""
    made = (entry for entry in end.history.entries.values() if entry.id not in start.history.entries)
    return replace(end, reach=start.reach.starting(made))
