"""Large tool results become tickets. The model gets a preview, and reads the rest by range."""

from __future__ import annotations

import codecs
import hashlib
from dataclasses import dataclass

from prefect_agentcore._common import digest
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.artifacts import ArtifactBox, Origin, Ticket

_KIND = "tool-result"
_PREVIEW_BYTES = 2000
_LONGEST_CHARACTER = 4


@dataclass(frozen=True)
class Ticketing:
    """Shrinks what one tool call gives the model."""

    step: RunningStep
    tool: str
    tool_call_id: str | None
    max_bytes: int

    def fits(self, text: str) -> bool:
        return len(text) <= self.max_bytes and len(text.encode(errors="replace")) <= self.max_bytes

    def text(self, text: str) -> str:
        """The text itself if it is small, and otherwise a notice with its start."""
        if self.fits(text):
            return text
        body = self.step.calls.secrets.mask(text).encode(errors="replace")
        ticket = self._put(body, "text/plain; charset=utf-8")
        preview, end = _whole_characters(body[: min(_PREVIEW_BYTES, self.max_bytes)])
        return (
            f"[This result has {ticket.bytes} bytes, so it is stored as {ticket.ref}. "
            f"Bytes 0 to {end} follow. Use read_tool_result for more.]\n{preview}"
        )

    def file(self, body: bytes, media_type: str) -> str:
        """A notice that takes the file's place."""
        ticket = self._put(body, media_type)
        return f"[A file of {ticket.bytes} bytes ({ticket.media_type}) is stored as {ticket.ref}.]"

    def _put(self, body: bytes, media_type: str) -> Ticket:
        """A tool that runs again with the same result gets the same ref, so later requests are the same."""
        box, calls = self.step.artifacts, self.step.calls
        key = digest("ticket", self.tool, self.tool_call_id, media_type, hashlib.sha256(body).hexdigest())
        earlier = calls.find(key)
        if earlier and (ticket := calls.hold(lambda: box.head(earlier.answer))):
            self.step.add_ticket(ticket)
            return ticket
        origin = Origin(tool_call_id=self.tool_call_id)
        ticket = calls.hold(
            lambda: box.put(body, kind=_KIND, media_type=media_type, label=self.tool, origin=origin)
        )
        calls.record(key, ticket.ref, urgent=False)
        return ticket


def read_range(step: RunningStep, ref: str, start: int, length: int) -> str | None:
    """Part of a stored result. No gate judges this, so it opens nothing but this run's tool results."""
    found = step.calls.hold(
        lambda: _read(step.artifacts, ref, start, start + max(length, _LONGEST_CHARACTER))
    )
    if found is None:
        return None
    ticket, body = found
    text, used = _whole_characters(body)
    start = min(start, ticket.bytes)
    return f"[Bytes {start} to {start + used} of {ticket.bytes}.]\n{text}"


def _read(box: ArtifactBox, ref: str, start: int, end: int) -> tuple[Ticket, bytes] | None:
    ticket = box.head(ref)
    if ticket is None or ticket.kind != _KIND:
        return None
    stream = box.get_stream(ref, start, end)
    return None if stream is None else (ticket, b"".join(stream))


def _whole_characters(body: bytes) -> tuple[str, int]:
    """The text and its length in bytes, without a last character that the range cut in two."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(body)
    return text, len(body) - len(decoder.getstate()[0])
