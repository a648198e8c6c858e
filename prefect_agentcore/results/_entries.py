"""Entries, and what one step adds to the ledger."""

from __future__ import annotations

from bisect import bisect_left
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
    pipeline: str = field(default="", repr=False)
    """The name that those extractors were given, which may not be that of the flow that refreshes it."""
    inputs: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """The state values that those extractors read."""
    file_digests: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The path and digest of each file, sorted by path."""
    dependencies: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False, hash=False)
    """For a file, the others that its facts also come from. They are all in `file_digests`."""
    referred_only: tuple[str, ...] = field(default=(), repr=False)
    """The files that it has only as dependencies. No extractor is asked for their own facts."""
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
        if not (self.facts or self.summary or self.partial):
            return ""
        return render_full(
            self.label,
            self.facts,
            notes=self._notes(),
            reported=set(self.reported),
            summary=self.summary,
            cap=self.display.max_chars,
        )

    @cached_property
    def compact(self) -> str:
        """Its text by names only, or in full where that is no longer."""
        if not self.full:
            return ""
        cap = self.display.max_compact_chars
        names_only = render_compact(self.label, self.facts, notes=self._notes(), cap=cap)
        return min(self.full, names_only, key=len)

    def _notes(self) -> list[str]:
        notes = []
        if self.partial:
            notes.append("partial")
        if self.source == "seeded":
            notes.append("seeded")
        return notes


def own_files(entry: Entry) -> tuple[str, ...]:
    """The files whose facts an entry holds, without those that they only refer to."""
    referred_only = set(entry.referred_only)
    return tuple(path for path in entry.files if path not in referred_only)


def position(entry: Entry) -> tuple[tuple[int, ...], str, str]:
    """Sorts entries oldest first, whatever order their steps finished in."""
    return entry.order, entry.label, entry.tiebreak


def saw_same_file(one: Entry, other: Entry, path: str | None) -> bool:
    """Whether both read `path`, and the files that it depends on for both, with the same content."""
    if path is None:
        return True
    shared = set(one.dependencies.get(path, ())).intersection(other.dependencies.get(path, ()))
    return all(_digest_seen(one, each) == _digest_seen(other, each) for each in (path, *shared))


def _digest_seen(entry: Entry, path: str) -> str | None:
    index = bisect_left(entry.file_digests, (path, ""))
    if index == len(entry.file_digests):
        return None
    found, digest = entry.file_digests[index]
    return digest if found == path else None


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
