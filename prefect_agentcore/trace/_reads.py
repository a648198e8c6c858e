"""What each execution read. A log does not hold that, so it comes beside the log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from prefect_agentcore._common import InvalidInputError, InvalidLogError
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._paths import CommitsByPath, Key, path_of

ReadsSource = Mapping[str, Any] | Callable[[str], Iterable[Key] | None]
ReadsKind = Literal["map", "custom-fn", "execution-tree"]

_TREE_FIELDS = {"id": str, "runtimeStageId": str, "name": str, "next": Mapping, "stageReads": Mapping}
_ONLY_TEXT = frozenset({str})


@dataclass(frozen=True, slots=True)
class ReadsCoverage:
    """How many steps of an execution tree recorded any reads."""

    steps: int
    steps_with_reads: int


@dataclass(frozen=True)
class ExecutionTree:
    """Marks a mapping as a footprintjs execution tree, whatever fields it has."""

    root: Mapping[str, Any]


class Reads:
    """The keys that each execution of a log read, and the executions that read each key."""

    def __init__(self, source: ReadsSource | ExecutionTree | None, index: LogIndex) -> None:
        self._index = index
        self.kind: ReadsKind = "map"
        self.coverage: ReadsCoverage | None = None
        self._function: Callable[[str], Iterable[Key] | None] | None = None
        self._keys: Mapping[str, Any] = {}
        self._readers: dict[str, list[int]] = {}
        if isinstance(source, Mapping) and any(isinstance(source.get(f), t) for f, t in _TREE_FIELDS.items()):
            source = ExecutionTree(source)
        if isinstance(source, ExecutionTree):
            self.kind = "execution-tree"
            self._keys, self.coverage = _walk(source.root)
        elif isinstance(source, Mapping):
            self._keys = source
        elif source is not None:
            self.kind, self._function = "custom-fn", source

    def of(self, execution: str) -> Sequence[str]:
        keys = self._keys.get(execution) if self._function is None else _call(self._function, execution)
        if keys is None:
            return ()
        if isinstance(keys, list) and _ONLY_TEXT.issuperset(map(type, keys)):
            return keys
        try:
            if isinstance(keys, Iterable) and not isinstance(keys, str):
                return [path_of(key) for key in keys]
        except InvalidInputError:
            pass
        raise InvalidLogError(f"The reads of {execution!r} must be a list of keys, and are {keys!r:.80}.")

    @property
    def paths(self) -> list[str]:
        """Every path that a logged execution read."""
        return self._by_path.paths

    @property
    def unrecorded(self) -> bool:
        """Whether nothing is known of reads, as opposed to every execution saying that it made none."""
        return not self.paths and not (self._keys and self._keys.keys() >= self._index.first_commits.keys())

    def readers(self, path: str) -> list[int]:
        """The first commits of the executions that read the path or a related one, in log order."""
        if path not in self._readers:
            self._readers[path] = sorted(set().union(*self._by_path.related(path)))
        return self._readers[path]

    @cached_property
    def _by_path(self) -> CommitsByPath:
        commits = defaultdict(list)
        for execution, commit in self._index.first_commits.items():
            for path in self.of(execution):
                commits[path].append(commit)
        return CommitsByPath(commits)


def _call(function: Callable[[str], Iterable[Key] | None], execution: str) -> Iterable[Key] | None:
    """A function that raises knows of no reads."""
    try:
        keys = function(execution)
        return keys if keys is None or isinstance(keys, str) else list(keys)
    except Exception:
        return None


def _walk(tree: Mapping[str, Any]) -> tuple[dict[str, list[str]], ReadsCoverage]:
    keys: dict[str, list[str]] = {}
    steps = with_reads = 0
    visited = set()
    unvisited: list[Any] = [tree]
    while unvisited:
        node = unvisited.pop()
        if not isinstance(node, Mapping) or id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(execution := node.get("runtimeStageId"), str):
            steps += 1
            if isinstance(read := node.get("stageReads"), Mapping) and read:
                with_reads += 1
                keys[execution] = list(dict.fromkeys([*keys.get(execution, ()), *read]))
        unvisited.append(node.get("next"))
        if isinstance(children := node.get("children"), list):
            unvisited.extend(reversed(children))
    return keys, ReadsCoverage(steps, with_reads)
