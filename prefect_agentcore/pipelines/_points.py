"""Places in a run's graph: the point that a step starts from, and the slot that its record fills."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID

from prefect_agentcore.pipelines._snapshots import Snapshot
from prefect_agentcore.pipelines._state import StateReader
from prefect_agentcore.results import History, Reach
from prefect_agentcore.runs import StepId, label_of, namespace_of

LAST = 10**9
"""In an order, it puts the commit that closes a group after the group's members."""


@dataclass(frozen=True, kw_only=True)
class Point:
    """All that a step inherits from its ancestors."""

    tokens: tuple[str, ...] = ()
    snapshot: Snapshot = field(default_factory=Snapshot)
    history: History = field(default_factory=History)
    reach: Reach = field(default_factory=Reach)
    task_runs: tuple[UUID, ...] = ()
    """Where Prefect's graph draws the incoming edges from."""
    led_by: dict[str, str] = field(default_factory=dict)
    """What the guard or the loop's condition read, that sent the run on from here."""


@dataclass(frozen=True)
class Slot:
    """One commit's identity, its place in the log, and what it starts from."""

    id: StepId
    order: tuple[int, ...]
    start: Point
    item: Any = None

    @cached_property
    def label(self) -> str:
        return label_of(self.id)

    @cached_property
    def namespace(self) -> str:
        return namespace_of(self.id[:-1])

    @property
    def pipeline(self) -> str:
        """What the paths of its pipeline's steps start with."""
        return "".join(f"{part.name}/" for part in self.id[:-1])

    def reader(self) -> StateReader:
        return StateReader(self.start.snapshot, self.namespace)


@dataclass(frozen=True)
class Failure:
    order: tuple[int, ...]
    label: str
    error: BaseException
    fatal: bool = False
    """The fault is the run's and not the step's, so `optional` does not excuse it."""
    needs_force: bool = False


@dataclass(frozen=True, kw_only=True)
class Halt:
    """Why there is no point after a step. With nothing set, an ancestor halted."""

    failures: tuple[Failure, ...] = ()
    waiting: bool = False
    stopped: bool = False

    @classmethod
    def of(cls, outcomes: list[Point | Halt]) -> Halt | None:
        """All the halts among `outcomes` as one, with failures in log order."""
        halts = [outcome for outcome in outcomes if isinstance(outcome, Halt)]
        if not halts:
            return None
        failures = sorted((failure for halt in halts for failure in halt.failures), key=lambda f: f.order)
        return cls(
            failures=tuple(failures),
            waiting=any(halt.waiting for halt in halts),
            stopped=any(halt.stopped for halt in halts),
        )

    @classmethod
    def failed(
        cls, slot: Slot, error: BaseException, *, fatal: bool = False, needs_force: bool = False
    ) -> Halt:
        return cls(failures=(Failure(slot.order, slot.label, error, fatal, needs_force),))


Outcome = Point | Halt
