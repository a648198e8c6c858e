"""The verb law: what one row of a commit makes of a value. Every reader and writer goes through it."""

from collections.abc import Callable
from typing import Any, Final, Literal

from prefect_agentcore._common import InvalidLogError, UnknownVerbError
from prefect_agentcore.trace._values import ABSENT, MAX_DEPTH

Verb = Literal["set", "merge", "append", "delete"]

VERBS: Final = ("set", "merge", "append", "delete")
TOTAL_VERBS: Final = ("set", "delete")
"""The verbs whose result owes nothing to the value before."""

_ONLY_TEXT = frozenset({str})


def _shallow_copy(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def next_value(verb: str, current: Any, payload: Any, editable: Callable[[Any], Any] = _shallow_copy) -> Any:
    """The value after a row, given the value before it and the row's payload. `ABSENT` is no value.

    Neither argument is changed, and the result may share structure with both.

    Args:
        verb: One of `VERBS`.
        current: The value before the row.
        payload: The value to set, the tail to append or the delta to merge.
        editable: Gives a version of a container that may be changed. A fold passes one that spares
            the copy when the container is its own, so that a row costs only what it writes.
    """
    if verb == "set":
        return payload
    if verb == "append":
        if not (isinstance(current, list) and isinstance(payload, list)):
            return payload
        items = editable(current)
        items.extend(payload)
        return items
    if verb == "merge":
        return _merge(current, payload, editable)
    if verb == "delete":
        return ABSENT
    raise unknown_verb(verb)


def unknown_verb(verb: object, path: str = "", row: int = 0, commit: int | None = None) -> UnknownVerbError:
    place = f"Row {row}" if commit is None else f"Commit {commit}, row {row}"
    found = f"{place} (path {path!r}) has the unknown verb" if path or commit is not None else "Unknown verb"
    return UnknownVerbError(
        f"{found} {verb!r:.80}. The verbs are set, merge, append and delete: "
        "the log is corrupt, or comes from a newer writer.",
        verb=verb,
        path=path,
        row=row,
        commit=commit,
    )


def _merge(current: Any, delta: Any, editable: Callable[[Any], Any]) -> Any:
    holder = {"": current}
    unmerged: list[tuple[dict[str, Any], dict[str, Any], int]] = [(holder, {"": delta}, 0)]
    while unmerged:
        target, changes, depth = unmerged.pop()
        if depth > MAX_DEPTH:
            raise InvalidLogError(f"A merge delta is nested deeper than the limit of {MAX_DEPTH}.")
        for name, change in changes.items():
            if isinstance(change, dict):
                old = target.get(name)
                if not isinstance(old, dict):
                    old = {str(i): item for i, item in enumerate(old)} if isinstance(old, list) else {}
                target[name] = entries = editable(old)
                unmerged.append((entries, change, depth + 1))
            elif isinstance(change, list) and change and isinstance(old := target.get(name), list):
                target[name] = items = editable(old)
                items[:] = _union(old, change)
            else:
                target[name] = change
    return holder[""]


def _union(current: list[Any], delta: list[Any]) -> list[Any]:
    """First occurrences. Scalars are alike by JSON type and value, containers only by identity."""
    both = [*current, *delta]
    if _ONLY_TEXT.issuperset(map(type, both)):
        return list(dict.fromkeys(both))
    # JSON cannot hold one container twice, so only a replayed delta repeats one: those are all that go.
    present = set(map(id, current))
    seen = set()
    union = []
    for position, item in enumerate(both):
        if isinstance(item, (dict, list)):
            if position < len(current) or id(item) not in present:
                union.append(item)
        elif (scalar := (isinstance(item, bool), item)) not in seen:
            seen.add(scalar)
            union.append(item)
    return union
