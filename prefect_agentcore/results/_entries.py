"""Entries, and what one step adds to the ledger."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from prefect_agentcore.results._facts import Fact, FactKey
from prefect_agentcore.results._options import Display
from prefect_agentcore.results._render import render_compact, render_full

Source = Literal["extracted", "rebuilt", "seeded", "summarized"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What one step produced.

    Attributes:
        label: The step's label, as in `design/screens` or `review[a.py]`.
        step: The step's bare name.
        revision: 1, and one more each time that a later step's edits changed what it says.
        source: `extracted`, `rebuilt` (its step did not run, or the ledger lost it), `seeded` or
            `summarized` (it has a summary and no facts).
        partial: Whether its step failed.
        facts: The facts that it owns, sorted.
        summary: A model's unverified note.
    """

    label: str
    step: str
    revision: int = 1
    source: Source = "extracted"
    partial: bool = False
    facts: tuple[Fact, ...] = ()
    summary: str | None = None

    # The rest is the ledger's bookkeeping, and no part of the public interface.
    id: str = field(repr=False)
    order: tuple[int, ...] = field(repr=False)
    tiebreak: str = field(default="", repr=False)
    display: Display = field(repr=False)
    recipe: str = field(default="", repr=False)
    """Names the extractors that made it, which a refresh must run again."""
    inputs: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """The state values that those extractors read."""
    file_digests: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    reported: tuple[FactKey, ...] = field(default=(), repr=False)
    """The facts that the step recorded and no extractor found."""
    observed_ns: int = field(default=0, repr=False, compare=False)
    """When its files were read. Of two branches' revisions, the later reading is the true one."""

    @property
    def files(self) -> tuple[str, ...]:
        """The files that it answers for."""
        return tuple(path for path, _ in self.file_digests)

    @cached_property
    def full(self) -> str:
        """Its text in full."""
        return render_full(self)

    @cached_property
    def compact(self) -> str:
        """Its text by names only, or in full where that is no longer."""
        return min(self.full, render_compact(self), key=len)

    @cached_property
    def _digests(self) -> Mapping[str, str]:
        return dict(self.file_digests)


def position(entry: Entry) -> tuple[tuple[int, ...], str, str]:
    """Sorts entries oldest first, whatever order their steps finished in."""
    return entry.order, entry.label, entry.tiebreak


def saw_same_file(one: Entry, other: Entry, path: str | None) -> bool:
    return path is None or one._digests.get(path) == other._digests.get(path)


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """A step's own entry, and its new revisions of its ancestors' entries."""

    entry: Entry | None = None
    revised: tuple[Entry, ...] = ()
    seeds: tuple[Entry, ...] = ()
    """What the commit that holds a pipeline's initial state adds instead."""

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*self.seeds, *self.revised, *([self.entry] if self.entry else []))
