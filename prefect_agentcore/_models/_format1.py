"""Finding the model calls that format 1 stored. Its key is a digest of the whole request, as JSON."""

from __future__ import annotations

from typing import Any

from pydantic_ai.messages import ModelMessage, post_compaction_window

from prefect_agentcore._common import digest
from prefect_agentcore._models._json import sent_message
from prefect_agentcore._models._view import with_view_at, without_added_view
from prefect_agentcore.agents import CallLog, Repeat


def format1_repeat(
    calls: CallLog, base_url: str | None, head: dict[str, Any], messages: list[ModelMessage], view: str
) -> Repeat:
    """Number a request as format 1 would. `view` is what the agent is told, if anything."""
    if view and len(post_compaction_window(messages)) < len(messages):
        # Format 1 put the view in the very first user turn, even where that was not sent.
        messages = with_view_at(without_added_view(messages), view, 0)
    request = {**head, "messages": [sent_message(message) for message in messages]}
    return calls.next_repeat(digest(base_url, request))


def format1_key(calls: CallLog, repeat: Repeat) -> str | None:
    """The key of the stored call. Format 1 counted failed tries too, so its numbers have gaps."""
    stored = {key for key in calls.format1_keys if key.startswith(f"{repeat.request}.")}
    in_order = sorted(stored, key=lambda key: int(key.rpartition(".")[2]))
    if repeat.number > len(in_order):
        return None
    return in_order[repeat.number - 1]
