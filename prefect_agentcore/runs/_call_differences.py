"""Where a call differs from the one most like it, since nobody finds one changed line among hundreds."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefect_agentcore._common import shorten
from prefect_agentcore.runs._exact_text import code_point, exact_line
from prefect_agentcore.runs._records import Question

_EXCERPT_CHARS = 40
_MAX_PATH_CHARS = 60
_ABSENT: Any = object()


def most_alike(questions: Sequence[Question]) -> dict[int, int]:
    """For each call, by position, the call of the same tool that agrees with it for longest."""
    by_tool = defaultdict(list)
    for position, question in enumerate(questions):
        if question.call:
            by_tool[question.call.tool].append((json.dumps(question.call.arguments), position))
    alike = {}
    for calls in by_tool.values():
        calls.sort()  # The longest common start is then with a neighbour.
        for index, (text, position) in enumerate(calls):
            neighbours = calls[max(index - 1, 0) : index] + calls[index + 1 : index + 2]
            if neighbours:
                _, alike[position] = max((_common_length(text, other), at) for other, at in neighbours)
    return alike


def differences(arguments: Mapping[str, Any], others: Mapping[str, Any]) -> Iterator[str]:
    """What `arguments` has at each place where `others` has something else, each on one short line."""
    for name in {**arguments, **others}:
        yield from _differences(argument_name(name), arguments.get(name, _ABSENT), others.get(name, _ABSENT))


def argument_name(name: str) -> str:
    """A name that cannot pass for another, or for a value."""
    if name.isascii() and name.isidentifier():
        return name
    return json.dumps(name).replace(" ", r"\u0020")


def _differences(path: str, value: Any, other: Any) -> Iterator[str]:
    path = shorten(path, _MAX_PATH_CHARS)
    if value is _ABSENT:
        yield f"no {path}"
    elif isinstance(value, dict) and isinstance(other, dict):
        for name in {**value, **other}:
            inner = f"{path}.{argument_name(name)}"
            yield from _differences(inner, value.get(name, _ABSENT), other.get(name, _ABSENT))
    elif isinstance(value, list) and isinstance(other, list):
        for index in range(max(len(value), len(other))):
            yield from _differences(f"{path}[{index}]", _item(value, index), _item(other, index))
    elif isinstance(value, str):
        if value != other:
            yield _text_difference(path, value, other if isinstance(other, str) else None)
    elif other is _ABSENT or json.dumps(value) != json.dumps(other):  # To Python, 1 and True are equal.
        yield f"{path}: {exact_line(shorten(json.dumps(value, ensure_ascii=False), _EXCERPT_CHARS))}"


def _text_difference(path: str, text: str, other: str | None) -> str:
    """The part of a line around the first character that differs."""
    at = _common_length(text, other or "")
    line_start = text.rfind("\n", 0, at) + 1
    line = text[line_start:].partition("\n")[0]
    if "\n" in text or "\n" in (other or ""):
        number = text.count("\n", 0, at) + 1
        path += f", line {number:,}"

    column = at - line_start
    start = 0 if column < _EXCERPT_CHARS - 1 else column - _EXCERPT_CHARS // 2
    excerpt = exact_line(shorten(line[start:], _EXCERPT_CHARS))
    if start:
        excerpt = "…" + excerpt
    difference = f'{path}: "{excerpt}"'
    if other is None:
        return difference
    if at == len(text):
        return f"{difference} (and ends there)"
    if text[at] == "\n":
        return f"{difference} (and a line break)"
    if not text[at].isascii() and code_point(text[at]) not in excerpt:
        return f"{difference} (with {code_point(text[at])})"
    return difference


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else _ABSENT


def _common_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071  (These are not paths.)
