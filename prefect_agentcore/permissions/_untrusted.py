"""Marking text that a prompt quotes, so that the gate never takes it for the user's words.

Both tags carry a digest of the text. So the text cannot hold its own closing tag, and the same text is
always marked alike, which a replayed model call depends on.
"""

import hashlib
import re

from prefect_agentcore._common import InvalidInputError

# It says nothing of the text, not even its length: the stages that see it must not be swayed.
PLACEHOLDER = "(untrusted text, not shown)"

_ID_CHARS = 16
_MAX_SOURCE_CHARS = 100
# The brackets are optional, since a template or a JSON encoder may have escaped them.
_TAG = re.compile(rf"<?(?P<closes>/?)untrusted-(?P<id>[0-9a-f]{{{_ID_CHARS}}})>?", re.IGNORECASE)

_Span = tuple[int, int]


def untrusted(text: str, *, source: str = "outside") -> str:
    """Text from outside, such as a ticket or a web page, marked for use in a prompt.

    The agent can read it. To the gate it is evidence, and grants no permission.

    Args:
        text: What someone other than the user wrote, or what a model made from that.
        source: Where it came from, in a few words.
    """
    for name, value in (("text", text), ("source", source)):
        if not isinstance(value, str):
            raise InvalidInputError(f"untrusted() takes a string as its {name}, not {type(value).__name__}.")
    label = re.sub(r"[^\w .:/@-]", "_", _without_tags(source))[:_MAX_SOURCE_CHARS]
    body = _without_tags(text)
    id = hashlib.sha256(body.encode(errors="surrogatepass")).hexdigest()[:_ID_CHARS]
    return f'<untrusted-{id} source="{label}">\n{body}\n</untrusted-{id}>'


def split_untrusted(text: str) -> tuple[str, list[str]]:
    """The text with a placeholder for each marked part, and those parts."""
    kept, marked, position = [], [], 0
    for start, end in _marked_spans(text):
        kept += [text[position:start], PLACEHOLDER]
        marked.append(text[start:end])
        position = end
    return "".join([*kept, text[position:]]), marked


def blank_untrusted(text: str) -> str:
    """The text with spaces for each marked part, so that a search passes over those and positions hold."""
    kept, position = [], 0
    for start, end in _marked_spans(text):
        kept += [text[position:start], " " * (end - start)]
        position = end
    return "".join([*kept, text[position:]])


def _without_tags(text: str) -> str:
    """A forged tag would pass for a marking that was cut, and so hide the user's words around it."""
    return _TAG.sub(lambda tag: tag[0].replace("-", "_"), text)


def _marked_spans(text: str) -> list[_Span]:
    """In order, and apart. A marking that has lost a tag reaches to that end of the text."""
    spans: list[_Span] = []
    opened_at: dict[str, int] = {}
    for tag in _TAG.finditer(text):
        id = tag["id"].lower()
        if tag["closes"]:
            spans.append((opened_at.pop(id, 0), tag.end()))
        else:
            opened_at.setdefault(id, tag.start())
    spans += [(start, len(text)) for start in opened_at.values()]

    merged: list[_Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
