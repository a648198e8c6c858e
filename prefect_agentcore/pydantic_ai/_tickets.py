"""Large tool results become tickets. The model gets a preview, and reads the rest by range."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import BinaryContent, TextContent, ToolFailed, ToolReturn, ToolReturnPart

from prefect_agentcore.artifacts import Origin, Ticket
from prefect_agentcore.pipelines import Attempt

KIND = "tool-result"
MAX_FILE_BYTES = 5 * 2**20
"""Images and documents up to this size still go to the model, which could not read them by range."""
_PREVIEW_BYTES = 2000
_LONGEST_CHARACTER = 4


@dataclass(frozen=True)
class Ticketing:
    """Shrinks what one tool call gives the model."""

    attempt: Attempt
    tool: str
    tool_call_id: str | None
    max_bytes: int

    def result(self, returned: ToolReturn[Any]) -> ToolReturn[Any]:
        part = ToolReturnPart(self.tool, returned.return_value)
        text = part.model_response_str()
        shown, files = self.text(text), [self._item(file) for file in part.files]
        value = returned.return_value
        if shown is not text or any(isinstance(file, str) for file in files):
            value = [item for item in (shown, *files) if item] if files else shown
        content = returned.content
        if content is not None:
            content = self.text(content) if isinstance(content, str) else [*map(self._item, content)]
        return replace(returned, return_value=value, content=content)

    def text(self, text: str) -> str:
        """The text itself if it is small, and otherwise a notice with its start."""
        if len(text) <= self.max_bytes and len(text.encode(errors="replace")) <= self.max_bytes:
            return text
        body = self.attempt.calls.secrets.mask(text).encode(errors="replace")
        ticket = self._put(body, "text/plain; charset=utf-8")
        preview, end = _whole_characters(body[: min(_PREVIEW_BYTES, self.max_bytes)])
        return (
            f"[This result has {ticket.bytes} bytes, so it is stored as {ticket.ref}. "
            f"Bytes 0 to {end} follow. Use read_tool_result for more.]\n{preview}"
        )

    def _item(self, item: Any) -> Any:
        if isinstance(item, str):
            return self.text(item)
        if isinstance(item, TextContent):
            return replace(item, content=self.text(item.content))
        if isinstance(item, BinaryContent) and len(item.data) > MAX_FILE_BYTES:
            ticket = self._put(item.data, item.media_type)
            return f"[A file of {ticket.bytes} bytes ({ticket.media_type}) is stored as {ticket.ref}.]"
        return item

    def _put(self, body: bytes, media_type: str) -> Ticket:
        origin = Origin(tool_call_id=self.tool_call_id)
        box = self.attempt.context.artifacts
        return box.put(body, kind=KIND, media_type=media_type, label=self.tool, origin=origin)


def read_range(attempt: Attempt, ref: str, start: int, length: int) -> str:
    """Part of a stored result. No gate judges this, so it opens nothing but this run's tool results."""
    box = attempt.context.artifacts
    ticket = box.head(ref)
    end = start + max(length, _LONGEST_CHARACTER)
    if not (ticket and ticket.kind == KIND and (stream := box.get_stream(ref, start, end))):
        raise ToolFailed("This run has no stored tool result with that ref.")
    text, used = _whole_characters(b"".join(stream))
    start = min(start, ticket.bytes)
    return f"[Bytes {start} to {start + used} of {ticket.bytes}.]\n{text}"


def _whole_characters(body: bytes) -> tuple[str, int]:
    """The text and its length in bytes, without a last character that the range cut in two."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(body)
    return text, len(body) - len(decoder.getstate()[0])
