"""Where a step's view stands among an agent's messages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic_ai import ModelMessage, ModelRequest, TextContent, UserContent, UserPromptPart
from pydantic_ai.messages import post_compaction_window

from prefect_agentcore.permissions import NOT_FROM_THE_USER

_Prompt = tuple[int, int, UserPromptPart]
"""A message's index, and the position of the part in it."""


def with_view(messages: list[ModelMessage], view: str) -> list[ModelMessage]:
    """The view opens the first user turn that is sent, so each request starts as the one before it did.

    What comes before a compaction is not sent.
    """
    if not view:
        return messages
    start = len(messages) - len(post_compaction_window(messages))
    if start == 0:
        return with_view_at(messages, view, 0)
    return with_view_at(without_added_view(messages), view, start)


def with_view_at(messages: list[ModelMessage], view: str, start: int) -> list[ModelMessage]:
    """With the view in the first user turn from `start` on, unless a turn there holds it already."""
    prompts = [prompt for prompt in _user_prompts(messages) if prompt[0] >= start]
    if not view or any(view in _text(item) for *_, part in prompts for item in _items(part)):
        return messages
    told = TextContent(view, metadata=dict(NOT_FROM_THE_USER))
    if prompts:
        index, position, part = prompts[0]
        return _with_part(messages, index, position, replace(part, content=[told, *_items(part)]))
    for index in range(start, len(messages)):
        if isinstance(messages[index], ModelRequest):
            return _with_part(messages, index, len(messages[index].parts), UserPromptPart([told]))
    return [*messages[:start], ModelRequest([UserPromptPart([told])]), *messages[start:]]


def without_added_view(messages: list[ModelMessage]) -> list[ModelMessage]:
    """The messages as they were before `with_view`."""
    for index, position, part in _user_prompts(messages):
        items = [item for item in _items(part) if getattr(item, "metadata", None) != NOT_FROM_THE_USER]
        if len(items) < len(_items(part)):
            return _with_part(messages, index, position, replace(part, content=items) if items else None)
    return messages


def without_view(messages: list[ModelMessage], view: str) -> list[ModelMessage]:
    """The messages for a judge. A step may paste the view into its prompt, as if the user had said it."""
    if not view:
        return messages
    for index, position, part in _user_prompts(messages):
        if any(view in _text(item) for item in _items(part)):
            content = [
                _text(item).replace(view, "") if view in _text(item) else item for item in _items(part)
            ]
            messages = _with_part(messages, index, position, replace(part, content=content))
    return messages


def _user_prompts(messages: list[ModelMessage]) -> Iterator[_Prompt]:
    for index, message in enumerate(messages):
        for position, part in enumerate(message.parts):
            if isinstance(part, UserPromptPart):
                yield index, position, part


def _with_part(
    messages: list[ModelMessage], index: int, position: int, part: UserPromptPart | None
) -> list[ModelMessage]:
    """A copy with one part replaced, added or removed. The originals are the agent's history."""
    message = messages[index]
    assert isinstance(message, ModelRequest)
    parts = [*message.parts[:position], *filter(None, [part]), *message.parts[position + 1 :]]
    return [*messages[:index], replace(message, parts=parts), *messages[index + 1 :]]


def _items(part: UserPromptPart) -> Sequence[UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content


def _text(item: UserContent) -> str:
    if isinstance(item, TextContent):
        return item.content
    return item if isinstance(item, str) else ""
