"""The entries that one step can see, with each fact owned by exactly one of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from prefect_agentcore.results._entries import Contribution, Entry, position, saw_same_file
from prefect_agentcore.results._facts import Fact, FactKey, key_of


@dataclass(frozen=True)
class History:
    """An immutable fold of contributions. A step extends its parents' history, and rereads nothing."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """By id, oldest first."""
    owners: Mapping[FactKey, tuple[str, Fact]] = field(default_factory=dict)

    def absorb(self, incoming: Iterable[Entry]) -> History:
        """Add new entries and newer revisions, and settle who owns each of their facts."""
        news: dict[str, Entry] = {}
        for entry in incoming:
            known = news.get(entry.id) or self.entries.get(entry.id)
            if known is None or entry.observed_ns > known.observed_ns:
                news[entry.id] = entry
        if not news:
            return self
        entries, owners = {**self.entries, **news}, {**self.owners}
        for id_ in news.keys() & self.entries.keys():
            for fact in self.entries[id_].facts:
                del owners[key_of(fact)]
        for id_, lost in _claim(news.values(), entries, owners).items():
            facts = tuple(fact for fact in entries[id_].facts if key_of(fact) not in lost)
            entries[id_] = replace(entries[id_], facts=facts)
        last = [self.entries[next(reversed(self.entries))]] if self.entries else []
        added = [entry for entry in news.values() if entry.id not in self.entries]
        if any(position(one) > position(following) for one, following in pairwise(last + added)):
            entries = {entry.id: entry for entry in sorted(entries.values(), key=position)}
        return History(entries, owners)


def _claim(
    claimants: Iterable[Entry], entries: Mapping[str, Entry], owners: dict[FactKey, tuple[str, Fact]]
) -> dict[str, set[FactKey]]:
    """Enter the claimants' facts in `owners`. Gives the facts that each entry must give up."""
    lost: dict[str, set[FactKey]] = {}
    for entry in sorted(claimants, key=position):
        for fact in entry.facts:
            key = key_of(fact)
            holder, held = owners.setdefault(key, (entry.id, fact))
            if holder == entry.id:
                continue
            if _takes_over(entry, fact, entries[holder], held):
                owners[key] = (entry.id, fact)
                lost.setdefault(holder, set()).add(key)
            else:
                lost.setdefault(entry.id, set()).add(key)
    return lost


def _takes_over(claimant: Entry, fact: Fact, holder: Entry, held: Fact) -> bool:
    """The first to say a thing owns it, until someone says it differently."""
    if fact == held:
        return position(claimant) < position(holder)
    if fact.path == held.path and not saw_same_file(claimant, holder, fact.path):
        return claimant.observed_ns > holder.observed_ns
    return position(claimant) > position(holder)


@dataclass(frozen=True)
class Reach:
    """The entries whose window covers a point in the graph, and for how many more edges."""

    edges_left: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def after(cls, parents: Iterable[Reach]) -> Reach:
        """One edge on from the nearest of `parents`."""
        return Reach({id_: left - 1 for id_, left in cls.union(parents).edges_left.items() if left >= 1})

    @classmethod
    def union(cls, reaches: Iterable[Reach]) -> Reach:
        edges_left: dict[str, float] = {}
        for reach in reaches:
            for id_, left in reach.edges_left.items():
                edges_left[id_] = max(left, edges_left.get(id_, 0))
        return Reach(edges_left)

    def starting(self, entries: Iterable[Entry]) -> Reach:
        """With the windows of `entries` opening here."""
        return Reach({**self.edges_left, **{entry.id: entry.display.window for entry in entries}})

    def adding(self, contribution: Contribution) -> Reach:
        return self.starting([contribution.entry]) if contribution.entry else self

    def pinned(self) -> Reach:
        """With no window ever closing: inside a nested pipeline or a loop, the outside is no further away."""
        return Reach(dict.fromkeys(self.edges_left, math.inf))
