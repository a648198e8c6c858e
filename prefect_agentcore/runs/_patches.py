"""The difference between two JSON values, so that a value which grows is stored only once."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

Path = tuple[str | int, ...]
Edit = tuple[Literal["set", "extend", "remove"], Path, Any]
"""What to do, where, and with what. Lists and strings can be extended."""


def edits_between(old: Any, new: Any, path: Path = ()) -> Iterator[Edit]:
    """The edits that turn `old` into exactly `new`, the order of keys included."""
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and _keeps_its_order(old, new):
        for name in old:
            if name not in new:
                yield "remove", (*path, name), None
        for name, value in new.items():
            if name not in old:
                yield "set", (*path, name), value
            elif old[name] is not value:
                yield from edits_between(old[name], value, (*path, name))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) <= len(new):
        for index, item in enumerate(old):
            if item is not new[index]:
                yield from edits_between(item, new[index], (*path, index))
        if len(new) > len(old):
            yield "extend", path, new[len(old) :]
    elif isinstance(old, str) and isinstance(new, str) and new.startswith(old):
        if len(new) > len(old):
            yield "extend", path, new[len(old) :]
    elif type(old) is not type(new) or isinstance(new, dict) or old != new:  # To Python, True is 1.
        yield "set", path, new


def apply_edits(value: Any, edits: Iterable[Edit]) -> Any:
    """`value` after the edits. Its lists and dicts are changed in place."""
    root = [value]
    for verb, path, content in edits:
        holder: Any = root
        *parents, last = (0, *path)
        for parent in parents:
            holder = holder[parent]
        if verb == "set":
            holder[last] = content
        elif verb == "extend":
            holder[last] += content
        else:
            del holder[last]
    return root[0]


def _keeps_its_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether removing keys, and adding others at the end, can make `new`."""
    kept = [name for name in old if name in new]
    return list(new)[: len(kept)] == kept
