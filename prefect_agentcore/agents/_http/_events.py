"""Reading server-sent events from bytes that arrive in any pieces."""

from __future__ import annotations


class EventParser:
    """Gives the data of each event once its blank line has arrived. The data names its own type."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._ended_in_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._ended_in_return:  # One line ending was split in two.
            chunk = chunk.removeprefix(b"\n")
        self._ended_in_return = chunk.endswith(b"\r")

        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line.append(piece)
            if not piece.endswith((b"\r", b"\n")):
                break
            line, self._line = b"".join(self._line).rstrip(b"\r\n"), []
            if line.startswith(b"data:"):
                self._data.append(line.removeprefix(b"data:").removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        return events
