"""An index of labelled ranges of commits."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Generic, TypeVar

Label = TypeVar("Label")

_BLOCK = 16


@dataclass(frozen=True)
class CommitRange(Generic[Label]):
    """A range of commits. Both ends belong to it, and `end_idx` is `None` while it is open."""

    label: Label
    start_idx: int
    end_idx: int | None = None


class RangeToken:
    """Closes the range that `CommitRangeIndex.open` gave it for."""

    __slots__ = ()


class CommitRangeIndex(Generic[Label]):
    """Says which labelled ranges hold a commit, or touch a slice of the log.

    Answers run from outer to inner: by start, then the wider first, then in the order of opening.
    """

    def __init__(self) -> None:
        self.clear()

    def __len__(self) -> int:
        return len(self._ranges)

    def clear(self) -> None:
        """Forget every range. All tokens given so far become void."""
        self._ranges: list[CommitRange[Label]] = []
        self._open: dict[RangeToken, int] = {}
        self._sorted: _SortedRanges[Label] | None = None
        self._changed: set[int] = set()

    def open(self, label: Label, start: int) -> RangeToken:
        """Begin a range at commit `start`. It covers every later commit until it is closed."""
        position = len(self._ranges)
        self._ranges.append(CommitRange(label, start))
        self._changed.add(position)
        token = RangeToken()
        self._open[token] = position
        return token

    def close(self, token: RangeToken, end: int) -> None:
        """End a range at commit `end`. A token that is used, void or from another index does nothing."""
        if not isinstance(token, RangeToken) or token not in self._open:
            return
        position = self._open.pop(token)
        opened = self._ranges[position]
        self._ranges[position] = CommitRange(opened.label, opened.start_idx, end)
        self._changed.add(position)

    def enclosing(self, commit: int) -> list[CommitRange[Label]]:
        """The ranges that hold a commit."""
        return self.overlapping(commit, commit)

    def overlapping(self, start: int, end: int) -> list[CommitRange[Label]]:
        """The ranges that share a commit with `start` to `end`, both included."""
        ranges, changed = self._ranges, self._changed
        # A recorder asks between changes. Sorting anew each time would cost more than scanning a few.
        if self._sorted is None or len(changed) ** 2 > 4 * len(ranges):
            self._sorted = _SortedRanges(ranges)
            self._changed = changed = set()
        found = self._sorted.overlapping(start, end)
        if changed:
            found = [
                p for p in changed.union(found) if ranges[p].start_idx <= end and _end(ranges[p]) >= start
            ]
            found.sort(key=lambda p: (ranges[p].start_idx, -_end(ranges[p]), p))
        return [ranges[position] for position in found]


def _end(commits: CommitRange[Label]) -> float:
    return math.inf if commits.end_idx is None else commits.end_idx


class _SortedRanges(Generic[Label]):
    """Ranges from outer to inner, with a note at every few of the earlier ones that reach that far."""

    def __init__(self, ranges: list[CommitRange[Label]]) -> None:
        order = sorted((r.start_idx, -_end(r), position) for position, r in enumerate(ranges))
        self._starts = [start for start, _, _ in order]
        self._ends = [(-negated_end, position) for _, negated_end, position in order]
        self._marks = [0]
        self._reaching: list[list[tuple[float, int]]] = [[]]
        # Marks are further apart where many ranges overlap, which keeps the notes linear in size.
        while (mark := self._marks[-1] + _BLOCK + len(self._reaching[-1]) // 4) < len(order):
            earlier = self._reaching[-1] + self._ends[self._marks[-1] : mark]
            self._reaching.append([entry for entry in earlier if entry[0] >= self._starts[mark]])
            self._marks.append(mark)
        self._mark_starts = [self._starts[mark] for mark in self._marks[1:]]

    def overlapping(self, start: int, end: int) -> list[int]:
        block = bisect_left(self._mark_starts, min(start, end))
        candidates = self._reaching[block] + self._ends[self._marks[block] : bisect_right(self._starts, end)]
        return [position for last, position in candidates if last >= start]
