"""A whole list that was typed into one item of a list, as happens in the UI's form."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from prefect_agentcore._common import InvalidPolicyError, shorten

_LOOKS_LIKE_A_LIST = re.compile(r"""\[\s*(["'“‘{].*)?\]""", re.DOTALL)  # noqa: RUF001  (Editors curl quotes.)
_ADVICE = "Give each entry its own item."
_MAX_CHARS = 100_000
_MAX_SHOWN_CHARS = 200


def with_lists_unpacked(items: Any, field: str, *, is_prose: bool = False) -> Any:
    """The items, with each that spells a list replaced by that list's items.

    Taken as it stands, `[".env"]` would protect nothing, and `["$defaults"]` would drop the default rules.
    """
    if not isinstance(items, list | tuple):
        return items
    unpacked = []
    for item in items:
        text = item.strip().strip("`") if isinstance(item, str) else ""
        if not _LOOKS_LIKE_A_LIST.fullmatch(text):
            unpacked.append(item)
            continue
        shown = repr(shorten(item, _MAX_SHOWN_CHARS))
        meant = _parsed(text)
        if meant is not None and (not is_prose or all(isinstance(each, str) for each in meant)):
            warnings.warn(
                f"The item {shown} of {field} is a whole list, and is read as one. {_ADVICE}",
                stacklevel=2,
            )
            unpacked += meant
        elif is_prose and "$defaults" not in text:
            unpacked.append(item)
        else:
            raise InvalidPolicyError(
                f"The item {shown} looks like a list, but cannot be read as one. {_ADVICE}"
            )
    return unpacked


def _parsed(text: str) -> list[Any] | None:
    if len(text) > _MAX_CHARS:
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list):
                return value
    return None
