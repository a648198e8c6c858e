"""JSON values: absence, equality and copying. Nothing here recurses."""

import gc
from enum import Enum
from itertools import chain
from typing import Any, Final, Literal

from prefect_agentcore._common import InvalidLogError

SEPARATOR: Final = "\x1f"
"""Joins the segments of a path."""

MAX_DEPTH: Final = 256
"""How deep a value or a path may go. The standard library's `json` and `pickle` do recurse."""

_SCALARS = frozenset({str, int, float, bool, type(None)})
_BULK_LENGTH = 8


class _Absent(Enum):
    ABSENT = "ABSENT"

    def __repr__(self) -> str:
        return "ABSENT"

    __str__ = __repr__

    def __bool__(self) -> Literal[False]:
        return False


ABSENT: Final = _Absent.ABSENT
"""No value at all, as opposed to `None`, which is JSON's null. Test for it with `is`."""


def json_equal(a: Any, b: Any) -> bool:
    """Compare as JSON does: `True` is not `1` at any depth, `1` is `1.0`, and key order does not count."""
    pairs = [(a, b)]
    while pairs:
        a, b = pairs.pop()
        if a is b:
            continue
        if isinstance(a, dict):
            if not isinstance(b, dict) or a.keys() != b.keys():
                return False
            pairs.extend((value, b[name]) for name, value in a.items())
        elif isinstance(a, list):
            if not isinstance(b, list) or len(a) != len(b):
                return False
            pairs.extend(zip(a, b, strict=True))
        elif isinstance(a, bool) or isinstance(b, bool) or a != b:
            return False
    return True


def detach(value: Any) -> Any:
    """Copy into plain dicts and lists. As in JSON, a container that occurs twice becomes two."""
    holder = [value]
    unfinished: list[tuple[Any, int]] = [(holder, 0)]
    while unfinished:
        copy, depth = unfinished.pop()
        if depth > MAX_DEPTH:
            raise InvalidLogError(f"A value in the log is nested deeper than the limit of {MAX_DEPTH}.")
        if type(copy) is dict:
            children: Any = copy.items()
        elif len(copy) > _BULK_LENGTH and _are_flat_objects(copy):
            copy[:] = map(dict.copy, copy)
            continue
        else:
            children = enumerate(copy)
        for slot, child in children:
            if type(child) in _SCALARS:
                continue
            if isinstance(child, dict):
                copy[slot] = child = dict(child)
            elif isinstance(child, list):
                copy[slot] = child = list(child)
            else:
                continue
            unfinished.append((child, depth + 1))
    return holder[0]


def _are_flat_objects(items: list[Any]) -> bool:
    """Most long lists are, such as a history of messages, and those can be copied without a Python loop."""
    if set(map(type, items)) != {dict}:
        return False
    # The collector has to track a dict that holds a container, so an untracked one needs no look inside.
    return not any(map(gc.is_tracked, items)) or _SCALARS.issuperset(
        map(type, chain.from_iterable(map(dict.values, items)))
    )
