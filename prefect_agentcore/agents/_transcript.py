"""A step's exchanges with models as text for a person, with each message once."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from prefect_agentcore.runs import Exchange

_SPEAKERS = {
    "system-prompt": "system",
    "user-prompt": "user",
    "text": "model",
    "thinking": "model, thinking",
    "retry-prompt": "retry",
    "retry-feedback": "retry",
}


@dataclass
class _Conversation:
    """The lines of one agent run, and the settings that they have named."""

    lines: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)


def transcript(exchanges: Iterable[Exchange], view: str = "") -> Iterator[str]:
    """The lines of each conversation in turn. `view` has been shown already, so it is only named."""
    conversations: list[_Conversation] = []
    shown_in: dict[str, _Conversation] = {}
    identities: dict[int, str] = {}
    for exchange in list(exchanges):  # The list keeps the messages alive, and so their ids apart.
        messages = exchange.request["messages"]
        for message in messages:
            if id(message) not in identities:
                identities[id(message)] = _identity(message)
        # The last message is what this request adds, even if another conversation said the same.
        earlier = [shown_in.get(identities[id(message)]) for message in messages[:-1]]
        conversation = next(filter(None, reversed(earlier)), None)
        if conversation is None:
            conversation = _Conversation()
            conversations.append(conversation)

        conversation.lines += _changed_settings(exchange.request, conversation.settings)
        for message, shown in zip(messages, [*earlier, None], strict=False):
            if shown is not conversation:
                conversation.lines += _said(message, view)
                shown_in[identities[id(message)]] = conversation
        if exchange.answer:
            conversation.lines += _said(exchange.answer, view)
            shown_in[_identity(exchange.answer)] = conversation

    for number, conversation in enumerate(conversations, 1):
        yield f"\nConversation {number} of {len(conversations)}"
        yield from conversation.lines


def _changed_settings(request: dict[str, Any], named: dict[str, str]) -> list[str]:
    parameters = request.get("parameters", {})
    tools = (*parameters.get("function_tools", ()), *parameters.get("output_tools", ()))
    instructions = [part["content"] for part in parameters.get("instruction_parts", ())]
    settings = {
        "to": request["model"],
        "settings": _text(request["settings"]) if request.get("settings") else "",
        "tools": ", ".join(tool["name"] for tool in tools),
        "instructions": "\n\n".join(instructions),
    }
    changed = [_line(name, text) for name, text in settings.items() if text != named.get(name, "")]
    named.update(settings)
    return changed


def _said(message: dict[str, Any], view: str) -> Iterator[str]:
    for part in message["parts"]:
        kind, tool = part["part_kind"], part.get("tool_name")
        if kind.endswith("tool-call"):
            yield _line(f"model, calling {tool}", _text(part.get("args") or {}))
        elif tool:
            yield _line(f"tool {tool}", _text(part.get("content")))
        elif kind == "user-prompt" and isinstance(part["content"], list):
            yield _line("user", "\n".join(_item(item, view) for item in part["content"]))
        else:
            text = _text(part.get("content") or "")
            yield _line(_SPEAKERS.get(kind, kind), text.replace(view, "(the view above)") if view else text)


def _item(item: Any, view: str) -> str:
    if isinstance(item, dict) and item.get("kind") == "text-content":
        item = item["content"]
    return "(the view above)" if view and item == view else _text(item)


def _line(speaker: str, text: str) -> str:
    """Further lines are indented, so that no text can pass for another speaker's."""
    first, _, rest = f"[{speaker}] {text}".partition("\n")
    return f"{first}\n{textwrap.indent(rest, '    ')}" if rest else first


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _identity(message: dict[str, Any]) -> str:
    """The same for an answer, and for that answer as a later request holds it."""
    fields = ("part_kind", "tool_name", "tool_call_id", "args", "content")
    parts = [[part.get(name) for name in fields] for part in message["parts"]]
    return json.dumps([message.get("provider_response_id"), parts])
