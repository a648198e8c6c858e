"""A streamed answer as the body that it would have had unstreamed, for the bill and for people.

A replay sends the stream's own bytes, so nothing that a fold leaves out is lost to the SDK.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from prefect_agentcore.runs import Dialect

Json = dict[str, Any]

DONE: Json = {"type": "[DONE]"}
"""Stands for the last line of a chat stream, which is no JSON."""
_RESPONSE_ENDINGS = ("response.completed", "response.incomplete")
"""An incomplete response is whole: it has used up its tokens."""
_CLOSING_TYPES = (DONE["type"], "message_stop", *_RESPONSE_ENDINGS)


def is_closing(event: Json) -> bool:
    """Whether nothing of the answer follows. An SDK may close the stream here, before the body ends."""
    return event.get("type") in _CLOSING_TYPES


def is_error(body: Json) -> bool:
    """Whether an event, or an answer with a good status, reports a failure."""
    return (
        bool(body.get("error"))
        or body.get("type") == "error"
        or body.get("status") in ("failed", "cancelled")
    )


def fold(dialect: Dialect, events: Sequence[Json]) -> tuple[Json, bool]:
    """The body so far, and whether the events say that it is whole."""
    try:
        body, is_whole = _FOLDS[dialect](events)
    except (LookupError, TypeError, AttributeError):  # They are not what this endpoint sends.
        return {}, False
    return body, is_whole and not any(map(is_error, events))


def _chat(events: Sequence[Json]) -> tuple[Json, bool]:
    body: Json = {}
    by_index: defaultdict[int, list[Json]] = defaultdict(list)
    for event in events:
        body |= {name: event[name] for name in ("id", "model", "created", "usage") if event.get(name)}
        for choice in event.get("choices") or ():
            by_index[choice.get("index", 0)].append(choice)
    body["choices"] = choices = [_choice(index, pieces) for index, pieces in sorted(by_index.items())]
    has_ended = DONE in events[-1:] or all(choice["finish_reason"] for choice in choices)
    return body, bool(choices) and has_ended


def _choice(index: int, pieces: list[Json]) -> Json:
    deltas = [piece.get("delta") or {} for piece in pieces]
    message: Json = {"role": "assistant", "content": _joined(deltas, "content") or None}
    if refusal := _joined(deltas, "refusal"):
        message["refusal"] = refusal
    calls: defaultdict[object, list[Json]] = defaultdict(list)
    for delta in deltas:
        for call in delta.get("tool_calls") or ():
            calls[call.get("index", call.get("id"))].append(call)
    if calls:
        message["tool_calls"] = [_tool_call(call) for call in calls.values()]
    return {"index": index, "message": message, "finish_reason": _last(pieces, "finish_reason")}


def _tool_call(pieces: list[Json]) -> Json:
    functions = [piece.get("function") or {} for piece in pieces]
    function = {"name": _last(functions, "name"), "arguments": _joined(functions, "arguments")}
    return {"id": _last(pieces, "id"), "type": "function", "function": function}


def _response(events: Sequence[Json]) -> tuple[Json, bool]:
    body = _last(events, "response") or {}
    if not body.get("output"):  # Some services give the items only one by one.
        items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        body = {**body, "output": items}
    return body, any(event.get("type") in _RESPONSE_ENDINGS for event in events)


def _message(events: Sequence[Json]) -> tuple[Json, bool]:
    body: Json = {}
    blocks: dict[int, tuple[Json, list[Json]]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                body = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = event["content_block"], []
            case "content_block_delta":
                blocks[event["index"]][1].append(event["delta"])
            case "message_delta":
                counts = {name: count for name, count in event.get("usage", {}).items() if count is not None}
                body |= {**event["delta"], "usage": body.get("usage", {}) | counts}
    body["content"] = [_content_block(start, deltas) for start, deltas in blocks.values()]
    return body, any(event.get("type") == "message_stop" for event in events)


def _content_block(start: Json, deltas: list[Json]) -> Json:
    block = dict(start)
    for name in ("text", "thinking", "signature"):
        if text := _joined(deltas, name):
            block[name] = block.get(name, "") + text
    if arguments := _joined(deltas, "partial_json"):
        block["input"] = arguments
        with suppress(ValueError):  # The model ran out of tokens halfway.
            block["input"] = json.loads(arguments)
    return block


def _generation(events: Sequence[Json]) -> tuple[Json, bool]:
    body: Json = {}
    candidates: defaultdict[int, Json] = defaultdict(dict)
    parts: defaultdict[int, list[Json]] = defaultdict(list)
    for event in events:
        body |= event
        for candidate in event.get("candidates") or ():
            index = candidate.get("index", 0)
            candidates[index] |= candidate
            for part in candidate.get("content", {}).get("parts") or ():
                _add_part(parts[index], part)
    body["candidates"] = [
        {**candidate, "content": {"role": "model", "parts": parts[index]}}
        for index, candidate in sorted(candidates.items())
    ]
    if not candidates:
        return body, "blockReason" in body.get("promptFeedback", {})
    return body, all(candidate.get("finishReason") for candidate in candidates.values())


def _add_part(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
        parts[-1] = {**last, **part, "text": last["text"] + part["text"]}
    else:
        parts.append(part)


def _joined(pieces: Sequence[Json], name: str) -> str:
    return "".join(piece[name] for piece in pieces if isinstance(piece.get(name), str))


def _last(pieces: Sequence[Json], name: str) -> Any:
    return next((piece[name] for piece in reversed(pieces) if piece.get(name)), None)


_FOLDS: dict[Dialect, Callable[[Sequence[Json]], tuple[Json, bool]]] = {
    "openai-chat": _chat,
    "openai-responses": _response,
    "anthropic": _message,
    "gemini": _generation,
}
