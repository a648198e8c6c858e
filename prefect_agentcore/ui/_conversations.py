"""A step's conversations with models, each as a table."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from prefect_agentcore._common import one_line, shorten
from prefect_agentcore.agents import VIEW_ABOVE, Said
from prefect_agentcore.ui._events import OUTCOMES
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import Markup, escape, folded_cell, table, with_lines
from prefect_agentcore.ui._values import bold, is_long

# The task is at the start, and what went wrong is at the end.
_FIRST_MESSAGES = 30
_LAST_MESSAGES = 70
_MAX_MESSAGE_CHARS = 2000
_MAX_NAME_CHARS = 200
_SUMMARY_CHARS = 100
_SETTINGS = {"to": "Sent to", "tools": "Offered"}

_Row = tuple[Markup, Markup]


def conversations_markdown(conversations: Sequence[Sequence[Said]], excerpts: Excerpts) -> list[str]:
    numbered = [(number, said) for number, each in enumerate(conversations, 1) for said in each]
    left_out = len(numbered) - _FIRST_MESSAGES - _LAST_MESSAGES
    if left_out > 0:
        excerpts.has_cut = True
        gap = Said("…", f"{left_out:,} messages are left out here.")
        numbered[_FIRST_MESSAGES:-_LAST_MESSAGES] = [(numbered[_FIRST_MESSAGES - 1][0], gap)]
    for _, said in numbered:
        if said.kind == "call":
            excerpts.learn(_arguments(said))

    parts = []
    for number, messages in groupby(numbered, key=lambda message: message[0]):
        which = f" {number} of {len(conversations)}" if len(conversations) > 1 else ""
        rows = [row for _, said in messages for row in _rows(said, excerpts)]
        parts += [f"### Conversation{which}", table(["Who", "What"], rows)]
    return parts


def _rows(said: Said, excerpts: Excerpts) -> Iterator[_Row]:
    tool = excerpts.exact(said.tool, _MAX_NAME_CHARS)
    if said.kind == "call":
        yield _who("Model"), Markup(f"Calls {bold(tool)}<br>{_cell(_call_text(said, excerpts))}")
        for verdict in said.verdicts:
            reason = escape(excerpts.text(verdict.reason, _MAX_MESSAGE_CHARS))
            yield _who("Gate"), Markup(f"{bold(OUTCOMES[verdict.decision].title())}: {reason}")
        return
    text = excerpts.text(said.text.replace(VIEW_ABOVE, "(what the step was told)"), _MAX_MESSAGE_CHARS)
    if said.kind == "result":
        yield _who("Tool"), Markup(f"{bold(tool)} gives<br>{_cell(text)}")
    else:
        speaker = _SETTINGS.get(said.speaker) or said.speaker.capitalize()
        yield _who(shorten(speaker, _MAX_NAME_CHARS)), _cell(text)


def _who(name: str) -> Markup:
    return Markup(bold(name))


def _cell(text: str) -> Markup:
    if is_long(text):
        return folded_cell(shorten(one_line(text), _SUMMARY_CHARS), with_lines(text))
    return with_lines(text)


def _call_text(call: Said, excerpts: Excerpts) -> str:
    """A line for each argument. Further lines are indented, so that no value can pass for an argument."""
    arguments = excerpts.value("", _arguments(call), _MAX_MESSAGE_CHARS)
    if not isinstance(arguments, dict):
        return str(arguments)
    lines = []
    for name, value in arguments.items():
        if isinstance(value, str) and "\n" in value:
            lines += [f"{one_line(name)}:", *(f"    {line}" for line in value.split("\n"))]
        else:
            lines.append(f"{one_line(name)}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _arguments(call: Said) -> Any:
    with suppress(ValueError, RecursionError):  # A model may send anything.
        return json.loads(call.text)
    return call.text
