"""`KEY=VALUE` arguments, as people type them."""

import json
from collections.abc import Iterable
from typing import Any

from prefect_agentcore._common import InvalidInputError, read_text

_MAX_FILE_BYTES = 32 * 2**20


def split_assignments(assignments: Iterable[str], option: str) -> dict[str, str]:
    """`KEY=@FILE` takes the value from a file, which keeps a secret out of the shell's history."""
    values = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InvalidInputError(f"{option} takes KEY=VALUE.")
        values[key] = (
            read_text(value[1:], max_bytes=_MAX_FILE_BYTES).strip() if value.startswith("@") else value
        )
    return values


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
