"""Documents that this process has just stored, and will soon want again."""

import threading
from typing import Any

_MAX_BYTES = 2**25


class JustWritten:
    """Keeps a step's calls until its card is made, which spares a request for each. The oldest give way."""

    def __init__(self) -> None:
        self._bodies: dict[str, bytes] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def keep(self, key: str, body: bytes) -> None:
        """Only for a document that is never replaced."""
        with self._lock:
            self._bytes += len(body) - len(self._bodies.get(key, b""))
            self._bodies[key] = body
            while self._bytes > _MAX_BYTES:
                self._bytes -= len(self._bodies.pop(next(iter(self._bodies))))

    def take(self, key: str) -> bytes | None:
        with self._lock:
            body = self._bodies.pop(key, None)
            self._bytes -= len(body or b"")
            return body

    def __reduce__(self) -> tuple[Any, ...]:
        return JustWritten, ()
