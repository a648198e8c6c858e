"""A value in one short line."""

import json
from typing import Any

from prefect_agentcore._common import shorten
from prefect_agentcore.trace._values import ABSENT

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=repr)


def preview(value: Any, max_chars: int) -> str:
    """The start of a value's JSON. The rest is never encoded, so a large value costs little."""
    if value is ABSENT:
        return "(no value)"
    text = ""
    for chunk in _ENCODER.iterencode(value):
        text += chunk
        if len(text) > max_chars:
            break
    return shorten(text, max_chars)
