"""Parsing a log's text, which is JSON or JSON Lines, with errors that give the place."""

import json
import re
import sys
from typing import Any, Final

from prefect_agentcore._common import InvalidLogError

MAX_FILE_DEPTH: Final = 20_000
"""A footprintjs execution tree nests once for each step, so a file may be far deeper than any value."""

_SPACE = re.compile(r"[ \t\n\r]*")
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')
_EXTRA_DATA = "Extra data"


class _NotANumberError(Exception):
    pass


def _refuse_constant(name: str) -> None:
    raise _NotANumberError


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def parse_documents(text: str, source: str) -> list[Any]:
    """The one JSON document in `text`, or the one on each of its lines."""
    if not source.endswith((".jsonl", ".ndjson")) or not text.lstrip().startswith('{"'):
        try:
            return [_parse(text)]
        except json.JSONDecodeError as error:
            first_document = text[: error.pos].strip(" \t\n\r")
            if error.msg != _EXTRA_DATA or "\n" in first_document:
                raise _malformed(source, error.lineno, error) from None
    documents = []
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip(" \t\r"):
            try:
                documents.append(_parse(line))
            except json.JSONDecodeError as error:
                raise _malformed(source, number, error) from None
    return documents


def _malformed(source: str, line: int, error: json.JSONDecodeError) -> InvalidLogError:
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    return InvalidLogError(f"{source}, line {line}, column {error.colno}: cannot read this JSON. {problem}.")


def _parse(text: str) -> Any:
    try:
        try:
            return _DECODER.decode(text)
        except RecursionError:
            return _parse_without_recursion(text)
    except _NotANumberError:
        position = next(match.start() for match in _STRING_OR_CONSTANT.finditer(text) if match[1])
        raise json.JSONDecodeError("JSON has no NaN or Infinity", text, position) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        limit = sys.get_int_max_str_digits()
        position = next(match.start() for match in re.finditer(r"\d+", text) if len(match[0]) > limit)
        raise json.JSONDecodeError(f"A number has more than {limit:,} digits", text, position) from None


def _parse_without_recursion(text: str) -> Any:
    """Keeps the open containers in a list, and leaves scalars to the standard decoder."""
    document: list[Any] = []
    containers: list[Any] = [document]
    position = 0
    while True:
        parent, name = containers[-1], None
        position = _skip_space(text, position)
        if isinstance(parent, dict):
            _expect('"', text, position)
            name, position = _DECODER.raw_decode(text, position)
            position = _skip_space(text, _expect(":", text, _skip_space(text, position)))
        value: Any
        if opens := text.startswith(("{", "["), position):
            value, position = {} if text[position] == "{" else [], position + 1
            containers.append(value)
            if len(containers) > MAX_FILE_DEPTH:
                raise json.JSONDecodeError(
                    f"It nests deeper than the limit of {MAX_FILE_DEPTH:,}", text, position
                )
        else:
            value, position = _DECODER.raw_decode(text, position)
        if name is None:
            parent.append(value)
        else:
            parent[name] = value
        position = _skip_space(text, position)
        while len(containers) > 1 and text.startswith(
            "}" if isinstance(containers[-1], dict) else "]", position
        ):
            containers.pop()
            opens, position = False, _skip_space(text, position + 1)
        if len(containers) == 1:
            if position < len(text):
                raise json.JSONDecodeError(_EXTRA_DATA, text, position)
            return document[0]
        if not opens:
            position = _expect(",", text, position)


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _expect(character: str, text: str, position: int) -> int:
    if not text.startswith(character, position):
        raise json.JSONDecodeError(f"Expecting {character!r}", text, position)
    return position + 1
