"""Applying rows to a state. Containers are copied on their first write, and then edited in place."""

from collections.abc import Mapping
from typing import Any, Final, Literal, get_args

from prefect_agentcore._common import InvalidInputError, InvalidLogError
from prefect_agentcore.trace._bundles import Bundle, Row, checked_path, defect_of, place_of
from prefect_agentcore.trace._paths import list_index, read
from prefect_agentcore.trace._values import ABSENT, SEPARATOR, detach
from prefect_agentcore.trace._verbs import VERBS, next_value, unknown_verb

Discipline = Literal["private", "path_copy", "by_reference"]

MAX_PADDING: Final = 1_000_000
"""How many nulls the rows of one log may add, in all, by writing past the ends of lists."""


class PaddingBudget:
    """Counts the nulls that a log's rows add. A row is charged once, however often it is replayed."""

    def __init__(self) -> None:
        self._charged: set[tuple[int | None, int]] = set()
        self._left = MAX_PADDING

    def charge(self, nulls: int, row: Row, bundle: Bundle, commit: int | None) -> None:
        site = (commit, id(row))
        if nulls > (MAX_PADDING if site in self._charged else self._left):
            raise InvalidLogError(
                f"{place_of(row, bundle, commit)} (path {row['path']!r:.80}) writes too far past the end of "
                f"a list. The limit is {MAX_PADDING:,} skipped positions in one log."
            )
        if site not in self._charged:
            self._charged.add(site)
            self._left -= nulls


class Fold:
    """A state under construction. It never edits what it started from, nor anything in the log."""

    def __init__(self, state: Mapping[str, Any], padding: PaddingBudget, *, detach_payloads: bool = False):
        self.state = dict(state)
        self._padding = padding
        self._detach_payloads = detach_payloads
        # Holding the containers, and not just their ids, keeps the ids from being reused.
        self._owned: dict[int, Any] = {}
        self._deltas: dict[str, Any] = {}
        self._deltas_commit: int | None = None

    def apply(self, row: Row, bundle: Bundle, commit: int | None) -> None:
        """Apply a row whose path and verb have been checked."""
        verb = row["verb"]
        root, *below = segments = row["path"].split(SEPARATOR)
        if verb == "merge":
            payload = read(self._delta(root, bundle, commit), below)
        else:
            payload = read(bundle.get("overwrite"), segments)
            if self._detach_payloads:
                payload = detach(payload)
        value = next_value(verb, read(self.state, segments), payload, self._editable)
        if not below and value is not ABSENT:
            self.state[root] = value
        elif verb != "delete" or read(self.state, segments) is not ABSENT:
            self._place(value, segments, row, bundle, commit)

    def freeze(self, value: Any) -> int:
        """Keep later rows from editing a part of the state. Returns how many slots they may have to copy."""
        slots = 0
        unvisited = [value]
        while unvisited:
            if (container := self._owned.pop(id(unvisited.pop()), None)) is not None:
                slots += len(container)
                if self._owned:
                    unvisited.extend(container.values() if isinstance(container, dict) else container)
        return slots

    def _editable(self, container: Any) -> Any:
        if id(container) not in self._owned:
            container = dict(container) if isinstance(container, dict) else list(container)
            self._owned[id(container)] = container
        return container

    def _delta(self, root: str, bundle: Bundle, commit: int | None) -> Any:
        """One copy for each bundle: a union knows containers by identity, so its rows must see the same."""
        if commit != self._deltas_commit:
            self._deltas, self._deltas_commit = {}, commit
        if root not in self._deltas:
            self._deltas[root] = detach(read(bundle.get("updates"), (root,)))
        return self._deltas[root]

    def _place(self, value: Any, segments: list[str], row: Row, bundle: Bundle, commit: int | None) -> None:
        parent: Any = self.state
        for depth, segment in enumerate(segments, start=1):
            is_last = depth == len(segments)
            slot = list_index(segment) if isinstance(parent, list) else segment
            if slot is None:
                return
            if is_last and value is ABSENT:
                _remove(parent, slot)
                return
            if isinstance(slot, int) and slot >= len(parent):
                if slot > len(parent):
                    self._padding.charge(slot - len(parent), row, bundle, commit)
                parent.extend([None] * (slot + 1 - len(parent)))
            if is_last:
                parent[slot] = value
            else:
                child = read(parent, (segment,))
                parent[slot] = self._editable(child if isinstance(child, (dict, list)) else {})
                parent = parent[slot]


def _remove(parent: Any, slot: str | int) -> None:
    if isinstance(slot, str):
        parent.pop(slot, None)
    elif slot < len(parent):
        parent[slot] = None


def apply_bundle(
    state: Mapping[str, Any], bundle: Mapping[str, Any], *, discipline: Discipline = "private"
) -> dict[str, Any]:
    """The state after one commit. Neither argument is changed.

    Args:
        state: The state before the commit.
        bundle: The commit. Only `trace`, `overwrite` and `updates` matter.
        discipline: What the result may share; its value is the same under all three. `private` shares
            nothing. `path_copy` copies only the containers that the commit wrote through, and shares the
            rest with `state`. `by_reference` shares with `bundle` too, so it is only fit for comparing.

    Raises:
        UnknownVerbError: A row has a verb other than set, merge, append or delete.
        InvalidLogError: The bundle is malformed or beyond a limit.
    """
    if discipline not in get_args(Discipline):
        raise InvalidInputError(f"Unknown discipline {discipline!r}. Use one of {get_args(Discipline)}.")
    if not isinstance(state, Mapping):
        raise InvalidInputError(f"The state must be a mapping, not {type(state).__name__}.")
    commit: Any = {**bundle, "runtimeStageId": ""} if isinstance(bundle, Mapping) else bundle
    if defect := defect_of(commit):
        raise InvalidLogError(f"This is not a bundle: {defect}.")
    rows = commit["trace"]
    for number, row in enumerate(rows):
        path = checked_path(row, commit, None)
        if row.get("verb") not in VERBS:
            raise unknown_verb(row.get("verb"), path, number)
    start = detach(dict(state)) if discipline == "private" else state
    fold = Fold(start, PaddingBudget(), detach_payloads=discipline != "by_reference")
    for row, following in zip(rows, [*rows[1:], None], strict=False):
        if not _is_superseded(row, following):
            fold.apply(row, commit, None)
    return fold.state


def _is_superseded(row: Row, following: Row | None) -> bool:
    """Only the very next row counts: any row in between could see the first value."""
    return (
        following is not None
        and row["verb"] == following["verb"] == "set"
        and row["path"] == following["path"]
    )
