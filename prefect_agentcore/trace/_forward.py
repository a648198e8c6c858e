"""Forward slices: from a value to the steps that read it and the values that they wrote."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from prefect_agentcore._common import first_names
from prefect_agentcore.trace._bundles import Commit, detach_bundle, read_keys_of, stage_of, strings_in
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._paths import relate
from prefect_agentcore.trace._reads import Reads
from prefect_agentcore.trace._slices import Budget, EdgeBasis, MissingSlice, Slice, Truncation, describe_cut
from prefect_agentcore.trace._typed_keys import format_key

NoteCode = Literal[
    "unknown-key",
    "reads-not-recorded",
    "pre-run-origin",
    "nested-rows",
    "conservative-fed-edges",
    "truncated",
]

_PRE_RUN = -1
_MAX_KEYS_LISTED = 10


@dataclass(eq=False)
class Life:
    """One value of a key, from the write that made it until one replaces it."""

    key: str
    origin: Literal["write", "pre-run"]
    """A `pre-run` value was there before the log began, so it has no commit, stage or verb."""
    depth: int
    next_write_idx: int | None
    """The commit that ended this life, if one did."""
    commit_idx: int | None = None
    runtime_stage_id: str | None = None
    stage_id: str | None = None
    stage_name: str | None = None
    verb: str | None = None
    incomplete_sources: tuple[str, ...] = ()
    """Inputs that the writer used and the log does not follow, such as `args` or `env`."""
    reads: list[Commit] = field(default_factory=list, repr=False)
    fed_edges: list[FedEdge] = field(default_factory=list, repr=False)
    truncated: Truncation | None = None
    """Set on the root of a slice that was cut short."""


@dataclass(frozen=True, eq=False)
class FedEdge:
    """A reader of a value went on to write `child`."""

    child: Life
    basis: EdgeBasis
    """`per-write`: the read is recorded as coming before that write. `stage`: it is only known that the same
    execution made both."""


@dataclass(frozen=True, slots=True)
class Note:
    """Something that limits how far a forward slice can be trusted."""

    code: NoteCode
    detail: str


@dataclass(frozen=True, eq=False, kw_only=True)
class ForwardSlice(Slice[Life]):
    """The steps that read a value, and the values that it fed."""

    notes: tuple[Note, ...] = ()


class ForwardWalk:
    """One breadth-first walk. It answers one question, and is then spent."""

    def __init__(self, index: LogIndex, reads: Reads, budget: Budget) -> None:
        self._index = index
        self._reads = reads
        self._budget = budget
        self._lives: dict[tuple[int, str], Life] = {}
        self._queue: deque[tuple[Life, int]] = deque()
        self._partly_written: dict[str, None] = {}
        self._is_conservative = False

    def from_key(self, path: str, before: int | None, seen_by: int | None = None) -> ForwardSlice:
        index = self._index
        if not index.bundles:
            return self._result(path, before, [], [], "empty-log")
        is_known = bool(index.history(path, index.last).writers(path).all or self._reads.readers(path))
        notes = [] if is_known else [self._unknown_key_note(path)]
        if not is_known and self._reads.paths:
            return self._result(path, before, [], notes, "never-written")
        writers = list(index.live_writers(path, len(index.bundles) if before is None else before, seen_by))
        roots = []
        for commit in writers or [_PRE_RUN]:
            if (root := self._reach(path, commit, depth=0)) is None:
                break
            roots.append(root)
            while self._queue:
                self._expand(*self._queue.popleft())
        roots[0].truncated = self._budget.truncation
        return self._result(path, before, roots, [*notes, *self._notes(roots[0])])

    def _reach(self, path: str, commit: int, depth: int) -> Life | None:
        if (commit, path) in self._lives:
            return self._lives[commit, path]
        if not self._budget.admits_node():
            return None
        history = self._index.history(path, self._index.last)
        writers = history.writers(path)
        end = _first_after(writers.whole if self._index.visibility is None else writers.replacing, commit)
        partial = _first_after(writers.partial, commit - 1)
        if partial is not None and (end is None or partial < end):
            self._partly_written[path] = None
        if commit == _PRE_RUN:
            life = Life(path, "pre-run", depth, end)
        else:
            bundle = self._index.bundles[commit]
            verb = history.deciding_rows(path, commit)[-1]["verb"]
            untracked = strings_in(bundle, "untrackedSources")
            life = Life(path, "write", depth, end, commit, *stage_of(bundle), verb, untracked)
        self._lives[commit, path] = life
        self._queue.append((life, commit))
        return life

    def _expand(self, life: Life, born: int) -> None:
        for reader in self._readers(life, born):
            if not self._budget.admits_work_at(life.depth):
                return
            bundle = self._index.bundles[reader]
            life.reads.append(Commit(reader, *stage_of(bundle)))
            last_rows = {row["path"]: row for row in bundle["trace"]}
            for path, row in last_rows.items():
                read_keys = read_keys_of(row)
                if read_keys is None:
                    self._is_conservative = True
                elif not any(relate(key, life.key) for key in read_keys):
                    continue
                if child := self._reach(path, reader, life.depth + 1):
                    life.fed_edges.append(FedEdge(child, "stage" if read_keys is None else "per-write"))

    def _readers(self, life: Life, born: int) -> Iterator[int]:
        """A step reads before it commits: the writer is no reader of its value, and the overwriter is."""
        readers = self._reads.readers(life.key)
        first = bisect_right(readers, born)
        if (visibility := self._index.visibility) is None:
            end = life.next_write_idx
            yield from readers[first : None if end is None else bisect_right(readers, end)]
            return
        replacing = self._index.history(life.key, self._index.last).writers(life.key).replacing
        for reader in readers[first:]:
            if born == _PRE_RUN or visibility.sees(reader, born):
                between = range(bisect_right(replacing, born), bisect_right(replacing, reader - 1))
                if not any(visibility.sees(reader, replacing[position]) for position in between):
                    yield reader

    def _unknown_key_note(self, path: str) -> Note:
        known = list(dict.fromkeys([*self._index.roots, *self._reads.paths]))
        listed = first_names(map(format_key, known), _MAX_KEYS_LISTED) or "none"
        return Note("unknown-key", f"Nothing writes or reads {format_key(path)}. Known keys: {listed}.")

    def _notes(self, root: Life) -> Iterator[Note]:
        if self._reads.unrecorded:
            yield Note("reads-not-recorded", "No reads were recorded, so what a value fed cannot be seen.")
        elif not self._reads.paths:
            yield Note("reads-not-recorded", "No step read any state.")
        if root.origin == "pre-run":
            yield Note(
                "pre-run-origin", f"No commit had written {format_key(root.key)}: any value predates the log."
            )
        for path in self._partly_written:
            yield Note(
                "nested-rows", f"{format_key(path)} was written in parts; a reader may have used another."
            )
        if self._is_conservative:
            yield Note(
                "conservative-fed-edges",
                "Some links are inferred: a step read one key and wrote another, in an unknown order.",
            )
        if root.truncated:
            yield Note("truncated", describe_cut(root.truncated))

    def _result(
        self,
        path: str,
        before: int | None,
        roots: list[Life],
        notes: list[Note],
        missing: MissingSlice | None = None,
    ) -> ForwardSlice:
        anchor = roots[0].commit_idx if roots else None
        return ForwardSlice(
            nodes=tuple(self._lives[identity] for identity in sorted(self._lives, reverse=True)),
            roots=tuple(roots),
            key=path,
            before=before,
            keys_read_kind=self._reads.kind,
            reads_coverage=self._reads.coverage,
            writer=None if anchor is None else detach_bundle(self._index.bundles[anchor]),
            truncated=self._budget.truncation,
            missing=missing,
            notes=tuple(notes),
        )


def _first_after(commits: list[int], commit: int) -> int | None:
    position = bisect_right(commits, commit)
    return commits[position] if position < len(commits) else None
