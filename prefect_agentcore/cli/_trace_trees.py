"""The answers of `why` and `impact` as trees of text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from prefect_agentcore._common import first_names, one_line
from prefect_agentcore.cli._trace_json import NestedIn, Sources
from prefect_agentcore.trace import (
    ABSENT,
    Birth,
    Cause,
    Commit,
    Explanation,
    ForwardSlice,
    Life,
    ParentEdge,
    format_key,
    preview,
)

_Node = TypeVar("_Node")
_Branch = tuple[str, _Node | None]
"""A line, and the node whose own branches go under it."""

_PAST = {"set": "set", "append": "appended", "merge": "merged", "delete": "deleted"}
_DID_TO = {"set": "set", "append": "appended to", "merge": "merged into", "delete": "deleted"}
_INFERRED_LINK = " [inferred: the order of the step's reads and writes was not recorded]"
_INFERRED_BIRTH = " [inferred: a write kept the earlier elements and added more]"
_SHOWN_ELSEWHERE = " [shown elsewhere]"
_VALUE_CHARS = 200
_MAX_REPEATS = 3
_MAX_FILES = 8
_MAX_BATCHES = 50


def explanation_text(explanation: Explanation, nested_in: NestedIn, sources: Sources) -> str:
    causes, key = explanation.causes, format_key(explanation.causes.key)
    lines = [
        f"{key} has no value"
        if explanation.value is ABSENT
        else f"{key} = {preview(explanation.value, _VALUE_CHARS)}"
    ]
    if not causes.roots:
        lines.append(
            "No step wrote it." if explanation.value is ABSENT else "It comes from the initial state."
        )
    tree = _CauseTree(nested_in, sources)
    for root in causes.roots:
        line = f"{_PAST[explanation.verbs[root.runtime_stage_id]]} by {_who(root, nested_in)}"
        if (birth := explanation.birth) and birth.runtime_stage_id == root.runtime_stage_id:
            line += _INFERRED_BIRTH if birth.basis == "prefix-inference" else ""
        lines += _draw(tree.branch_to(root, line, depth=root.depth), tree.branches_of)
    return _join(lines, _element_lines(explanation.births, nested_in), explanation.notes)


def impact_text(fed: ForwardSlice, nested_in: NestedIn) -> str:
    tree = _LifeTree(nested_in, is_cut=bool(fed.truncated and fed.truncated.by_nodes))
    lines: list[str] = []
    for root in fed.roots:
        made = f"{_PAST[root.verb]} by {_who(root, nested_in)}" if root.verb else "from before the log"
        replaced = "" if root.next_write_idx is None else f", until commit {root.next_write_idx}"
        lines += _draw(
            tree.branch_to(root, f"{format_key(root.key)}, {made}{replaced}", root.depth), tree.branches_of
        )
        if not root.reads and not (fed.truncated and fed.truncated.by_depth):
            lines.append("└─ no step is known to have read it")
    return _join(lines, [note.detail for note in fed.notes])


class _CauseTree:
    def __init__(self, nested_in: NestedIn, sources: Sources) -> None:
        self._sources = sources
        self._nested_in = nested_in
        self._drawn: set[Cause] = set()

    def branch_to(self, cause: Cause, line: str, depth: int) -> _Branch[Cause]:
        """A node's own branches are drawn once, at the depth where the walk found it."""
        if cause.depth != depth or cause in self._drawn:
            has_more = cause.parent_edges or self._sources(cause.commit_idx).files
            return line + (_SHOWN_ELSEWHERE if has_more else ""), None
        self._drawn.add(cause)
        if run_id := self._sources(cause.commit_idx).reused_from:
            line += f" [reused from run {run_id}]"
        return line + _untracked(cause), cause

    def branches_of(self, cause: Cause) -> Iterator[_Branch[Cause]]:
        if files := self._sources(cause.commit_idx).files:
            noun = "file" if len(files) == 1 else "files"
            yield one_line(f"read the {noun} {first_names(files, _MAX_FILES)}"), None
        for path, edges in groupby(cause.parent_edges, key=lambda edge: edge.key):
            repeats = 0
            for edge in edges:
                line, parent = self.branch_to(edge.parent, self._line(edge), cause.depth + 1)
                repeats += parent is None
                if parent or repeats <= _MAX_REPEATS:
                    yield line, parent
            if repeats > _MAX_REPEATS:
                yield (
                    f"read {format_key(path)}, from {repeats - _MAX_REPEATS:,} more (--json lists them)",
                    None,
                )

    def _line(self, edge: ParentEdge) -> str:
        inferred = _INFERRED_LINK if edge.basis == "stage" else ""
        return f"read {format_key(edge.key)}, from {_who(edge.parent, self._nested_in)}{inferred}"


class _LifeTree:
    def __init__(self, nested_in: NestedIn, *, is_cut: bool) -> None:
        self._nested_in = nested_in
        self._is_cut = is_cut
        self._drawn: set[Life] = set()

    def branch_to(self, life: Life, line: str, depth: int) -> _Branch[Life]:
        if life.depth != depth or life in self._drawn:
            return line + (_SHOWN_ELSEWHERE if life.reads else ""), None
        self._drawn.add(life)
        return line + _untracked(life), life

    def branches_of(self, life: Life) -> Iterator[_Branch[Life]]:
        edges = defaultdict(list)
        for edge in life.fed_edges:
            edges[edge.child.commit_idx].append(edge)
        repeats: list[str] = []
        for reader in life.reads:
            read = f"read by {_who(reader, self._nested_in)}"
            if not edges[reader.commit_idx] and self._is_cut:
                repeats.append(read)  # What it wrote may just not have fitted.
            elif not edges[reader.commit_idx]:
                yield f"{read}, which wrote nothing from it", None
            for edge in edges[reader.commit_idx]:
                wrote = f"{_DID_TO[edge.child.verb or 'set']} {format_key(edge.child.key)}"
                inferred = _INFERRED_LINK if edge.basis == "stage" else ""
                line, child = self.branch_to(edge.child, f"{read}, which {wrote}{inferred}", life.depth + 1)
                if child:
                    yield line, child
                else:
                    repeats.append(line)
        yield from ((line, None) for line in repeats[:_MAX_REPEATS])
        if len(repeats) > _MAX_REPEATS:
            yield f"and {len(repeats) - _MAX_REPEATS:,} more (--json lists them)", None


def _draw(top: _Branch[_Node], branches_of: Callable[[_Node], Iterable[_Branch[_Node]]]) -> Iterator[str]:
    undrawn = [("", "", *top)]
    while undrawn:
        lead, indent, line, node = undrawn.pop()
        yield lead + line
        branches = [] if node is None else list(branches_of(node))
        for from_last, branch in enumerate(reversed(branches)):
            fork, stem = ("├─ ", "│  ") if from_last else ("└─ ", "   ")
            undrawn.append((indent + fork, indent + stem, *branch))


def _element_lines(births: tuple[Birth, ...], nested_in: NestedIn) -> list[str]:
    batches = [list(batch) for _, batch in groupby(births, key=lambda birth: (birth.commit_idx, birth.basis))]
    lines = []
    for first, last in ((batch[0], batch[-1]) for batch in batches[:_MAX_BATCHES]):
        span = f"[{first.index}]" if first is last else f"[{first.index}] to [{last.index}]"
        made = (
            f"{_PAST[first.verb]} by {_who(first, nested_in)}"
            if first.commit_idx >= 0
            else "in the initial state"
        )
        lines.append(f"{span} {made}{_INFERRED_BIRTH if first.basis == 'prefix-inference' else ''}")
    if len(batches) > _MAX_BATCHES:
        lines.append(
            f"and {len(births) - batches[_MAX_BATCHES][0].index:,} more elements (--json lists them)"
        )
    return lines


def _who(node: Commit | Cause | Life, nested_in: NestedIn) -> str:
    around = nested_in(node.commit_idx) if node.commit_idx is not None else ()
    inside = f", in {around[-1]}" if around else ""
    return one_line(f"{node.runtime_stage_id or node.stage_name} (commit {node.commit_idx}{inside})")


def _untracked(node: Cause | Life) -> str:
    sources = one_line(", ".join(node.incomplete_sources))
    return f" [also used untracked input: {sources}]" if sources else ""


def _join(*paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, paragraphs)))
