"""A step's conversations with models as Markdown."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from prefect_agentcore.agents import Said
from prefect_agentcore.ui._events import OUTCOMES
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import code_block, escape, quote
from prefect_agentcore.ui._values import bold, titled

# The task is at the start, and what went wrong is at the end.
_FIRST_MESSAGES = 30
_LAST_MESSAGES = 70
_MAX_MESSAGE_CHARS = 2000
_MAX_NAME_CHARS = 200
_SETTINGS = {"to": "Model", "tools": "Tools", "settings": "Settings"}


def conversations_markdown(conversations: Sequence[Sequence[Said]], excerpts: Excerpts) -> list[str]:
    numbered = [(number, said) for number, each in enumerate(conversations, 1) for said in each]
    left_out = range(_FIRST_MESSAGES, len(numbered) - _LAST_MESSAGES)
    for position, (_, said) in enumerate(numbered):
        if said.kind == "call" and position not in left_out:
            excerpts.learn(_arguments(said))

    parts, current = [], 0
    for position, (number, said) in enumerate(numbered):
        if position in left_out:
            if position == left_out.start:
                excerpts.has_cut = True
                parts.append(f"*{len(left_out):,} messages are left out here.*")
            continue
        if number != current:
            current = number
            which = f" {number} of {len(conversations)}" if len(conversations) > 1 else ""
            parts.append(f"### Conversation{which}")
        parts += _message(said, excerpts)
    return parts


def _message(said: Said, excerpts: Excerpts) -> list[str]:
    speaker = excerpts.exact(said.speaker[:1].upper() + said.speaker[1:], _MAX_NAME_CHARS)
    if said.kind == "call":
        return _call(speaker, said, excerpts)
    text = excerpts.text(said.text, _MAX_MESSAGE_CHARS)
    if said.kind == "result":
        return [titled(f"{speaker} gave", text, code_block(text))]
    if said.kind == "setting" and said.speaker in _SETTINGS:
        return [f"{_SETTINGS[said.speaker]}: {escape(text) or 'none'}"]
    return [titled(speaker, text, quote(text))]


def _call(speaker: str, said: Said, excerpts: Excerpts) -> list[str]:
    arguments = excerpts.value("", _arguments(said), _MAX_MESSAGE_CHARS)
    if isinstance(arguments, dict):
        text = "\n".join(_argument(name, value) for name, value in arguments.items()) or "(no arguments)"
    else:
        text = str(arguments)
    parts = [titled(speaker, text, code_block(text))]
    for verdict in said.verdicts:
        reason = escape(excerpts.text(verdict.reason, _MAX_MESSAGE_CHARS))
        parts.append(f"The gate {bold(OUTCOMES[verdict.decision])}. {reason}")
    return parts


def _argument(name: str, value: Any) -> str:
    """Further lines are indented, so that no value can pass for another argument."""
    if isinstance(value, str) and "\n" in value:
        return f"{json.dumps(name, ensure_ascii=False)[1:-1]}:\n    " + value.replace("\n", "\n    ")
    return f"{json.dumps(name, ensure_ascii=False)[1:-1]}: {json.dumps(value, ensure_ascii=False)}"


def _arguments(call: Said) -> Any:
    with suppress(ValueError, RecursionError):  # A model may send anything.
        return json.loads(call.text)
    return call.text
