"""Markdown in which users' text stays text. The Prefect UI renders raw HTML, so all of it is escaped."""

import re
from collections.abc import Iterable, Sequence

from prefect_agentcore._common import backtick_fence, one_line, printable

MAX_ROWS = 200
MAX_PAGE_BYTES = 500_000
_MAX_TABLE_BYTES = 100_000

# Colons and dots are left alone, or every path and sentence would be unreadable as source. The exception
# is the start of an address: in a bare link, the UI would show the codes that follow as they are written.
_MARKUP = re.compile(r"[&<>\\`*_\[\]|~#!]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"^[-+0-9]")
_SPACES_THAT_COLLAPSE = re.compile(r"^ | (?= )")


class Markup(str):
    """Markdown of ours, which a table takes as it is."""


def escape(text: object) -> str:
    """One line of literal text, for a heading, a paragraph or a table cell."""
    return _MARKUP.sub(_as_code, one_line(str(text)))


def quote(text: str) -> str:
    """A block of literal text that keeps its lines, and wraps at the edge of the page."""
    return "> " + _STARTS_A_BLOCK.sub(_as_code, with_lines(text))


def with_lines(text: str) -> Markup:
    """Literal text that keeps its lines and their indentation, for a table's cell."""
    lines = printable(text).expandtabs(4).rstrip().lstrip("\n").split("\n")
    escaped = (_SPACES_THAT_COLLAPSE.sub("&#160;", _MARKUP.sub(_as_code, line)) for line in lines)
    return Markup("<br>".join(escaped))


def code_block(text: str, language: str = "text") -> str:
    """A fenced block that no text inside it can close."""
    fence = backtick_fence(text, min_length=3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def link(text: object, page: str) -> Markup:
    """A link to a page of the UI, such as `runs/flow-run/ID`.

    It is relative, so it stays in the UI that the reader uses, at whatever address. Every page that shows
    an artifact is three levels deep.
    """
    return Markup(f"[{escape(text)}](../../{page})")


def fold(summary: str, body: str) -> str:
    """Markdown that shows only once its summary, which is plain text, is clicked."""
    return f"<details><summary>{escape(summary)}</summary>\n\n{body}\n\n</details>"


def folded_cell(summary: str, body: Markup) -> Markup:
    return Markup(f"<details><summary>{escape(summary)}</summary>{body}</details>")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with every cell escaped."""
    return "\n".join([_row(headers), _row([Markup("---")] * len(headers)), *map(_row, rows)])


def capped_table(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int | None = None) -> str:
    """The first rows of a table, and how many more there are. `total` counts those not given too."""
    shown, size = 0, 0
    for row in rows[:MAX_ROWS]:
        size += len(_row(row).encode())
        if size > _MAX_TABLE_BYTES:
            break
        shown += 1
    rest = (len(rows) if total is None else total) - shown
    if rest > 0:
        return f"{table(headers, rows[:shown])}\n\nAnd {rest:,} more."
    return table(headers, rows)


def page(parts: Iterable[str], *, ending: Sequence[str] = ()) -> str:
    """Blocks as one document. One that would make it too large is left out, and `ending` never is."""
    kept = []
    room = MAX_PAGE_BYTES - sum(len(part.encode()) for part in ending)
    too_large = "A part is too large to show here."
    for part in filter(None, parts):
        size = len(part.encode()) + len("\n\n")
        if size <= room:
            kept.append(part)
            room -= size
        elif too_large not in kept:
            kept.append(too_large)
    return "\n\n".join([*kept, *ending])


def _row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(cell if isinstance(cell, Markup) else escape(cell) for cell in cells)} |"


def _as_code(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};"
