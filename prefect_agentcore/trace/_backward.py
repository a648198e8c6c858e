"""Backward slices: from a value to the executions that it came from."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.trace._bundles import detach_bundle, read_keys_of, stage_of, strings_in
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._reads import Reads
from prefect_agentcore.trace._slices import Budget, EdgeBasis, MissingSlice, Slice, Truncation


@dataclass(eq=False)
class Cause:
    """One execution that a value came from."""

    commit_idx: int
    """The execution's first commit."""
    runtime_stage_id: str
    stage_id: str
    stage_name: str
    keys_written: tuple[str, ...]
    linked_by: str
    """The key through which the walk first came here; empty for a root."""
    depth: int
    incomplete_sources: tuple[str, ...]
    """Inputs that the execution used and the log does not follow, such as `args` or `env`."""
    parent_edges: list[ParentEdge] = field(default_factory=list, repr=False)
    truncated: Truncation | None = None
    """Set on the root of a slice that was cut short."""


@dataclass(frozen=True, eq=False)
class ParentEdge:
    """An execution read `key`, which `parent` had written."""

    parent: Cause
    key: str
    basis: EdgeBasis
    """`per-write`: the read is recorded as coming before the write in question. `stage`: it is only known
    that the same execution made both."""
    kind: Literal["data"] = "data"


@dataclass(frozen=True, eq=False, kw_only=True)
class BackwardSlice(Slice[Cause]):
    """The executions that a value came from."""


@dataclass
class _Visit:
    cause: Cause
    queued: set[str] = field(default_factory=set)
    writes_followed: set[tuple[int, str | None]] = field(default_factory=set)
    is_complete: bool = False


class BackwardWalk:
    """One breadth-first walk. It answers one question, and is then spent."""

    def __init__(self, index: LogIndex, reads: Reads, budget: Budget, attribution: EdgeBasis) -> None:
        if attribution not in get_args(EdgeBasis):
            raise InvalidInputError(f"edge_attribution must be 'per-write' or 'stage', not {attribution!r}.")
        self._index = index
        self._reads = reads
        self._budget = budget
        self._attribution = attribution
        self._visits: dict[str, _Visit] = {}
        self._queue: deque[tuple[Cause, list[str], EdgeBasis]] = deque()

    def from_writers(self, path: str, writers: Iterable[int], before: int | None) -> BackwardSlice:
        roots: dict[Cause, int] = {}
        # One root at a time, so that a long list of writers cannot use up the budget before any cause shows.
        for commit in writers:
            if (root := self._reach(commit, path, linked_by="", depth=0)) is None:
                break
            roots.setdefault(root, commit)
            self._drain()
        return self._result(path, before, roots)

    def from_execution(self, commit: int | None) -> BackwardSlice:
        roots = {}
        if commit is not None and (root := self._reach(commit, None, linked_by="", depth=0)):
            roots[root] = commit
            self._drain()
        return self._result("", None, roots)

    def _drain(self) -> None:
        while self._queue:
            cause, paths, basis = self._queue.popleft()
            if not self._budget.admits_work_at(cause.depth):
                continue
            for path in paths:
                parents = (
                    self._reach(writer, path, linked_by=path, depth=cause.depth + 1)
                    for writer in self._index.live_writers(path, cause.commit_idx, seen_by=cause.commit_idx)
                )
                cause.parent_edges += [ParentEdge(p, path, basis) for p in dict.fromkeys(parents) if p]

    def _reach(self, commit: int, path: str | None, *, linked_by: str, depth: int) -> Cause | None:
        """Find or make the node of a commit's execution, and queue the reads behind its write of `path`."""
        bundle = self._index.bundles[commit]
        execution = bundle["runtimeStageId"]
        if execution not in self._visits:
            if not self._budget.admits_node():
                return None
            cause = Cause(
                self._index.first_commits[execution],
                *stage_of(bundle),
                keys_written=tuple(dict.fromkeys(row["path"] for row in bundle["trace"])),
                linked_by=linked_by,
                depth=depth,
                incomplete_sources=strings_in(bundle, "untrackedSources"),
            )
            self._visits[execution] = _Visit(cause)
        visit = self._visits[execution]
        if not visit.is_complete and (commit, path) not in visit.writes_followed:
            visit.writes_followed.add((commit, path))
            recorded = None if path is None else self._reads_before_write(path, commit)
            visit.is_complete = recorded is None
            reads = self._reads.of(execution) if recorded is None else recorded
            if pending := [read for read in dict.fromkeys(reads) if read not in visit.queued]:
                visit.queued.update(pending)
                self._queue.append((visit.cause, pending, "stage" if recorded is None else "per-write"))
        return visit.cause

    def _reads_before_write(self, path: str, commit: int) -> Sequence[str] | None:
        if self._attribution == "stage":
            return None
        united: list[str] = []
        for row in self._index.history(path, commit).deciding_rows(path, commit):
            if (keys := read_keys_of(row)) is None:
                return None
            united += keys
        return united

    def _result(self, path: str, before: int | None, roots: dict[Cause, int]) -> BackwardSlice:
        writer = None
        missing: MissingSlice | None = None
        if roots:
            root, commit = next(iter(roots.items()))
            root.truncated = self._budget.truncation
            writer = detach_bundle(self._index.bundles[commit])
        elif self._index.bundles:
            missing = "never-written"
        else:
            missing = "empty-log"
        return BackwardSlice(
            nodes=tuple(sorted((visit.cause for visit in self._visits.values()), key=lambda c: c.commit_idx)),
            roots=tuple(roots),
            key=path,
            before=before,
            keys_read_kind=self._reads.kind,
            reads_coverage=self._reads.coverage,
            writer=writer,
            truncated=self._budget.truncation,
            missing=missing,
        )
