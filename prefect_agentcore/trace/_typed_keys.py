"""Keys as people type them: `findings[5]`, `config.db.host`, `files["a.py"]`, `design/topic`."""

import json
import re

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.trace._paths import list_index
from prefect_agentcore.trace._values import SEPARATOR

_PLAIN_NAME = re.compile(r"[\w/@$:+-]+")
# The last form is what is left of files["a.py"] once a shell has taken the quotes.
_SEGMENT = re.compile(
    r"""(?P<dot>\.)?(?P<name>[^.\[\]]+)
      | \[(?P<json>"(?:[^"\\]|\\.)*")\]
      | \['(?P<quoted>[^']*)'\]
      | \[(?P<bare>[^\[\]"']+)\]""",
    re.VERBOSE,
)


def parse_key(text: str) -> list[str]:
    """The segments of a typed key."""
    segments: list[str] = []
    position = 0
    while position < len(text) or not segments:
        match = _SEGMENT.match(text, position)
        if match is None or (match["name"] and bool(match["dot"]) != bool(segments)):
            raise _malformed(text, position)
        try:
            segments.append(json.loads(match["json"]) if match["json"] else match[match.lastindex or 0])
        except ValueError:
            raise _malformed(text, position) from None
        position = match.end()
    return segments


def format_key(path: str) -> str:
    """Spell a path so that `parse_key` reads it back."""
    parts: list[str] = []
    for segment in path.split(SEPARATOR):
        if parts and list_index(segment) is not None:
            parts.append(f"[{segment}]")
        elif _PLAIN_NAME.fullmatch(segment):
            parts.append(f".{segment}" if parts else segment)
        else:
            parts.append(f"[{json.dumps(segment, ensure_ascii=False)}]")
    return "".join(parts)


def _malformed(text: str, position: int) -> InvalidInputError:
    return InvalidInputError(
        f"Cannot read the key {text!r:.200} at character {position + 1}. "
        'Write keys like findings[5], config.db.host or files["a.py"].'
    )
