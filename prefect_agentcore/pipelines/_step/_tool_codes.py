"""The code of the tools that a turn's agents call."""

import threading
from typing import Any

from prefect_agentcore._common import digest
from prefect_agentcore._sources import Closure, Code, CodeReader


class ToolCodes:
    """Reads each tool's code when it is first called. A tool that is no Python function has none."""

    def __init__(self) -> None:
        self._reader = CodeReader()
        self._codes: dict[object, tuple[Code, str]] = {None: (Code(), "")}
        self._lock = threading.Lock()

    def code_of(self, tool: Any) -> Code:
        return self._read(tool)[0]

    def digest_of(self, tool: Any) -> str:
        """Empty if its source is not known."""
        return self._read(tool)[1]

    def _read(self, tool: Any) -> tuple[Code, str]:
        if tool is None:
            return self._codes[None]
        closure = Closure(tool)
        key = tuple(function.__code__ for function in closure.functions)
        with self._lock:
            if key not in self._codes:
                code = self._reader.code_of(closure, source_only=True)
                self._codes[key] = code, digest(code.digests) if code.digests else ""
            return self._codes[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return ToolCodes, ()
