"""Which commit each element of a list came from, found by watching the fold."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from prefect_agentcore.trace._bundles import Bundle, Commit, Row, stage_of
from prefect_agentcore.trace._fold import Fold
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._paths import read, relate
from prefect_agentcore.trace._values import ABSENT, SEPARATOR, detach, json_equal

BirthBasis = Literal["append-verb", "prefix-inference", "whole-value"]
MissingProvenance = Literal["empty-log", "never-written", "not-an-array"]

_INITIAL_STATE = ("(initial state)",) * 3


@dataclass(frozen=True, slots=True)
class Birth(Commit):
    """The commit that one element of a list came from."""

    index: int
    verb: str
    basis: BirthBasis
    """`append-verb` is recorded fact. `prefix-inference` is a guess: a write kept the old elements and added
    this one. `whole-value` means that the write replaced the whole list."""
    value: Any


@dataclass(frozen=True)
class Provenance:
    """The births of a list's elements, in its order, or the reason why there are none."""

    key: str
    at_idx: int | None = None
    length: int | None = None
    births: tuple[Birth, ...] = ()
    missing: MissingProvenance | None = None


class _Batch(NamedTuple):
    """The elements from `start` up to the next batch, which one row bore."""

    start: int
    commit: int
    verb: str
    basis: BirthBasis


class ListOrigins:
    """The births of one list at one commit. Only the elements that are asked for are copied."""

    def __init__(self, index: LogIndex, path: str, through: int) -> None:
        self._bundles = index.bundles
        self._path, self._through = path, through
        self._items: list[Any] = []
        self._batches: list[_Batch] = []
        self._missing = self._watch_fold(index)

    def provenance(self) -> Provenance:
        if self._missing:
            return Provenance(self._path, missing=self._missing)
        items = detach(self._items)
        ends = [*(batch.start for batch in self._batches[1:]), len(items)]
        births = tuple(
            self._birth(batch, position, items[position])
            for batch, end in zip(self._batches, ends, strict=False)
            for position in range(batch.start, end)
        )
        return Provenance(self._path, self._through, len(items), births)

    def birth(self, position: int) -> Birth | None:
        if not 0 <= position < len(self._items):
            return None
        batch = self._batches[bisect_right(self._batches, position, key=lambda batch: batch.start) - 1]
        return self._birth(batch, position, detach(self._items[position]))

    def _birth(self, batch: _Batch, position: int, value: Any) -> Birth:
        stage = stage_of(self._bundles[batch.commit]) if batch.commit >= 0 else _INITIAL_STATE
        return Birth(batch.commit, *stage, position, batch.verb, batch.basis, value)

    def _watch_fold(self, index: LogIndex) -> MissingProvenance | None:
        if not index.bundles:
            return "empty-log"
        history = index.history(self._path, self._through)
        writers = history.writers(self._path).all
        if not writers or writers[0] > self._through:
            return "never-written"
        writing, segments, fold = set(writers), self._path.split(SEPARATOR), history.new_fold()
        if isinstance(read(fold.state, segments), list):
            self._batches.append(_Batch(0, -1, "set", "whole-value"))
        for commit, row in history.rows_through(self._through):
            if commit in writing and relate(row["path"], self._path):
                self._watch_row(fold, segments, row, self._bundles[commit], commit)
            else:
                fold.apply(row, self._bundles[commit], commit)
        if not isinstance(value := read(fold.state, segments), list):
            return "not-an-array"
        self._items = value
        return None

    def _watch_row(self, fold: Fold, segments: list[str], row: Row, bundle: Bundle, commit: int) -> None:
        old = read(fold.state, segments)
        old_length = len(old) if isinstance(old, list) else None
        is_append = row["verb"] == "append" and row["path"] == self._path
        if is_append or old_length is None:
            fold.apply(row, bundle, commit)
            kept = old_length
        else:
            kept = old_length if _apply_keeps_prefix(fold, segments, row, bundle, commit) else None
        new = read(fold.state, segments)
        if kept is None or not isinstance(new, list):
            self._batches.clear()
        if isinstance(new, list) and len(new) > (kept or 0):
            inferred: BirthBasis = "whole-value" if kept is None else "prefix-inference"
            self._batches.append(
                _Batch(kept or 0, commit, row["verb"], "append-verb" if is_append else inferred)
            )


def _apply_keeps_prefix(fold: Fold, segments: list[str], row: Row, bundle: Bundle, commit: int) -> bool:
    """Apply a row, and say whether the list at `segments` still begins with all that it held."""
    # A row inside the list can change only one element, so that is all there is to compare.
    element = row["path"].split(SEPARATOR)[len(segments) : len(segments) + 1]
    old = read(fold.state, segments + element)
    fold.freeze(old)
    fold.apply(row, bundle, commit)
    new = read(fold.state, segments + element)
    if element:
        return old is ABSENT or json_equal(old, new)
    return old is new or (isinstance(new, list) and json_equal(old, new[: len(old)]))
