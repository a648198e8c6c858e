"""A step's exchanges with models as text for a person, with each message once."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from prefect_agentcore.runs import DialectReader, Exchange, VerdictNote

VIEW_ABOVE = "(the view above)"

_SPEAKERS = {
    "system-prompt": "system",
    "user-prompt": "user",
    "text": "model",
    "thinking": "model, thinking",
    "retry-prompt": "retry",
    "retry-feedback": "retry",
}


@dataclass
class Said:
    """One part of a message, or a setting of the requests that follow."""

    speaker: str
    text: str
    kind: Literal["setting", "text", "call", "result"] = "text"
    tool: str = ""
    call_id: str | None = None
    verdicts: list[VerdictNote] = field(default_factory=list)
    """What the gate said of a call."""


@dataclass
class _Conversation:
    """What was said in one agent run, and the settings that it has named."""

    lines: list[Said] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)


def transcript(exchanges: Iterable[Exchange], view: str = "") -> Iterator[str]:
    """The lines of each conversation in turn. `view` has been shown already, so it is only named."""
    conversations = conversations_of(exchanges, view)
    for number, conversation in enumerate(conversations, 1):
        yield f"\nConversation {number} of {len(conversations)}"
        for said in conversation:
            yield _line(said.speaker, said.text)
            for verdict in said.verdicts:
                yield _line("gate", f"{verdict.decision} ({verdict.source}): {verdict.reason}")


def conversations_of(exchanges: Iterable[Exchange], view: str = "") -> list[list[Said]]:
    """What was said in each agent run."""
    conversations: list[_Conversation] = []
    calls: dict[str, Said] = {}
    shown_in: dict[str, _Conversation] = {}
    identities: dict[int, str] = {}
    made: list[Said] = []
    for exchange in _in_one_form(exchanges):  # The list keeps the messages alive, and so their ids apart.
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
            answer = list(_said(exchange.answer, view))
            conversation.lines += answer
            calls |= {said.call_id: said for said in answer if said.call_id}
            made += [said for said in answer if said.kind == "call"]
            shown_in[_identity(exchange.answer)] = conversation
        for verdict in exchange.verdicts:
            if call := calls.get(verdict.call_id) or _call_judged(verdict, made):
                call.verdicts.append(verdict)
    return [conversation.lines for conversation in conversations]


def _in_one_form(exchanges: Iterable[Exchange]) -> list[Exchange]:
    reader = DialectReader()
    translated = []
    for exchange in exchanges:
        request, answer = reader.exchange(exchange.request, exchange.answer)
        translated.append(replace(exchange, request=request, answer=answer))
    return translated


def _call_judged(verdict: VerdictNote, made: list[Said]) -> Said | None:
    """The last call that a verdict without an id fits, as one from `permit` is. Its arguments may be cut."""
    if verdict.call_id:
        return None
    start = verdict.arguments.removesuffix("…")
    return next(
        (call for call in reversed(made) if call.tool == verdict.tool and call.text.startswith(start)), None
    )


def _changed_settings(request: dict[str, Any], named: dict[str, str]) -> list[Said]:
    parameters = request.get("parameters", {})
    tools = (*parameters.get("function_tools", ()), *parameters.get("output_tools", ()))
    instructions = [part["content"] for part in parameters.get("instruction_parts", ())]
    settings = {
        "to": request["model"],
        "settings": _text(request["settings"]) if request.get("settings") else "",
        "tools": ", ".join(tool["name"] for tool in tools),
        "instructions": "\n\n".join(instructions),
    }
    changed = [Said(name, text, "setting") for name, text in settings.items() if text != named.get(name, "")]
    named.update(settings)
    return changed


def _said(message: dict[str, Any], view: str) -> Iterator[Said]:
    for part in message["parts"]:
        kind, tool = part["part_kind"], part.get("tool_name")
        if kind.endswith("tool-call"):
            arguments = _text(part.get("args") or {})
            yield Said(f"model, calling {tool}", arguments, "call", str(tool), part.get("tool_call_id"))
        elif tool:
            yield Said(f"tool {tool}", _text(part.get("content")), "result", tool)
        elif kind == "user-prompt" and isinstance(part["content"], list):
            yield Said("user", "\n".join(_item(item, view) for item in part["content"]))
        else:
            text = _text(part.get("content") or "")
            yield Said(_SPEAKERS.get(kind, kind), text.replace(view, VIEW_ABOVE) if view else text)


def _item(item: Any, view: str) -> str:
    if isinstance(item, dict) and item.get("kind") == "text-content":
        item = item["content"]
    return VIEW_ABOVE if view and item == view else _text(item)


def _line(speaker: str, text: str) -> str:
    """Further lines are indented, so that no text can pass for another speaker's."""
    first, _, rest = f"[{speaker}] {text}".partition("\n")
    return f"{first}\n{textwrap.indent(rest, '    ')}" if rest else first


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _identity(message: dict[str, Any]) -> str:
    """The same for an answer, and for that answer as a later request holds it."""
    fields = ("part_kind", "tool_name", "tool_call_id", "args", "content")
    said = [part for part in message["parts"] if part["part_kind"] != "thinking"]  # It may not be sent back.
    parts = [[part.get(name) for name in fields] for part in said]
    return json.dumps([message.get("provider_response_id"), parts])
