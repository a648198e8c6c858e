"""How two JSON values differ. List items are matched by content, and artifacts by digest."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from prefect_agentcore.artifacts import ref_of
from prefect_agentcore.trace import ABSENT

_POSSIBLE_REF = re.compile(r"\bart_\w+")


@dataclass(frozen=True)
class Change:
    """One difference. An item's position is the one that it has in the list that holds it."""

    path: tuple[str, ...]
    before: Any = ABSENT
    after: Any = ABSENT
    reordered: bool = False
    """The items that both lists hold are in another order."""

    @property
    def kind(self) -> Literal["added", "removed", "changed", "reordered"]:
        if self.reordered:
            return "reordered"
        return "added" if self.before is ABSENT else "removed" if self.after is ABSENT else "changed"


def is_ticket(value: Any) -> bool:
    return isinstance(value, dict) and ref_of(value) is not None and {"media_type", "bytes"} <= value.keys()


@dataclass(frozen=True)
class Comparer:
    digest_of: Callable[[str], str | None]
    """The digest of the artifact with this ref, if it is known. Every put makes a new ref."""

    def same(self, before: Any, after: Any) -> bool:
        return bool(self.content(before) == self.content(after))

    def changes(self, before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
        if all(isinstance(value, dict) and not is_ticket(value) for value in (before, after)):
            for name in before | after:
                yield from self.changes(before.get(name, ABSENT), after.get(name, ABSENT), (*path, name))
        elif isinstance(before, list) and isinstance(after, list):
            yield from self._item_changes(before, after, path)
        elif not self.same(before, after):
            yield Change(path, before, after)

    def _item_changes(self, before: list[Any], after: list[Any], path: tuple[str, ...]) -> Iterator[Change]:
        old, new = [*map(self.content, before)], [*map(self.content, after)]
        removed, added = _unmatched(old, new), _unmatched(new, old)
        yield from (Change((*path, str(index)), before=before[index]) for index in removed)
        yield from (Change((*path, str(index)), after=after[index]) for index in added)
        # With items both gone and new, which of several equal ones stayed is a guess, so their order is too.
        if not (removed and added) and not _is_within(*sorted([old, new], key=len)):
            yield Change(path, reordered=True)

    def content(self, value: Any) -> Hashable:
        """Equal for values that say the same, as in JSON: `True` is not 1, and key order does not count."""
        if is_ticket(value):
            body = value.get("digest") or value["ref"]
            return "ticket", self.content([body, value.get("kind"), value["media_type"], value.get("label")])
        if isinstance(value, dict):
            return frozenset((name, self.content(item)) for name, item in value.items())
        if isinstance(value, list | tuple):
            return "list", tuple(map(self.content, value))
        if isinstance(value, str):
            return _POSSIBLE_REF.sub(lambda ref: self.digest_of(ref[0]) or ref[0], value)
        return isinstance(value, bool), value


def _unmatched(items: list[Hashable], others: list[Hashable]) -> list[int]:
    """The positions of the items that `others` has too few of."""
    positions: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(items):
        positions[item].append(index)
    for other in others:
        if positions[other]:
            positions[other].popleft()
    return sorted(index for left in positions.values() for index in left)


def _is_within(shorter: list[Hashable], longer: list[Hashable]) -> bool:
    rest = iter(longer)
    return all(item in rest for item in shorter)
