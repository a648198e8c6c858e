"""LangChain's messages as JSON."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import BaseMessage

from prefect_agentcore.agents import as_json

ANSWER_ID = "agentcore_answer"
"""In a message's `response_metadata`: names the answer in every attempt, and so its tool calls."""

_ASKING_FIELDS = {
    "type",
    "role",
    "content",
    "name",
    "tool_calls",
    "tool_call_id",
    "status",
    "additional_kwargs",
}
_RANDOM_ID = "lc_"


def stored_message(message: BaseMessage) -> dict[str, Any]:
    fields: dict[str, Any] = as_json(message.model_dump())
    return fields


def asked_by(message: BaseMessage) -> dict[str, Any]:
    """What a model is given of the message, without the ids that LangChain makes up."""
    fields = as_json(message.model_dump(include=_ASKING_FIELDS))
    for part in fields["content"] if isinstance(fields["content"], list) else ():
        if isinstance(part, dict) and str(part.get("id")).startswith(_RANDOM_ID):
            del part["id"]
    return {name: value for name, value in fields.items() if value or name == "content"}
