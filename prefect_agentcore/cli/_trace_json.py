"""The answers of `state`, `why` and `impact` as JSON. An edge's ends are positions in `nodes`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from prefect_agentcore.cli._commit_sources import CommitSources
from prefect_agentcore.trace import (
    ABSENT,
    Birth,
    Cause,
    Commit,
    Explanation,
    FoldedState,
    ForwardSlice,
    Life,
    format_key,
)

NestedIn = Callable[[int], Sequence[str]]
Sources = Callable[[int], CommitSources]


def state_json(folded: FoldedState) -> dict[str, Any]:
    return {
        "state": folded.state,
        "commit": folded.through_commit_idx,
        "basis": folded.basis,
        "redacted": [format_key(path) for path in folded.redacted_paths],
        "skipped": [asdict(entry) for entry in folded.skipped],
    }


def explanation_json(explanation: Explanation, nested_in: NestedIn, sources: Sources) -> dict[str, Any]:
    causes = explanation.causes
    positions = {cause: position for position, cause in enumerate(causes.nodes)}
    return {
        "key": format_key(causes.key),
        **({} if explanation.value is ABSENT else {"value": explanation.value}),
        "writers": [
            {
                **_step(root, nested_in),
                "verb": explanation.verbs[root.runtime_stage_id],
                "node": positions[root],
            }
            for root in causes.roots
        ],
        "birth": explanation.birth and _birth(explanation.birth, nested_in),
        "elements": [_birth(birth, nested_in) for birth in explanation.births],
        "nodes": [
            {
                **_step(cause, nested_in),
                **vars(sources(cause.commit_idx)),
                "depth": cause.depth,
                "untracked": cause.incomplete_sources,
            }
            for cause in causes.nodes
        ],
        "edges": [
            {"from": positions[edge.parent], "to": position, "key": format_key(edge.key), "basis": edge.basis}
            for cause, position in positions.items()
            for edge in cause.parent_edges
        ],
        "truncated": causes.truncated and asdict(causes.truncated),
        "notes": explanation.notes,
    }


def impact_json(fed: ForwardSlice, nested_in: NestedIn) -> dict[str, Any]:
    positions = {life: position for position, life in enumerate(reversed(fed.nodes))}
    return {
        "key": format_key(fed.key),
        "writers": [
            {**_step(root, nested_in), "verb": root.verb, "node": positions[root]} for root in fed.roots
        ],
        "nodes": [
            {
                **_step(life, nested_in),
                "key": format_key(life.key),
                "verb": life.verb,
                "depth": life.depth,
                "replaced_at": life.next_write_idx,
                "read_by": [_step(reader, nested_in) for reader in life.reads],
                "untracked": life.incomplete_sources,
            }
            for life in positions
        ],
        "edges": [
            {"from": position, "to": positions[edge.child], "key": format_key(life.key), "basis": edge.basis}
            for life, position in positions.items()
            for edge in life.fed_edges
        ],
        "truncated": fed.truncated and asdict(fed.truncated),
        "notes": [note.detail for note in fed.notes],
    }


def _birth(birth: Birth, nested_in: NestedIn) -> dict[str, Any]:
    return {"index": birth.index, **_step(birth, nested_in), "verb": birth.verb, "basis": birth.basis}


def _step(node: Commit | Cause | Life, nested_in: NestedIn) -> dict[str, Any]:
    commit = node.commit_idx
    return {
        "step": node.runtime_stage_id,
        "commit": commit,
        "nested_in": [] if commit is None else list(nested_in(commit)),
    }
