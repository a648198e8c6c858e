"""What an execution is given: the step's declared work, and the record that it will fill in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from prefect_agentcore._sources import Code
from prefect_agentcore.pipelines._step._parameters import BodyParameters
from prefect_agentcore.pipelines._step._points import Slot
from prefect_agentcore.results import Entry, EntryOptions, Extractor
from prefect_agentcore.runs import Checkpoint, Status, StepRecord


class Work(Protocol):
    """The part of a step's declaration that running it needs."""

    name: str
    optional: bool
    idempotent: bool
    for_each: str | None
    rate_limit: str | None
    watch: tuple[str, ...]
    extractors: tuple[Extractor, ...]
    extractors_code: str
    entry: EntryOptions
    parameters: BodyParameters

    @property
    def body(self) -> Callable[..., Any]: ...


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One piece of work that a turn hands out. Fields that a `StepRecord` has too mean the same there."""

    slot: Slot
    execution: str
    turn: int
    codes: tuple[str, ...]
    """Its fingerprint, and then any other that a release gave the same code."""
    sources: Code
    is_idempotent: bool = True
    is_forced: bool = False
    unnamed_items: str | None = None
    """The label of a fan-out around it whose items go by their position."""
    was_stale: bool = False
    """Whether it had finished, and runs again because that result no longer holds."""
    given: str = ""
    reads: dict[str, str] = field(default_factory=dict)
    reason: str | None = None
    series: str = ""
    refreshed: tuple[Entry, ...] = ()
    checkpoint: Checkpoint | None = None
    unchanged_files: Sequence[dict[str, str]] = ()
    """Its watched files as unfinished work left them, if only the run itself has edited them since."""

    def record(self, status: Status, **fields: Any) -> StepRecord:
        """A record of this work, with `fields` added or in place of these."""
        own = {
            "code": self.codes[0],
            "uses": dict(self.sources.digests),
            "given": self.given,
            "reads": self.reads,
            "reason": self.reason,
            "series": self.series,
            "refreshed": self.refreshed,
        }
        return self.slot.record(status, self.turn, **(own | fields))
