"""How the prompts of one step differ between two runs."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

_SPEAKERS = {"system-prompt": "system", "user-prompt": "user"}
_MAX_LINES = 40
_MAX_COMPARED_LINES = 5000


def prompt_difference(before: Iterable[Any], after: Iterable[Any], views: Iterable[str]) -> tuple[str, ...]:
    """The lines that differ in the requests' instructions and prompts, with one line around them.

    Args:
        views: What the step was told of earlier steps. That is compared by itself, so it is left out.
    """
    told = [view for view in views if view]
    old, new = _lines(before, told), _lines(after, told)
    if not (old and new):
        return ()
    _, _, _, *lines = [*difflib.unified_diff(old, new, n=1, lineterm="")] or ["", "", ""]
    shown = ["…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]
    if len(shown) > _MAX_LINES:
        return (
            *shown[:_MAX_LINES],
            f"… and {len(shown) - _MAX_LINES:,} more lines. `told` gives each whole.",
        )
    return tuple(shown)


def _lines(requests: Iterable[Any], views: list[str]) -> list[str]:
    """Each prompt once, though every later request of a conversation repeats it."""
    lines = []
    for speaker, text in dict.fromkeys(prompt for request in requests for prompt in _prompts(request)):
        for view in views:
            text = text.replace(view, "")
        if text.strip():
            lines += [f"[{speaker}]", *text.strip("\n").splitlines()]
    return lines[:_MAX_COMPARED_LINES]


def _prompts(request: dict[str, Any]) -> Iterator[tuple[str, str]]:
    parameters = request.get("parameters", {})
    for part in parameters.get("instruction_parts") or ():
        yield "instructions", part["content"]
    for tool in parameters.get("function_tools") or ():
        yield f"tool {tool['name']}", tool.get("description") or ""
    for message in request.get("messages", ()):
        for part in message.get("parts", ()):
            if speaker := _SPEAKERS.get(part.get("part_kind")):
                yield from ((speaker, text) for text in _texts(part.get("content")))


def _texts(content: Any) -> list[str]:
    items = content if isinstance(content, list) else [content]
    texts = (item.get("content") if isinstance(item, dict) else item for item in items)
    return [text for text in texts if isinstance(text, str)]
