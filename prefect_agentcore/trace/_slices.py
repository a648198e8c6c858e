"""What forward and backward slices have in common."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.trace._bundles import Bundle
from prefect_agentcore.trace._reads import ReadsCoverage, ReadsKind

Node = TypeVar("Node")
EdgeBasis = Literal["per-write", "stage"]
MissingSlice = Literal["empty-log", "never-written"]

DEFAULT_MAX_DEPTH = 20
DEFAULT_MAX_NODES = 100


@dataclass(frozen=True, slots=True)
class Truncation:
    """Which budgets cut a slice short."""

    by_depth: bool
    by_nodes: bool


def describe_cut(cut: Truncation) -> str:
    limits = [name for name, was_hit in (("depth", cut.by_depth), ("nodes", cut.by_nodes)) if was_hit]
    return f"There is more: the walk was truncated at its limit on {' and '.join(limits)}."


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Generic[Node]):
    """A graph that starts at a value, or the reason why there is none."""

    nodes: tuple[Node, ...] = ()
    """Every node, each after all those that its edges lead to."""
    roots: tuple[Node, ...] = ()
    """A node for each write that makes up the value, latest first. Only a log with `parents` has several."""
    key: str
    before: int | None
    keys_read_kind: ReadsKind
    reads_coverage: ReadsCoverage | None
    writer: Bundle | None = None
    """The bundle of the key's last writer."""
    truncated: Truncation | None = None
    missing: MissingSlice | None = None

    @property
    def root(self) -> Node | None:
        """The node of the key's last writer."""
        return self.roots[0] if self.roots else None


class Budget:
    """How far a walk may go, and whether it wanted to go further."""

    def __init__(self, max_depth: int, max_nodes: int) -> None:
        for name, value, least in (("max_depth", max_depth, 0), ("max_nodes", max_nodes, 1)):
            if type(value) is not int or value < least:
                raise InvalidInputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        self._max_depth = max_depth
        self._max_nodes = max_nodes
        self._nodes = 0
        self._by_depth = self._by_nodes = False

    def admits_node(self) -> bool:
        self._nodes += 1
        self._by_nodes = self._nodes > self._max_nodes
        return not self._by_nodes

    def admits_work_at(self, depth: int) -> bool:
        self._by_depth |= depth >= self._max_depth
        return depth < self._max_depth

    @property
    def truncation(self) -> Truncation | None:
        return Truncation(self._by_depth, self._by_nodes) if self._by_depth or self._by_nodes else None
