"""`KEY=VALUE` arguments, as people type them."""

import json
import os
from collections.abc import Iterable
from typing import Any

from prefect_agentcore._common import InvalidInputError, read_text
from prefect_agentcore.runs import Question

_MAX_FILE_BYTES = 32 * 2**20


def split_assignments(assignments: Iterable[str], option: str) -> dict[str, str]:
    """`KEY=@FILE` takes the value from a file, which keeps a secret out of the shell's history.

    `@@` gives a leading `@`, unless it names a file that starts with one.
    """
    values = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InvalidInputError(f"{option} takes KEY=VALUE.")
        if value.startswith("@@") and not os.path.exists(value[1:]):
            value = value[1:]
        elif value.startswith("@"):
            value = read_text(value[1:], max_bytes=_MAX_FILE_BYTES).strip()
        values[key] = value
    return values


def answer_text(question: Question, value: str) -> str:
    """`@FILE` gives a typed question the file's JSON. Any other answer is itself, as `@ana` must be."""
    if question.kind == "json" and value.startswith("@"):
        return read_text(value[1:], max_bytes=_MAX_FILE_BYTES)
    return value


def typed_value(key: str, text: str) -> Any:
    """JSON if it parses, and otherwise text, unless it was plainly meant as JSON."""
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError) as error:
        if text.startswith(("[", "{")):
            raise InvalidInputError(
                f"The value of {key!r} looks like JSON but is not: {error}. Put text in double quotes."
            ) from None
    return {"True": True, "False": False, "None": None}.get(text, text)
