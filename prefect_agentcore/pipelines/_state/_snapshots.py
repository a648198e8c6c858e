"""The state at each point of a run, folded from the commits that the point can see.

Commits are numbered as they arrive, and a set of them is a bit mask. So a chain costs the same for
each step however long it grows, and a join folds again only the keys on which its branches differ.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefect_agentcore._common import StateConflictError, digest, digest_text
from prefect_agentcore.pipelines._state._frozen import freeze
from prefect_agentcore.runs import EVERY_KEY, StepRecord, Write, namespace_of
from prefect_agentcore.trace import ABSENT, TOTAL_VERBS, json_equal, next_value


@dataclass(frozen=True)
class Cell:
    """One key of the state."""

    value: Any = ABSENT
    digest: str = ""
    """Chained from the digests of the writes, so that checking a read never walks the value."""
    writers: int = 0
    namespace: str = ""
    name: str = ""


_EMPTY = Cell()


@dataclass(frozen=True)
class Snapshot:
    """The state at one point of a run."""

    cells: Mapping[str, Cell] = field(default_factory=dict)
    """By their keys in the log."""
    commits: int = 0

    def value(self, key: str) -> Any:
        return self.cells.get(key, _EMPTY).value

    def names(self, namespace: str) -> list[str]:
        """The keys of one pipeline, as its steps know them."""
        live = (cell for cell in self.cells.values() if cell.value is not ABSENT)
        return [cell.name for cell in live if cell.namespace == namespace]

    def digest(self, key: str) -> str:
        if key.endswith(EVERY_KEY):
            return digest(self.names(key.removesuffix(EVERY_KEY)))
        return self.cells.get(key, _EMPTY).digest


@dataclass(frozen=True)
class Conflict:
    """Two parallel commits that cannot both stand."""

    earlier: StepRecord
    later: StepRecord
    error: StateConflictError


class Commits:
    """Every commit of one turn."""

    def __init__(self) -> None:
        self._records: list[StepRecord] = []
        self._writers: defaultdict[str, int] = defaultdict(int)
        self._writers_by_verb: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._mergers_by_field: defaultdict[tuple[str, str], int] = defaultdict(int)

    def add(self, record: StepRecord, start: Snapshot) -> Snapshot:
        """The state after `record`, which started from `start`."""
        bit = 1 << len(self._records)
        self._records.append(record)
        cells = dict(start.cells) if record.writes else start.cells
        for write in record.writes:
            self._writers[write.key] |= bit
            self._writers_by_verb[write.key, write.verb] |= bit
            for name in write.value if write.verb == "merge" else ():
                self._mergers_by_field[write.key, name] |= bit
            before = cells.get(write.key, _EMPTY)
            cells[write.key] = _fold(before, [(record, write)], before.writers | bit)  # type: ignore[index]
        return Snapshot(cells, start.commits | bit)

    def join(self, branches: Sequence[Snapshot]) -> Snapshot:
        if len(branches) == 1:
            return branches[0]
        cells: dict[str, Cell] = {}
        writers: defaultdict[str, int] = defaultdict(int)
        commits = 0
        for branch in branches:
            commits |= branch.commits
            for key, cell in branch.cells.items():
                writers[key] |= cell.writers
                if writers[key] == cell.writers or key not in cells:
                    cells[key] = cell
        for key, cell in cells.items():
            if cell.writers != writers[key]:
                cells[key] = _fold(_EMPTY, self._writes(key, writers[key]), writers[key])
        return Snapshot(cells, commits)

    def conflict(self, record: StepRecord, start: Snapshot) -> Conflict | None:
        """The first write of a parallel step that cannot stand beside those of `record`."""
        for write in record.writes:
            rivals = self._writers[write.key] & ~start.commits
            if write.verb in ("append", "merge"):
                harmless = self._writers_by_verb[write.key, write.verb]
                for name in write.value if write.verb == "merge" else ():
                    harmless &= ~self._mergers_by_field[write.key, name]
                rivals &= ~harmless
            for rival in self._writes(write.key, rivals):
                (earlier, first), (later, second) = sorted([rival, (record, write)], key=_log_order)
                if problem := _problem(first, second, read=write.key in earlier.reads | later.reads):
                    message = f"Steps {earlier.label!r} and {later.label!r} run in parallel and {problem}"
                    error = StateConflictError(message, steps=[earlier.label, later.label], key=write.key)
                    return Conflict(earlier, later, error)
        return None

    def _writes(self, key: str, commits: int) -> list[tuple[StepRecord, Write]]:
        records = (self._records[number] for number in _members(commits))
        found = ((record, write) for record in records for write in record.writes if write.key == key)
        return sorted(found, key=_log_order)


def _fold(cell: Cell, writes: Sequence[tuple[StepRecord, Write]], writers: int) -> Cell:
    value, chained = cell.value, cell.digest
    for _, write in writes:
        value = next_value(write.verb, value, write.value)
        chained = write.digest if write.verb in TOTAL_VERBS else digest_text(chained + write.digest)
    record, write = writes[0]
    namespace = namespace_of(record.step[:-1])
    name = write.key.removeprefix(namespace)
    return Cell(freeze(value, name), chained, writers, namespace, name)


def _problem(first: Write, second: Write, *, read: bool) -> str | None:
    key = first.key
    if first.verb != second.verb:
        return f"one uses {first.verb} on {key!r}, the other {second.verb}.\nOrder them with after=."
    if first.verb == "merge":
        path = _differing_leaf(first.value, second.value)
        place = key + "".join(f"[{name!r}]" for name in path or ())
        return None if path is None else f"merge different values into {place}.\nOrder them with after=."
    if first.verb == "append" or (not read and json_equal(first.value, second.value)):
        return None
    return f"both {first.verb} {key!r}.\nOrder them with after=, or use state.append()."


def _differing_leaf(one: Any, other: Any) -> tuple[str, ...] | None:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one:
            if name in other and (path := _differing_leaf(one[name], other[name])) is not None:
                return (name, *path)
        return None
    # Merging unites lists, unless one is empty: that one clears.
    united = isinstance(one, list) and isinstance(other, list) and one and other
    return None if united or json_equal(one, other) else ()


def _log_order(written: tuple[StepRecord, Write]) -> tuple[int, ...]:
    return written[0].order


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
