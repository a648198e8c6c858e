"""What adapters do to messages. In every provider's form, their content is a text or a list of parts."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_jsonable_python

from prefect_agentcore.agents._tickets import Ticketing


def as_json(value: Any) -> Any:
    """A copy. An object that is no data is named by its class, since its `repr` may hold an address."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=lambda other: f"({type(other).__name__})")


def holds_text(content: Any, text: str) -> bool:
    if isinstance(content, list):
        return any(holds_text(part, text) for part in content)
    if isinstance(content, dict):
        content = content.get("text")
    return isinstance(content, str) and text in content


def opened_by(content: str | list[Any], text: str, *, text_type: str = "text") -> list[Any]:
    """The content, with `text` as a part before it."""
    parts = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    return [{"type": text_type, "text": text}, *parts]


def with_tickets(content: Any, ticketing: Ticketing) -> Any:
    """A tool's result, with a notice in place of each large text. It may wait for the store."""
    if isinstance(content, str):
        return ticketing.text(content)
    if isinstance(content, list):
        return [with_tickets(part, ticketing) for part in content]
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return {**content, "text": ticketing.text(content["text"])}
    return content
