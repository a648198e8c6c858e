"""A tool's result, to the form that is stored and back."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from pydantic_ai import (
    BinaryContent,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRetry,
    TextContent,
    ToolFailed,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)

from prefect_agentcore._models import message_json
from prefect_agentcore.agents import Ticketing, ToolOutcome

_MAX_FILE_BYTES = 5 * 2**20
"""Images and documents up to this size still go to the model, which could not read them by range."""


def is_small_text(result: Any, ticketing: Ticketing) -> bool:
    return isinstance(result, str) and ticketing.fits(result)


def outcome_of(result: Any, ticketing: Ticketing) -> ToolOutcome:
    """What is stored of a result or an error. Large parts become tickets."""
    if isinstance(result, ModelRetry):
        return ToolOutcome("retry", ticketing.text(result.message))
    if isinstance(result, ToolFailed):
        return ToolOutcome("failed", ticketing.text(result.message))
    small = _shrunk(result if isinstance(result, ToolReturn) else ToolReturn(result), ticketing)
    returned = ToolReturnPart(ticketing.tool, small.return_value, metadata=small.metadata)
    extra = [] if small.content is None else [UserPromptPart(small.content)]
    message = message_json(ModelRequest([returned, *extra]))
    stored = message["parts"][0]
    if len(str(stored["metadata"]).encode(errors="replace")) > ticketing.max_bytes:
        stored["metadata"] = None
    not_files = list(_lookalikes(stored["content"], small.return_value, []))
    return ToolOutcome("returned", message, small.tools, not_files)


def delivered(outcome: ToolOutcome, metadata: Any = None) -> Any:
    """What the tool returned, with its original `metadata` if that is at hand. What it raised is raised."""
    if outcome.kind == "retry":
        raise ModelRetry(outcome.value)
    if outcome.kind == "failed":
        raise ToolFailed(outcome.value)
    returned, *extra = ModelMessagesTypeAdapter.validate_python([outcome.value])[0].parts
    assert isinstance(returned, ToolReturnPart)
    value = _with_plain_dicts(returned.content, outcome)
    content = next((part.content for part in extra if isinstance(part, UserPromptPart)), None)
    if metadata is None:
        metadata = returned.metadata
    if content is None and metadata is None and outcome.reveals is None:
        return value
    return ToolReturn(value, content=content, metadata=metadata, tools=outcome.reveals)


def _shrunk(returned: ToolReturn[Any], ticketing: Ticketing) -> ToolReturn[Any]:
    part = ToolReturnPart(ticketing.tool, returned.return_value)
    text = part.model_response_str()
    shown = ticketing.text(text)
    files = [_shrunk_item(file, ticketing) for file in part.files]
    value = returned.return_value
    if shown is not text or any(isinstance(file, str) for file in files):
        value = [item for item in (shown, *files) if item] if files else shown
    content = returned.content
    if isinstance(content, str):
        content = ticketing.text(content)
    elif content is not None:
        content = [_shrunk_item(item, ticketing) for item in content]
    return replace(returned, return_value=value, content=content)


def _shrunk_item(item: Any, ticketing: Ticketing) -> Any:
    if isinstance(item, str):
        return ticketing.text(item)
    if isinstance(item, TextContent):
        return replace(item, content=ticketing.text(item.content))
    if isinstance(item, BinaryContent) and len(item.data) > _MAX_FILE_BYTES:
        return ticketing.file(item.data, item.media_type)
    return item


def _lookalikes(stored: Any, original: Any, path: list[str | int]) -> Iterator[list[str | int]]:
    """The paths of the tool's own dicts that pydantic-ai would read back as binary files."""
    if isinstance(stored, dict):
        if stored.get("kind") == "binary":
            if not isinstance(original, BinaryContent):
                yield path
            return
        for name, item in stored.items():
            part = original.get(name) if isinstance(original, Mapping) else getattr(original, name, None)
            yield from _lookalikes(item, part, [*path, name])
    elif isinstance(stored, list):
        originals = original if isinstance(original, list | tuple) else [None] * len(stored)
        for index, (item, part) in enumerate(zip(stored, originals, strict=False)):
            yield from _lookalikes(item, part, [*path, index])


def _with_plain_dicts(value: Any, outcome: ToolOutcome) -> Any:
    """`value`, with the dicts that were taken for files as they were stored."""
    root, stored_root = [value], [outcome.value["parts"][0]["content"]]
    for path in outcome.not_files:
        *parents, last = [0, *path]
        holder: Any = reduce(operator.getitem, parents, root)
        stored_holder: Any = reduce(operator.getitem, parents, stored_root)
        holder[last] = stored_holder[last]
    return root[0]
