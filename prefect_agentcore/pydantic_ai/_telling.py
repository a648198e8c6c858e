"""Giving an agent the step's view: in the first user turn, and through a look-up for what did not fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic_ai import ModelMessage, ModelRequest, TextContent, UserContent, UserPromptPart

from prefect_agentcore._common import InvalidInputError, one_line
from prefect_agentcore.hooks import current_results
from prefect_agentcore.permissions import NOT_FROM_THE_USER
from prefect_agentcore.results import Fact, ResultsView, key_of, render_fact

_FACTS_A_PAGE = 50


def running_view() -> ResultsView | None:
    """The view of the step or the hooked task that is running."""
    try:
        return current_results()
    except InvalidInputError:
        return None


def with_view(messages: list[ModelMessage], view: str) -> list[ModelMessage]:
    """The view opens the first user turn, so each request starts as the one before it did."""
    prompts = list(_user_prompts(messages))
    if not view or any(view in _text(item) for *_, part in prompts for item in _items(part)):
        return messages
    told = TextContent(view, metadata=dict(NOT_FROM_THE_USER))
    if prompts:
        index, position, part = prompts[0]
        return _with_part(messages, index, position, replace(part, content=[told, *_items(part)]))
    return _with_part(messages, 0, len(messages[0].parts), UserPromptPart([told]))


def without_view(messages: list[ModelMessage], view: str) -> list[ModelMessage]:
    """A step may paste the view into its own prompt, where it would pass for the user's words."""
    for index, position, part in _user_prompts(messages) if view else ():
        content = [_text(item).replace(view, "") if view in _text(item) else item for item in _items(part)]
        messages = _with_part(messages, index, position, replace(part, content=content))
    return messages


def hides_facts(view: ResultsView) -> bool:
    shown = {line.removesuffix(" (reported)") for line in view.prompt.split("\n")}
    return any(render_fact(fact) not in shown for fact in view.facts())


def look_up(view: ResultsView, *, name: str | None, kind: str | None, step: str | None, skip: int) -> str:
    def matches(fact: Fact) -> bool:
        return kind in (None, "", fact.kind) and (name or "").casefold() in fact.name.casefold()

    found = [
        f"{render_fact(fact, reported=key_of(fact) in entry.reported)}; from {one_line(entry.label)}"
        for entry in view.entries()
        if step in (None, "", entry.step, entry.label)
        for fact in filter(matches, entry.facts)
    ]
    page = found[skip : skip + _FACTS_A_PAGE]
    if (rest := len(found) - skip - len(page)) > 0:
        page.append(f"({rest} more: narrow the search, or set skip to {skip + _FACTS_A_PAGE}.)")
    return "\n".join(page) or "No fact matches."


def _user_prompts(messages: list[ModelMessage]) -> Iterator[tuple[int, int, UserPromptPart]]:
    for index, message in enumerate(messages):
        for position, part in enumerate(message.parts):
            if isinstance(part, UserPromptPart):
                yield index, position, part


def _with_part(
    messages: list[ModelMessage], index: int, position: int, part: UserPromptPart
) -> list[ModelMessage]:
    """A copy: the originals are the agent's history."""
    message = messages[index]
    if not isinstance(message, ModelRequest):
        return [ModelRequest([part]), *messages]
    parts = [*message.parts[:position], part, *message.parts[position + 1 :]]
    return [*messages[:index], replace(message, parts=parts), *messages[index + 1 :]]


def _items(part: UserPromptPart) -> Sequence[UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content


def _text(item: UserContent) -> str:
    return item.content if isinstance(item, TextContent) else item if isinstance(item, str) else ""
