"""Answers about a commit log as Markdown: tables, and mermaid graphs for slices."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from prefect_agentcore._common import one_line, shorten
from prefect_agentcore.trace import (
    BackwardSlice,
    FoldedState,
    ForwardSlice,
    Life,
    Provenance,
    describe_cut,
    format_key,
    preview,
)
from prefect_agentcore.ui._markdown import code_block, escape, table

_MAX_ROWS = 200
_CELL_CHARS = 160
_VALUE_CHARS = 5_000
_LABEL_CHARS = 60
# Mermaid draws nothing at all past 500 edges or 50,000 characters.
_MAX_EDGES = 300
_MAX_GRAPH_CHARS = 45_000

# Punctuation, an underscore that is not inside a word, and whatever could start a Markdown list.
_MERMAID_SYNTAX = re.compile(r"[^\w ./,-]|(?<![^\W_])_|_(?![^\W_])|^-|\.(?= )")
_WHY_MISSING = {
    "empty-log": "The log has no commits.",
    "never-written": "No commit wrote this key.",
    "not-an-array": "The value is not a list.",
}
_BASES = {"append-verb": "recorded", "prefix-inference": "inferred", "whole-value": "whole list replaced"}


class _Arrow(NamedTuple):
    source: int
    target: int
    label: str
    is_inferred: bool


def state_markdown(folded: FoldedState) -> str:
    items = list(folded.state.items())
    rows = [(format_key(key), preview(value, _CELL_CHARS)) for key, value in items[:_MAX_ROWS]]
    notes = [f"Commit {entry.index} was skipped, because {entry.reason}." for entry in folded.skipped[:10]]
    if len(folded.skipped) > len(notes):
        notes.append(f"{len(folded.skipped) - len(notes):,} more commits were skipped.")
    if folded.redacted:
        notes.append(f"Redacted before recording: {', '.join(map(format_key, folded.redacted_paths))}.")
    return _page(
        f"State after commit {folded.through_commit_idx}", _table(("Key", "Value"), rows, len(items)), notes
    )


def value_markdown(path: str, value: Any, at: int | None) -> str:
    row = (format_key(path), "last" if at is None else at, preview(value, _VALUE_CHARS))
    return _page(f"Value of {format_key(path)}", table(("Key", "After commit", "Value"), [row]))


def provenance_markdown(provenance: Provenance) -> str:
    title = f"Where the elements of {format_key(provenance.key)} came from"
    if provenance.missing:
        return _page(title, _WHY_MISSING[provenance.missing])
    rows = [
        (b.index, preview(b.value, _CELL_CHARS), b.runtime_stage_id, b.commit_idx, b.verb, _BASES[b.basis])
        for b in provenance.births[:_MAX_ROWS]
    ]
    return _page(
        title, _table(("Index", "Value", "Step", "Commit", "Verb", "Basis"), rows, len(provenance.births))
    )


def backward_markdown(causes: BackwardSlice) -> str:
    title = f"What {format_key(causes.key)} came from"
    if causes.missing:
        return _page(title, _WHY_MISSING[causes.missing])
    nodes = sorted(causes.nodes, key=lambda cause: cause.depth)
    numbers = {cause: number for number, cause in enumerate(nodes)}
    arrows = [
        _Arrow(numbers[edge.parent], numbers[cause], format_key(edge.key), edge.basis == "stage")
        for cause in nodes
        for edge in cause.parent_edges
    ]
    rows = [
        (
            cause.runtime_stage_id,
            cause.commit_idx,
            _list(format_key(edge.key) for edge in cause.parent_edges),
            _list(map(format_key, cause.keys_written)),
            _list(cause.incomplete_sources),
        )
        for cause in nodes[:_MAX_ROWS]
    ]
    graph = _graph([cause.runtime_stage_id or cause.stage_name for cause in nodes], arrows)
    listing = _table(("Step", "Commit", "Read", "Wrote", "Untracked input"), rows, len(nodes))
    return _page(title, f"{graph}\n\n{listing}", [describe_cut(causes.truncated)] if causes.truncated else [])


def forward_markdown(fed: ForwardSlice) -> str:
    title, notes = f"What {format_key(fed.key)} fed", [note.detail for note in fed.notes]
    if fed.missing:
        return _page(title, _WHY_MISSING[fed.missing], notes)
    nodes = sorted(fed.nodes, key=lambda life: (life.depth, life.commit_idx or 0))
    numbers = {life: number for number, life in enumerate(nodes)}
    arrows = [
        _Arrow(numbers[life], numbers[edge.child], "", edge.basis == "stage")
        for life in nodes
        for edge in life.fed_edges
    ]
    rows = [
        (format_key(life.key), _writer(life), _list(reader.runtime_stage_id for reader in life.reads))
        for life in nodes[:_MAX_ROWS]
    ]
    graph = _graph([f"{format_key(life.key)}, from {_writer(life)}" for life in nodes], arrows)
    return _page(title, f"{graph}\n\n{_table(('Key', 'Written by', 'Read by'), rows, len(nodes))}", notes)


def _writer(life: Life) -> str:
    return life.runtime_stage_id or life.stage_name or "before the log"


def _graph(labels: list[str], arrows: list[_Arrow]) -> str:
    lines = ["flowchart TD"]
    declared: set[int] = set()

    def node(number: int) -> str:
        label = "" if number in declared else f"[{_quote(labels[number])}]"
        declared.add(number)
        return f"n{number}{label}"

    def statements() -> Iterable[str]:
        for arrow in arrows:
            line = "-.->" if arrow.is_inferred else "-->"
            if arrow.label:
                line += f"|{_quote(arrow.label)}|"
            yield f"{node(arrow.source)} {line} {node(arrow.target)}"
        yield from (node(number) for number in range(len(labels)) if number not in declared)

    captions = ["A dotted arrow is inferred."] if any(arrow.is_inferred for arrow in arrows) else []
    size = 0
    for statement in statements():
        size += len(statement) + 3
        if len(lines) > _MAX_EDGES or size > _MAX_GRAPH_CHARS:
            captions.append("The graph is too large to draw whole; this is the part nearest to the key.")
            break
        lines.append(f"  {statement}")
    return "\n\n".join([code_block("\n".join(lines), "mermaid"), *captions])


def _quote(label: str) -> str:
    """Mermaid reads its own syntax, Markdown and HTML even inside quotes, but not inside entity codes."""
    text = shorten(one_line(label), _LABEL_CHARS) or " "
    return '"' + _MERMAID_SYNTAX.sub(lambda match: f"#{ord(match[0])};", text) + '"'


def _list(names: Iterable[str]) -> str:
    return shorten(", ".join(dict.fromkeys(names)), _CELL_CHARS)


def _table(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    more = f"\n\n{total - len(rows):,} more rows are not shown." if total > len(rows) else ""
    return table(headers, rows) + more


def _page(title: str, body: str, notes: Iterable[str] = ()) -> str:
    return "\n\n".join([f"### {escape(title)}", body, *map(escape, notes)])
