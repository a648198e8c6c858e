"""How a step can end, as its successors see it: with a point to go on from, or with a halt."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from uuid import UUID

from prefect_agentcore.pipelines._step import Point, Slot


@dataclass(frozen=True)
class Failure:
    """An error, with the step that it ended."""

    order: tuple[int, ...]
    label: str
    error: BaseException
    fatal: bool = False
    """The fault is the run's and not the step's, so `optional` does not excuse it."""
    needs_force: bool = False
    is_outside: bool = False
    """The store, the server or the machine is at fault, so the run has only stopped."""


@dataclass(frozen=True, kw_only=True)
class Halt:
    """Why there is no point after a step. With nothing set, an ancestor halted."""

    failures: tuple[Failure, ...] = ()
    waiting: bool = False
    stopped: bool = False

    @classmethod
    def of(cls, outcomes: Iterable[Point | Halt]) -> Halt | None:
        """All the halts among `outcomes` as one, with failures in log order."""
        halts = [outcome for outcome in outcomes if isinstance(outcome, Halt)]
        if not halts:
            return None
        failures = [failure for halt in halts for failure in halt.failures]
        return cls(
            failures=tuple(sorted(failures, key=lambda failure: failure.order)),
            waiting=any(halt.waiting for halt in halts),
            stopped=any(halt.stopped for halt in halts),
        )

    @classmethod
    def failed(
        cls, slot: Slot, error: BaseException, *, fatal: bool = False, needs_force: bool = False
    ) -> Halt:
        return cls(failures=(Failure(slot.order, slot.label, error, fatal, needs_force),))

    @classmethod
    def by_outside_fault(cls, slot: Slot, error: BaseException) -> Halt:
        return cls(failures=(Failure(slot.order, slot.label, error, fatal=True, is_outside=True),))


Outcome = Point | Halt


def drawn_from(outcome: Outcome, task_run: UUID | None) -> Outcome:
    """`outcome`, with the edges to its successors starting at this task run."""
    if task_run is None or isinstance(outcome, Halt):
        return outcome
    return replace(outcome, task_runs=(task_run,))
