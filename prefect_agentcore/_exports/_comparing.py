"""Comparing what today's code asks with what was recorded."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from prefect_agentcore._common import MASK, first_chars, printable
from prefect_agentcore.artifacts import REF
from prefect_agentcore.runs import is_ticket

_MAX_LINES = 60
_MAX_LINE_CHARS = 2000
_ANY_REF = "art_(any)"
_CIRCUMSTANCES = dict.fromkeys(("created_at", "expires_at", "origin", "swept"))
"""What a ticket says of when and where its artifact was stored."""


def fits(recorded: Any, today: Any) -> bool:
    """Whether two JSON values are equal, but for masked secrets and for artifacts that were put anew."""
    if is_ticket(recorded) and is_ticket(today):
        recorded, today = recorded | _CIRCUMSTANCES, today | _CIRCUMSTANCES
    if isinstance(recorded, str) and isinstance(today, str):
        return recorded == today or _fits_text(REF.sub(_ANY_REF, recorded), REF.sub(_ANY_REF, today))
    if isinstance(recorded, dict) and isinstance(today, dict):
        return recorded.keys() == today.keys() and all(fits(recorded[name], today[name]) for name in recorded)
    if isinstance(recorded, list | tuple) and isinstance(today, list | tuple):
        return len(recorded) == len(today) and all(map(fits, recorded, today))
    return bool(recorded == today) and isinstance(recorded, bool) == isinstance(today, bool)


def _fits_text(recorded: str, today: str) -> bool:
    if MASK not in recorded:
        return recorded == today
    first, *between, last = recorded.split(MASK)
    if not today.startswith(first):
        return False
    position = len(first)
    for part in between:
        position = today.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return today[position:].endswith(last)


def distance(recorded: Any, today: Any) -> int:
    """How many lines only one of them has."""
    return len(set(_lines(recorded)) ^ set(_lines(today)))


def difference(recorded: Any, today: Any) -> str:
    """The lines that differ, with a few around them."""
    diff = difflib.unified_diff(
        list(_lines(recorded)), list(_lines(today)), "recorded", "today", n=2, lineterm=""
    )
    return _cut(["…" if line.startswith("@@") else line for line in diff])


def shown(value: Any) -> str:
    """A value's lines, where there is nothing to compare it with."""
    return _cut([f"  {line}" for line in _lines(value)])


def _cut(lines: list[str]) -> str:
    kept = [first_chars(line, _MAX_LINE_CHARS) for line in lines[:_MAX_LINES]]
    if len(lines) > _MAX_LINES:
        kept.append(f"… and {len(lines) - _MAX_LINES:,} more lines.")
    return printable("\n".join(kept))


def _lines(value: Any, path: str = "") -> Iterator[str]:
    """A line for each value, after its path. A text of several lines keeps them."""
    if isinstance(value, dict) and value:
        for name in sorted(value):
            yield from _lines(value[name], f"{path}.{name}" if path else name)
    elif isinstance(value, list | tuple) and value:
        for index, item in enumerate(value):
            yield from _lines(item, f"{path}[{index}]")
    elif isinstance(value, str) and "\n" in value:
        yield f"{path}:"
        yield from (f"    {line}" for line in value.split("\n"))
    else:
        yield f"{path}: {json.dumps(value, ensure_ascii=False)}".removeprefix(": ")
