"""One message of any dialect, as pydantic-ai's parts. The dialects share most shapes, so they go by shape.

It never refuses: what it does not know is shown as JSON, and never as the user's.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Part = dict[str, Any]

_KINDS = {
    **dict.fromkeys(("user", "human"), "user-prompt"),
    **dict.fromkeys(("assistant", "ai", "AIMessageChunk", "model"), "text"),
    **dict.fromkeys(("system", "developer"), "system-prompt"),
}
_RESULT_ROLES = ("tool", "function")
_TEXT_TYPES = ("", "text", "input_text", "output_text", "summary_text", "reasoning_text")


def parts_of(message: Any) -> tuple[bool, list[Part]]:
    """Whether the model wrote the message, and its parts."""
    if isinstance(message, str):
        return False, list(_block("user-prompt", message))
    if not isinstance(message, dict):
        return False, [{"part_kind": "data", "content": message}]
    if message.keys() == {"type", "data"} and isinstance(message["data"], dict):  # LangChain's wrapping.
        message = {"type": message["type"], **message["data"]}

    role = str(message.get("role") or message.get("type") or ("user" if "parts" in message else "data"))
    if role in _RESULT_ROLES and "parts" not in message:
        return False, [_result(message.get("name"), message.get("tool_call_id"), message.get("content"))]
    if role not in _KINDS:  # An item of the Responses API stands by itself.
        parts = list(_block("data", message))
        return any(part["part_kind"] in ("tool-call", "thinking") for part in parts), parts

    kind = _KINDS[role]
    blocks = [*as_list(message.get("content") or message.get("parts")), *as_list(message.get("refusal"))]
    parts = [part for block in blocks for part in _block(kind, block)]
    # LangChain lists a call both in the content and under `tool_calls`.
    listed = {part["tool_call_id"] for part in parts if part["part_kind"] == "tool-call"}
    for call in [*as_list(message.get("tool_calls")), *as_list(message.get("function_call"))]:
        if isinstance(call, dict) and (part := _call(call))["tool_call_id"] not in listed:
            parts.append(part)
    return kind == "text", parts


def text_of(content: Any) -> Any:
    """The text of content that holds nothing else. Any other content is given back as it is."""
    if isinstance(content, dict) and "parts" in content:
        content = content["parts"]
    if isinstance(content, list) and content and all(map(_is_text, content)):
        return "\n".join(block["text"] for block in content)
    return content


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _block(kind: str, block: Any) -> Iterator[Part]:
    if isinstance(block, str):
        block = {"text": block}
    if not isinstance(block, dict):
        yield {"part_kind": "data", "content": block}
        return
    type_ = str(block.get("type", ""))
    if _is_text(block):
        if block["text"]:
            yield {"part_kind": "thinking" if block.get("thought") else kind, "content": block["text"]}
    elif type_ in ("thinking", "redacted_thinking", "reasoning"):
        thought = block.get("thinking") or block.get("reasoning") or text_of(block.get("summary"))
        yield {"part_kind": "thinking", "content": thought or "(not shown)"}
    elif type_.endswith(("tool_use", "_call")):
        yield _call(block)
    elif type_.endswith(("_result", "_call_output")):
        call_id = block.get("tool_use_id") or block.get("call_id")
        yield _result(None, call_id, block.get("content", block.get("output")))
    elif isinstance(call := block.get("functionCall"), dict):
        yield _call(call)
    elif isinstance(result := block.get("functionResponse"), dict):
        yield _result(result.get("name"), result.get("id"), result.get("response"))
    else:
        yield {"part_kind": "data", "content": block}


def _is_text(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and block.get("type", "") in _TEXT_TYPES
    )


def _call(call: dict[str, Any]) -> Part:
    inner = call.get("function") or call.get("custom")
    fields = inner if isinstance(inner, dict) else call
    arguments: Any = next(filter(None, map(fields.get, ("arguments", "args", "input", "action"))), {})
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # A model may send anything.
            arguments = json.loads(arguments)
    return {
        "part_kind": "tool-call",
        "tool_name": str(fields.get("name") or call.get("type")),
        "tool_call_id": _as_id(call.get("call_id") or call.get("id")),
        "args": arguments,
    }


def _result(tool: Any, call_id: Any, content: Any) -> Part:
    return {
        "part_kind": "tool-return",
        "tool_name": str(tool or ""),
        "tool_call_id": _as_id(call_id),
        "content": text_of(content),
    }


def _as_id(value: Any) -> str | None:
    return str(value) if value else None
