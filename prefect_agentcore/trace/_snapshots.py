"""The footprintjs snapshot: a log, its initial state and its reads in one JSON document."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from prefect_agentcore._common import InvalidLogError
from prefect_agentcore.trace._bundles import defect_of, detach_bundle, stage_of
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._reads import ExecutionTree, Reads, ReadsSource
from prefect_agentcore.trace._values import MAX_DEPTH, detach

_VERSION_FIELD: Final = "agentcoreVersion"
_VERSION: Final = 1


class LogParts(NamedTuple):
    entries: list[Any]
    initial_state: dict[str, Any] | None = None
    reads: ReadsSource | ExecutionTree | None = None


def split_document(document: Any, subflow: str | None) -> LogParts:
    """Take apart a snapshot, a bare list of bundles, or a lone bundle."""
    if subflow is not None:
        return _split_snapshot(_subflow_context(document, subflow), "history", "stageContexts")
    if isinstance(document, list):
        return LogParts(document)
    if isinstance(document, Mapping) and "commitLog" in document:
        if (version := document.get(_VERSION_FIELD, _VERSION)) != _VERSION:
            raise InvalidLogError(
                f"The snapshot has format {version!r:.20}. Upgrade prefect-agentcore to read it."
            )
        return _split_snapshot(document, "commitLog", "executionTree")
    if defect_of(document) is None:
        return LogParts([document])
    raise InvalidLogError(
        "This is not a commit log. Give a snapshot with a 'commitLog', a list of bundles, "
        "or one bundle on each line."
    )


def _split_snapshot(snapshot: Mapping[str, Any], log_field: str, tree_field: str) -> LogParts:
    if not isinstance(snapshot.get(log_field), list):
        raise InvalidLogError(f"The snapshot's {log_field!r} must be a list.")
    for field in ("initialState", tree_field, "reads"):
        if not isinstance(snapshot.get(field), dict | None):
            raise InvalidLogError(f"The snapshot's {field!r} must be an object.")
    tree = snapshot.get(tree_field)
    reads = snapshot.get("reads") if tree is None else ExecutionTree(tree)
    return LogParts(snapshot[log_field], snapshot.get("initialState"), reads)


def _subflow_context(document: Any, subflow: str) -> Mapping[str, Any]:
    results = document.get("subflowResults") if isinstance(document, Mapping) else None
    results = results if isinstance(results, Mapping) else {}
    result = results.get(subflow)
    if isinstance(result, Mapping) and isinstance(context := result.get("treeContext"), Mapping):
        return context
    known = ", ".join(map(repr, list(results)[:10])) or "none"
    raise InvalidLogError(f"The snapshot has no log for a subflow {subflow!r}. Its subflows: {known}.")


def check_contents(parts: LogParts) -> None:
    """Refuse now, and with the place, what a later question would stumble on."""
    entries = parts.entries
    if entries and all(map(defect_of, entries)):
        raise InvalidLogError(f"No entry is a bundle. Entry 0 is not, because {defect_of(entries[0])}.")
    too_deep = f"is nested deeper than the limit of {MAX_DEPTH}."
    if _is_deeper(parts.initial_state, MAX_DEPTH):
        raise InvalidLogError(f"The initial state {too_deep}")
    if _is_deeper(entries, MAX_DEPTH + 2):
        commit = next(commit for commit, entry in enumerate(entries) if _is_deeper(entry, MAX_DEPTH + 1))
        raise InvalidLogError(f"Commit {commit} {too_deep}")


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(limit):
        level = [
            child
            for container in level
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def build_snapshot(
    index: LogIndex, reads: Reads, initial_state: dict[str, Any] | None, final_state: dict[str, Any]
) -> dict[str, Any]:
    steps = []
    for execution, commit in index.first_commits.items():
        _, stage_id, name = stage_of(index.bundles[commit])
        stage_reads = dict.fromkeys(reads.of(execution))
        steps.append({"id": stage_id, "runtimeStageId": execution, "name": name, "stageReads": stage_reads})
    return {
        _VERSION_FIELD: _VERSION,
        **({} if initial_state is None else {"initialState": detach(initial_state)}),
        "commitLog": [detach_bundle(b) if isinstance(b, dict) else detach(b) for b in index.bundles],
        # Side by side, since a chain through `next` would be too deep for most JSON libraries.
        "executionTree": {"id": "run", "name": "run", "children": steps},
        "sharedState": final_state,
    }
