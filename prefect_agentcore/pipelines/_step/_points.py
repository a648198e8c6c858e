"""Places in a run's graph: the point that a step starts from, and the slot that its record fills."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from prefect_agentcore.files import StepEdit
from prefect_agentcore.pipelines._state import Snapshot, StateReader
from prefect_agentcore.results import History, Reach
from prefect_agentcore.runs import Status, StepId, StepRecord, label_of, namespace_of

LAST = 10**9
"""In an order, it puts the commit that closes a group after the group's members."""


@dataclass(frozen=True, kw_only=True)
class Point:
    """All that a step inherits from its ancestors."""

    tokens: tuple[str, ...] = ()
    snapshot: Snapshot = field(default_factory=Snapshot)
    history: History = field(default_factory=History)
    reach: Reach = field(default_factory=Reach)
    edits: tuple[StepEdit, ...] = ()
    """With `track_files`, the ancestors that changed files."""
    is_taken: bool = True
    """False on a branch that a `when` did not choose."""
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

    def member(self, position: int, **identity: Any) -> Slot:
        """An item, a round or a commit of ours in the group that this slot closes."""
        id_ = (*self.id[:-1], replace(self.id[-1], **identity))
        return Slot(id_, (*self.order[:-1], position), self.start)

    def reader(self) -> StateReader:
        return StateReader(self.start.snapshot, self.namespace)

    def record(self, status: Status, turn: int, **fields: Any) -> StepRecord:
        """A record that fills this slot."""
        start = self.start
        return StepRecord(
            step=self.id,
            status=status,
            order=self.order,
            parents=start.tokens,
            led_by=start.led_by,
            turn=turn,
            **fields,
        )
