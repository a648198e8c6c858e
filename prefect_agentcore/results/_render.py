"""An entry as text for a model.

Each fact is one line that starts with a bullet, so no text from a file can pose as a heading.
No form is longer than its cap, and no fact or name is ever cut in two.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from prefect_agentcore._common import backtick_fence, one_line
from prefect_agentcore.results._facts import Fact, FactKey, key_of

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


def render_full(
    label: str,
    facts: Sequence[Fact],
    *,
    notes: Sequence[str],
    reported: Collection[FactKey],
    summary: str | None,
    cap: int,
) -> str:
    """A heading, a line for each fact that fits, and the summary."""
    heading = _heading(label, notes, cap)
    room = cap - len(heading) - len(_SUMMARY_LEAD)
    # A summary is the unverified part, so it may crowd out no more than half of the facts.
    summary = shorten_at_break(summary or "", room // 2 if facts else room)
    ending = ""
    if summary and room >= 2 * _COUNT_ROOM:
        ending = _SUMMARY_LEAD + summary
    lines = ["\n" + render_fact(fact, reported=key_of(fact) in reported) for fact in facts]
    return heading + _fit(lines, cap - len(heading) - len(ending)) + ending


def render_compact(label: str, facts: Sequence[Fact], *, notes: Sequence[str], cap: int) -> str:
    """A heading, and a line of names for each kind of fact."""
    heading = _heading(label, [*notes, "names only"], cap)
    pieces = []
    for kind, of_kind in groupby(facts, key=lambda fact: fact.kind):
        first, *others = dict.fromkeys(fact.name for fact in of_kind)
        pieces.append(f"\n- {one_line(kind)}: {_code(first)}")
        pieces += [f", {_code(name)}" for name in others]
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


def _heading(label: str, notes: Sequence[str], cap: int) -> str:
    suffix = f" ({', '.join(notes)})" if notes else ""
    room = cap - _COUNT_ROOM - len("### ") - len(suffix)
    return f"### {shorten_at_break(one_line(label), room)}{suffix}"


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
