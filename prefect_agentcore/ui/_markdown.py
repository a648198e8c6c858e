"""Markdown in which users' text stays text. The Prefect UI renders raw HTML, so all of it is escaped."""

import re
from collections.abc import Iterable, Sequence

from prefect_agentcore._common import backtick_fence, one_line, printable

# Colons and dots are left alone, or every path and sentence would be unreadable as source. The exception
# is the start of an address: in a bare link, the UI would show the codes that follow as they are written.
_MARKUP = re.compile(r"[&<>\\`*_\[\]|~#!]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def escape(text: object) -> str:
    """One line of literal text, for a heading, a paragraph or a table cell."""
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", one_line(str(text)))


def code_block(text: str, language: str = "text") -> str:
    """A fenced block that no text inside it can close."""
    fence = backtick_fence(text, min_length=3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with every cell escaped."""
    lines = [map(escape, headers), ["---"] * len(headers), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
