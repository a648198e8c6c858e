"""A commit log, and the questions that it answers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Final

from prefect_agentcore._common import InvalidInputError, InvalidLogError, read_text
from prefect_agentcore.trace._backward import BackwardSlice, BackwardWalk
from prefect_agentcore.trace._bundles import defect_of
from prefect_agentcore.trace._contents import LogContents, whole_number
from prefect_agentcore.trace._forward import ForwardSlice, ForwardWalk
from prefect_agentcore.trace._json_text import parse_documents
from prefect_agentcore.trace._paths import Key, path_of
from prefect_agentcore.trace._provenance import Birth, ListOrigins, Provenance
from prefect_agentcore.trace._reads import ExecutionTree, ReadsSource
from prefect_agentcore.trace._slices import DEFAULT_MAX_DEPTH, DEFAULT_MAX_NODES, Budget, EdgeBasis
from prefect_agentcore.trace._snapshots import build_snapshot, check_contents, split_document
from prefect_agentcore.trace._state import FoldedState, fold_state
from prefect_agentcore.trace._values import detach

MAX_LOG_BYTES: Final = 256 * 2**20


class CommitLog:
    """A run's writes, in order. It replays them, and says where a value came from and what it fed.

    A key is a top-level name, in which dots are ordinary characters, or a list of segments such as
    `["findings", 5]`. Every answer is a copy. The log is indexed at the first question and is not
    copied, so leave the bundles unchanged once they are given.

    Args:
        bundles: One JSON object for each commit.
        initial_state: The state before the first commit. Only `state_at` counts it.
        reads: The keys that each execution read, in order: a mapping from `runtimeStageId`, a function
            of it, or a footprintjs execution tree.
    """

    def __init__(
        self,
        bundles: Iterable[Any],
        initial_state: Mapping[str, Any] | None = None,
        reads: ReadsSource | ExecutionTree | None = None,
    ) -> None:
        if isinstance(bundles, (str, bytes, Mapping)) or not isinstance(bundles, Iterable):
            raise InvalidLogError(
                f"A log is a list of bundles, not {type(bundles).__name__}. "
                "Use CommitLog.load() for a file, or CommitLog.from_snapshot() for a snapshot."
            )
        if not isinstance(initial_state, Mapping | None):
            raise InvalidLogError(f"The initial state must be a mapping, not {type(initial_state).__name__}.")
        if not (isinstance(reads, Mapping | ExecutionTree | None) or callable(reads)):
            raise InvalidLogError(f"Reads must be a mapping or a function, not {type(reads).__name__}.")
        start = None if initial_state is None else dict(initial_state)
        self._contents = LogContents(list(bundles), start, reads)

    @classmethod
    def load(cls, path: str | Path, *, subflow: str | None = None) -> CommitLog:
        """Read a footprintjs snapshot, a JSON list of bundles, or JSON Lines.

        Args:
            path: The file.
            subflow: The id of a subflow in the snapshot, to read its log instead of the main one.
        """
        return parse_log(read_text(path, max_bytes=MAX_LOG_BYTES), str(path), subflow=subflow)

    @classmethod
    def from_snapshot(cls, snapshot: Mapping[str, Any], *, subflow: str | None = None) -> CommitLog:
        """The log in a parsed footprintjs snapshot, or that of one of its subflows."""
        return cls(*split_document(snapshot, subflow))

    def to_snapshot(self) -> dict[str, Any]:
        """The log, its reads and its final state, in the shape of a footprintjs snapshot."""
        log = self._contents
        return build_snapshot(log.index, log.reads, log.initial_state, self.state_at().state)

    def save(self, path: str | Path) -> None:
        """Write the snapshot to a file that `load` reads."""
        text = json.dumps(self.to_snapshot(), separators=(",", ":"))
        try:
            Path(path).write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None

    def __len__(self) -> int:
        return len(self._contents.entries)

    def __repr__(self) -> str:
        return f"<CommitLog of {len(self):,} commits>"

    def __reduce__(self) -> tuple[Any, ...]:
        log = self._contents
        # Without the index, which is cheaper to rebuild than to send.
        return type(self), (log.entries, log.initial_state, log.reads_source)

    def state_at(self, index: int | None = None) -> FoldedState:
        """The state after commit `index`, by default the last. At -1 it is the initial state."""
        log = self._contents
        basis: Final = "log-only" if log.initial_state is None else "initial+log"
        return fold_state(log.index_over_initial_state, log.through(index), basis)

    def seen_from(self, index: int) -> CommitLog:
        """The log as commit `index` knew it: that commit and its ancestors, at their own positions.

        Commits of parallel steps are emptied. `log.seen_from(i).state_at()` is the state that a step left.
        """
        log = self._contents
        last, visibility = log.through(index), log.index.visibility
        entries = log.entries[: last + 1]
        if visibility is not None:
            for commit, entry in enumerate(entries[:last]):
                if not visibility.sees(last, commit) and not defect_of(entry):
                    entries[commit] = {
                        **entry,
                        "trace": [],
                        "overwrite": {},
                        "updates": {},
                        "redactedPaths": [],
                    }
        return CommitLog(entries, log.initial_state, log.reads_source)

    def value_at(self, key: Key, at: int | None = None) -> Any:
        """The value that the commits up to `at` give a key, or `ABSENT`."""
        log = self._contents
        path, through = path_of(key), log.through(at)
        return detach(log.index.history(path, through).value_at(path, through))

    def provenance(self, key: Key, at: int | None = None) -> Provenance:
        """Which commit each element of a list came from, as of commit `at`."""
        log = self._contents
        return ListOrigins(log.index, path_of(key), log.through(at)).provenance()

    def element_provenance(self, key: Key, index: int, at: int | None = None) -> Birth | None:
        """The birth of one element. `None` when there is no such element; `provenance` says why."""
        log = self._contents
        return ListOrigins(log.index, path_of(key), log.through(at)).birth(whole_number(index))

    def slice_forward(
        self,
        key: Key,
        before: int | None = None,
        max_depth: int = DEFAULT_MAX_DEPTH,
        max_nodes: int = DEFAULT_MAX_NODES,
    ) -> ForwardSlice:
        """Who read a key's value, and what it fed.

        Args:
            key: The key to follow.
            before: Follow the value that the key had before this commit. The walk goes on past it.
            max_depth: How many links to follow from the value.
            max_nodes: How many values to list.
        """
        log = self._contents
        walk = ForwardWalk(log.index, log.reads, Budget(max_depth, max_nodes))
        return walk.from_key(path_of(key), None if before is None else whole_number(before))

    def slice_backward(
        self,
        key: Key,
        before: int | None = None,
        max_depth: int = DEFAULT_MAX_DEPTH,
        max_nodes: int = DEFAULT_MAX_NODES,
        edge_attribution: EdgeBasis = "per-write",
    ) -> BackwardSlice:
        """Which execution wrote a key's value, and from what.

        Args:
            key: The key to explain.
            before: Explain the value that the key had before this commit.
            max_depth: How many links to follow from the writer.
            max_nodes: How many executions to list.
            edge_attribution: `per-write` follows only what was read before each write, where the log
                records that. `stage` follows all that an execution read.
        """
        log = self._contents
        walk = BackwardWalk(log.index, log.reads, Budget(max_depth, max_nodes), edge_attribution)
        path, bound = path_of(key), len(self) if before is None else whole_number(before)
        return walk.from_writers(path, log.index.live_writers(path, bound), before)

    def causal_chain(
        self,
        runtime_stage_id: str,
        max_depth: int = DEFAULT_MAX_DEPTH,
        max_nodes: int = DEFAULT_MAX_NODES,
        edge_attribution: EdgeBasis = "stage",
    ) -> BackwardSlice:
        """A backward slice from an execution instead of a key. One that is not in the log is `missing`."""
        log = self._contents
        walk = BackwardWalk(log.index, log.reads, Budget(max_depth, max_nodes), edge_attribution)
        return walk.from_execution(log.index.first_commits.get(runtime_stage_id))


def parse_log(text: str, source: str, *, subflow: str | None = None) -> CommitLog:
    """The log in a file's text. Every error names `source`."""
    if not text.strip():
        raise InvalidLogError(f"{source} is empty.")
    documents = parse_documents(text, source)
    return checked_log(documents[0] if len(documents) == 1 else documents, source, subflow=subflow)


def checked_log(document: Any, source: str, *, subflow: str | None = None) -> CommitLog:
    """The log in a parsed document that nobody has vetted. Every error names `source`."""
    try:
        parts = split_document(document, subflow)
        check_contents(parts)
        log = CommitLog(*parts)
        # Indexing finds malformed rows and parents, while the file can still be named.
        _ = contents_of(log).index.visibility
    except InvalidLogError as error:
        raise InvalidLogError(f"{source}: {error}") from None
    return log


def names_a_file(name: str) -> bool:
    """Whether a name that could also be a run's is meant as a log file's."""
    is_there = os.path.exists(name) and not os.path.isdir(name)
    return is_there or name.endswith((".json", ".jsonl", ".ndjson")) or name.startswith(("/", "./", "../"))


def contents_of(log: CommitLog) -> LogContents:
    return log._contents  # noqa: SLF001  (A public attribute would be a promise.)
