"""Transcripts in the formats that agents keep, sorted into lanes by who really wrote each part."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.permissions._untrusted import blank_untrusted

Role = Literal["user", "assistant", "tool_call", "tool", "system"]

# As the `metadata` of a text part, this marks what an application put into a user turn.
NOT_FROM_THE_USER: Mapping[str, str] = {"agentcore_role": "system"}

_ROLES: dict[str, Role] = {role: role for role in get_args(Role)} | {
    "developer": "system",
    "function": "tool",
    "model": "assistant",
    "human": "user",
    "ai": "assistant",
}
_LANGCHAIN_TYPES: dict[str, Role] = {
    **{name: _ROLES[name] for name in ("human", "ai", "system", "tool", "function")},
    "HumanMessageChunk": "user",
    "AIMessageChunk": "assistant",
    "SystemMessageChunk": "system",
    "ToolMessageChunk": "tool",
}
_ITEM_ENDINGS = ("_call", "_call_output", "_result", "tool_use")
_SILENT_ITEMS = frozenset(
    {
        "reasoning",
        "compaction",
        "item_reference",
        "mcp_list_tools",
        "mcp_approval_request",
        "mcp_approval_response",
    }
)
"""Items of OpenAI's Responses API that hold no words of anyone's."""
_FRAMEWORK_TAG = r"(?:system[-_]reminder|environment_context|task-notification|local-command-stdout)"
_FRAMEWORK_OPENS = re.compile(rf"<{_FRAMEWORK_TAG}\b", re.IGNORECASE)
_FRAMEWORK_CLOSES = re.compile(rf"</{_FRAMEWORK_TAG}>", re.IGNORECASE)


@dataclass(frozen=True)
class Message:
    """One entry of a transcript.

    Attributes:
        role: "user" for what a person wrote, the only lane with authority; "assistant" for the agent's
            prose; "tool_call" for a call it made; "tool" for a result; "system" for an application's text.
        content: The text.
    """

    role: Role
    content: str

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise InvalidInputError(f"{self.role!r} is not a role. Use one of {', '.join(get_args(Role))}.")
        if not isinstance(self.content, str):
            raise InvalidInputError(f"A message's content must be text, not {type(self.content).__name__}.")


def as_messages(transcript: Iterable[object]) -> list[Message]:
    """Convert our own messages, or OpenAI's, Anthropic's, Gemini's, LangChain's or pydantic-ai's."""
    if isinstance(transcript, str | bytes | Mapping) or not isinstance(transcript, Iterable):
        raise InvalidInputError("A transcript must be a list of messages.")
    messages: list[Message] = []
    for number, entry in enumerate(transcript, 1):
        try:
            messages.extend(message for message in _entry(entry) if message.content.strip())
        except (InvalidInputError, TypeError) as error:
            raise InvalidInputError(f"Cannot read message {number} of the transcript: {error}") from None
    return messages


def _entry(entry: object) -> Iterator[Message]:
    if isinstance(entry, tuple) and len(entry) == 2:  # LangChain's short form.
        entry = {"role": entry[0], "content": entry[1]}
    role, kind, parts = _field(entry, "role"), _field(entry, "type"), _field(entry, "parts")
    if parts is not None and _field(entry, "kind") in ("request", "response"):
        yield from _pydantic_ai_parts(list(parts), merged=_field(entry, "run_id") is None)
    elif role in _ROLES and parts is not None:
        yield from _gemini_parts(_ROLES[role], parts)
    elif role in _ROLES:
        yield from _chat_message(_ROLES[role], entry)
    elif role is None and kind in _LANGCHAIN_TYPES:
        yield from _langchain_message(_LANGCHAIN_TYPES[kind], _field(entry, "data") or entry)
    elif isinstance(kind, str):
        yield from _item(kind, entry)
    else:
        raise InvalidInputError(f"it needs a `role` among {', '.join(_ROLES)}, or pydantic-ai's `parts`.")


def _chat_message(role: Role, entry: object) -> Iterator[Message]:
    content = list(_content(role, _field(entry, "content")))
    yield from content
    for call in _field(entry, "tool_calls") or ():
        made = _call(_field(call, "function") or _field(call, "custom") or call)
        if made not in content:  # LangChain lists a call in both places.
            yield made
    if call := _field(entry, "function_call"):
        yield _call(call)


def _langchain_message(role: Role, entry: object) -> Iterator[Message]:
    # Its middleware puts a model's summary of the conversation into a human message, and marks it so.
    if role == "user" and _field(_field(entry, "additional_kwargs"), "lc_source"):
        role = "system"
    yield from _chat_message(role, entry)


def _gemini_parts(role: Role, parts: Iterable[object]) -> Iterator[Message]:
    for part in parts:
        if call := _field(part, "functionCall") or _field(part, "function_call"):
            yield _call(call)
        elif result := _field(part, "functionResponse") or _field(part, "function_response"):
            yield Message("tool", _text(_field(result, "response")))
        else:
            text = part if isinstance(part, str) else _field(part, "text")
            yield from _block(role, text if isinstance(text, str) else {"type": "data"})


def _item(kind: str, entry: object) -> Iterator[Message]:
    """An item of OpenAI's Responses API, or something unknown."""
    if kind.endswith(_ITEM_ENDINGS) or kind in _SILENT_ITEMS:
        yield from _block("assistant", entry)
        return
    warnings.warn(
        f"The gate does not know messages of type {kind!r}, so it takes none for the user's words. "
        "If a person wrote it, give it the role 'user'.",
        stacklevel=2,
    )
    yield Message("system", _text(_field(entry, "content") or _field(entry, "text")) or f"({kind})")


def _pydantic_ai_parts(parts: list[object], *, merged: bool) -> Iterator[Message]:
    user_lane: Role = "user"
    # The request that ends one run, by acknowledging its output, is merged with the next run's prompt.
    ends_with_prompt = merged and any(_field(part, "tool_kind") == "output" for part in parts)
    for part in parts:
        kind, content = str(_field(part, "part_kind")), _field(part, "content")
        if kind.endswith("-call"):
            yield _call(part)
        elif kind.endswith("-return"):
            yield Message("tool", _text(content))
            user_lane = "tool"  # A tool's extra content travels as a user prompt behind its result.
        elif kind == "user-prompt":
            yield from _content("user" if ends_with_prompt and part is parts[-1] else user_lane, content)
        else:
            yield Message("assistant" if kind in ("text", "thinking") else "system", _text(content))


def _content(role: Role, content: object) -> Iterator[Message]:
    for block in content if isinstance(content, list | tuple) else [content]:
        if block is not None:
            yield from _block(role, block)


def _block(role: Role, block: object) -> Iterator[Message]:
    if isinstance(block, str):
        yield from _user_turn(block) if role == "user" else [Message(role, block)]
        return
    kind = str(_field(block, "type") or _field(block, "kind"))
    if kind.endswith(("tool_use", "_call")):
        yield _call(block)
    elif kind.endswith(("_result", "_call_output")):
        yield Message("tool", _text(_field(block, "content") or _field(block, "output")))
    elif kind in ("text", "input_text", "output_text", "text-content"):
        injected = _field(block, "metadata") == NOT_FROM_THE_USER
        text = _text(_field(block, "text") or _field(block, "content"))
        yield from _block("system" if injected else role, text)
    else:  # An image, a document or data: whatever it says, the user did not type it.
        yield Message("system" if role == "user" else role, f"({kind})")


def _user_turn(text: str) -> Iterator[Message]:
    """Split off a harness's notes, up to the last closing tag: a note may quote a forged one."""
    own = blank_untrusted(text)  # A tag in quoted text must not hide what the user wrote after it.
    opens = _FRAMEWORK_OPENS.search(own)
    if opens is None:
        yield Message("user", text)
        return
    end = max((tag.end() for tag in _FRAMEWORK_CLOSES.finditer(own, opens.start())), default=len(text))
    if _FRAMEWORK_OPENS.search(own, end):
        end = len(text)
    yield Message("user", text[: opens.start()].strip())
    yield Message("system", text[opens.start() : end])
    yield Message("user", text[end:].strip())


def _call(call: object) -> Message:
    name = _field(call, "name") or _field(call, "tool_name") or _field(call, "type")
    found = (_field(call, key) for key in ("arguments", "args", "input", "action"))
    return Message("tool_call", f"{name} {_text(next(filter(None, found), {}))}")


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    except (ValueError, RecursionError):
        return "(data that cannot be shown)"


def _field(item: object, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
