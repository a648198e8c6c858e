"""An entry as text for a model.

Each fact is one line that starts with a bullet, so no text from a file can pose as a heading.
No form is longer than its cap, and no fact or name is ever cut in two.
"""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from prefect_agentcore._common import backtick_fence, one_line
from prefect_agentcore.results._facts import Fact, key_of

if TYPE_CHECKING:
    from prefect_agentcore.results._entries import Entry

_SUMMARY_LEAD = "\nSummary (unverified): "
_COUNT_ROOM = len("\n- (9999999 more)")


def render_fact(fact: Fact, *, reported: bool = False) -> str:
    head = f"- {one_line(fact.kind)} {_code(fact.name)}"
    if fact.signature:
        head += f": {one_line(fact.signature)}"
    if fact.members:
        head += f" {{{one_line(', '.join(fact.members))}}}"
    details = [one_line(f"{name}={value}") for name, value in fact.attrs.items()]
    if fact.ref:
        details.append(f"see {_code(fact.ref)}")
    if fact.specifier:
        details.append(f"import from {_code(fact.specifier)}")
    if fact.path and fact.path != fact.name:
        details.append(f"in {_code(fact.path)}")
    return "; ".join([head, *details]) + (" (reported)" if reported else "")


def render_full(entry: Entry) -> str:
    if not (entry.facts or entry.summary or entry.partial):
        return ""
    cap = entry.display.max_chars
    heading = _heading(entry, cap)
    # A summary is the unverified part, so it may crowd out no more than half of the facts.
    room = cap - len(heading) - len(_SUMMARY_LEAD)
    summary = shorten_at_break(entry.summary or "", room // 2 if entry.facts else room)
    ending = _SUMMARY_LEAD + summary if summary and room >= 2 * _COUNT_ROOM else ""
    reported = set(entry.reported)
    lines = ["\n" + render_fact(fact, reported=key_of(fact) in reported) for fact in entry.facts]
    return heading + _fit(lines, cap - len(heading) - len(ending)) + ending


def render_compact(entry: Entry) -> str:
    if not entry.full:
        return ""
    cap = entry.display.max_compact_chars
    heading = _heading(entry, cap, "names only")
    pieces = [
        f", {_code(name)}" if index else f"\n- {one_line(kind)}: {_code(name)}"
        for kind, facts in groupby(entry.facts, key=lambda fact: fact.kind)
        for index, name in enumerate(dict.fromkeys(fact.name for fact in facts))
    ]
    return heading + _fit(pieces, cap - len(heading))


def shorten_at_break(text: str, max_chars: int) -> str:
    """Cut at a sentence or a word in the last quarter if there is one, and mark the cut."""
    if len(text) <= max_chars:
        return text
    if max_chars < 1:
        return ""
    kept = text[: max_chars - 1]
    for separator in ("\n\n", "\n", ". ", " "):
        if (end := kept.rfind(separator, max_chars * 3 // 4)) > 0:
            return kept[: end + len(separator)].rstrip() + "…"
    return kept + "…"


def _heading(entry: Entry, cap: int, *notes: str) -> str:
    marks = [
        *(["partial"] if entry.partial else []),
        *(["seeded"] if entry.source == "seeded" else []),
        *notes,
    ]
    suffix = f" ({', '.join(marks)})" if marks else ""
    return f"### {shorten_at_break(one_line(entry.label), cap - _COUNT_ROOM - len(suffix) - 4)}{suffix}"


def _fit(pieces: list[str], room: int) -> str:
    """The longest run of first pieces that fits, followed by a count of the rest."""
    kept, length = len(pieces), sum(map(len, pieces))
    count = ""
    while kept and length + len(count) > room:
        kept -= 1
        length -= len(pieces[kept])
        count = f"\n- ({len(pieces) - kept} more)"
    return "".join(pieces[:kept]) + count


def _code(text: str) -> str:
    text = one_line(text)
    if "`" not in text:
        return f"`{text}`"
    fence = backtick_fence(text)
    return f"{fence} {text} {fence}"
