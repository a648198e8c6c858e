"""One pass over a log, from which every question is answered."""

from __future__ import annotations

import copy
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefect_agentcore.trace._bundles import Row, checked_path, defect_of, strings_in
from prefect_agentcore.trace._fold import PaddingBudget
from prefect_agentcore.trace._history import RootHistory
from prefect_agentcore.trace._paths import root_of
from prefect_agentcore.trace._values import ABSENT
from prefect_agentcore.trace._visibility import Visibility


@dataclass(frozen=True, slots=True)
class SkippedEntry:
    """An entry of the log that is no bundle. It keeps its position, and changes nothing."""

    index: int
    reason: str


class LogIndex:
    """A log's rows by top-level key. What only some questions need is worked out when first asked for."""

    def __init__(self, entries: list[Any]) -> None:
        self.bundles = entries
        self.skipped: list[SkippedEntry] = []
        self.first_redactions: dict[str, int] = {}
        self.has_parents = False
        self._rows: dict[str, tuple[list[int], list[Row]]] = defaultdict(_no_rows)
        self._start: dict[str, Any] = {}
        self._histories: dict[str, RootHistory] = {}
        self._padding = PaddingBudget()
        for commit, bundle in enumerate(entries):
            if defect := defect_of(bundle):
                self.skipped.append(SkippedEntry(commit, defect))
                continue
            for row in bundle["trace"]:
                commits, rows = self._rows[root_of(checked_path(row, bundle, commit))]
                commits.append(commit)
                rows.append(row)
            if bundle.get("redactedPaths"):
                for path in strings_in(bundle, "redactedPaths"):
                    self.first_redactions.setdefault(path, commit)
            if "parents" in bundle:
                self.has_parents = True

    def starting_from(self, state: dict[str, Any]) -> LogIndex:
        """The same rows, folded over `state` instead of over nothing."""
        index = copy.copy(self)
        index.restart(state)
        return index

    def restart(self, state: dict[str, Any]) -> None:
        """Fold over `state` from now on. The histories are replaced, not cleared, as a copy shares them."""
        self._start = state
        self._histories = {}

    @property
    def last(self) -> int:
        return len(self.bundles) - 1

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([*self._start, *self._rows]))

    @cached_property
    def first_commits(self) -> dict[str, int]:
        """Where each execution begins, in log order. Its reads are dated there."""
        skipped = {entry.index for entry in self.skipped}
        first: dict[str, int] = {}
        for commit, bundle in enumerate(self.bundles):
            if commit not in skipped:
                first.setdefault(bundle["runtimeStageId"], commit)
        return first

    @cached_property
    def visibility(self) -> Visibility | None:
        """`None` for a linear log."""
        return Visibility(self.bundles) if self.has_parents else None

    def unchecked_history(self, root: str) -> RootHistory:
        if root not in self._histories:
            commits, rows = self._rows.get(root) or _no_rows()
            start = self._start.get(root, ABSENT)
            self._histories[root] = RootHistory(root, commits, rows, self.bundles, self._padding, start)
        return self._histories[root]

    def history(self, path: str, through: int) -> RootHistory:
        """The history of the path's top-level key, which must hold no unknown verb up to a commit."""
        history = self.unchecked_history(root_of(path))
        if error := history.unknown_verb_through(through):
            raise error
        return history

    def live_writers(self, path: str, before: int, seen_by: int | None = None) -> Iterator[int]:
        """The commits whose writes make up a key's value before a commit, latest first.

        In a linear log that is the last writer. With `parents` it is every writer back to the last one
        that replaced the value, among the commit `seen_by` and those that it could see.
        """
        writers = self.history(path, before - 1).writers(path)
        for position in reversed(range(bisect_left(writers.all, before))):
            commit = writers.all[position]
            if self.visibility is None:
                yield commit
                return
            if seen_by is None or seen_by == commit or self.visibility.sees(seen_by, commit):
                yield commit
                if bisect_left(writers.replacing, commit) < bisect_left(writers.replacing, commit + 1):
                    return


def _no_rows() -> tuple[list[int], list[Row]]:
    return [], []
