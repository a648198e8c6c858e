"""Reading and extending Claude Code's transcript: a list of entries, each of which names its parent.

An answer is one entry for each of its blocks. All of them are written together, once the answer is whole.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from itertools import groupby
from typing import Any

Entry = dict[str, Any]
Block = dict[str, Any]

IS_PROMPT = "agentcorePrompt"
"""Our mark on the entry that holds a query's prompt. Claude Code writes other user entries by itself."""
MADE_UP_MODEL = "<synthetic>"
"""The model of an answer that Claude Code wrote by itself, as for an error."""

_STOP_NOTES = ("hook_deferred_tool", "hook_stopped_continuation")


def belongs_to_conversation(entry: Entry) -> bool:
    """Bookkeeping does not, and neither does anything that would keep a resumed session from going on."""
    match entry["type"]:
        case "assistant":
            return bool(entry["message"].get("model") != MADE_UP_MODEL)
        case "attachment":
            return entry["attachment"]["type"] not in _STOP_NOTES
        case "system":
            return "compact" in entry.get("subtype", "")
    return bool(entry["type"] == "user")


def blocks_of(entry: Entry, kind: str) -> list[Block]:
    content = entry.get("message", {}).get("content")
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def result_ids(entries: Sequence[Entry]) -> set[str]:
    return {block["tool_use_id"] for entry in entries for block in blocks_of(entry, "tool_result")}


def answers_in(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The entries of each answer."""
    said = [entry for entry in entries if entry["type"] == "assistant"]
    return [list(answer) for _, answer in groupby(said, key=request_of)]


def request_of(entry: Entry) -> str:
    """Names the request that an entry answers."""
    return str(entry.get("requestRef") or entry["message"]["id"])


def whole_answer(answer: Sequence[Entry]) -> dict[str, Any]:
    """As the Messages API gives it."""
    content = [block for entry in answer for block in entry["message"]["content"]]
    return {**answer[-1]["message"], "content": content}


def open_calls(entries: Sequence[Entry]) -> list[Block]:
    """The last answer's tool calls that have no result."""
    settled = result_ids(entries)
    calls = [
        call
        for answer in answers_in(entries)[-1:]
        for entry in answer
        for call in blocks_of(entry, "tool_use")
    ]
    return [call for call in calls if call["id"] not in settled]


def as_api_messages(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """For the gate and for `told`. Only a prompt is the user's words."""
    messages = []
    for entry in entries:
        if entry["type"] == "assistant":
            messages.append({"role": "assistant", "content": entry["message"]["content"]})
        elif results := blocks_of(entry, "tool_result"):
            messages.append({"role": "user", "content": results})
        elif entry["type"] == "user":
            role = "user" if entry.get(IS_PROMPT) else "system"
            messages.append({"role": role, "content": entry["message"]["content"]})
    return messages


def result_entry(after: Entry, call_id: str, text: str, *, is_error: bool) -> Entry:
    result = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}
    return _entry_like(after, type="user", message={"role": "user", "content": [result]})


def for_resuming(entries: Sequence[Entry], call: Block | None) -> list[Entry]:
    """The transcript from which Claude Code goes on. Given one of the open calls, it makes that call first.

    It does so only for a call that a hook has deferred, so the call is marked as one.
    """
    kept = list(entries)
    while kept and kept[-1]["type"] == "attachment":  # They were for a request that got no answer.
        kept.pop()
    if call:
        mark = {"toolUseID": call["id"], "toolName": call["name"], "toolInput": call["input"]}
        mark |= {"type": "hook_deferred_tool", "hookEvent": "PreToolUse", "hookName": "settings"}
        kept.append(_entry_like(kept[-1], type="attachment", attachment=mark))

    # Entries were left out, and parallel calls make branches, so they are chained anew.
    chained: list[Entry] = []
    for entry in kept:
        starts_afresh = not chained or entry.get("subtype") == "compact_boundary"
        chained.append({**entry, "parentUuid": None if starts_afresh else chained[-1]["uuid"]})
    return chained


def _entry_like(other: Entry, **fields: Any) -> Entry:
    place = {name: other[name] for name in ("sessionId", "timestamp", "cwd", "isSidechain")}
    return {**place, "uuid": str(uuid.uuid4()), **fields}
