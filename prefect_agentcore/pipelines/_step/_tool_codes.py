"""The code of the tools that a turn's agents call."""

import re
import threading
from functools import partial
from typing import Any

from prefect_agentcore._common import digest
from prefect_agentcore._sources import Closure, Code, CodeReader
from prefect_agentcore.agents import ToolSource

_ACTS = re.compile(
    r"(send|post|put|patch|delete|remove|create|insert|upsert|execute|commit|publish|write|save|submit|request)"
    r"|(add|set|update)_",
    re.IGNORECASE,
)


class ToolCodes:
    """Reads each tool's code when it is first called."""

    def __init__(self) -> None:
        self._reader = CodeReader()
        self._codes: dict[object, Code] = {}
        self._lock = threading.Lock()

    def code_of(self, tool: ToolSource | None) -> Code:
        """With the classes of the objects that it works through. Another process's tool has none."""
        if tool is None:
            return Code()
        closure = Closure(partial(tool.function, tool.deps))
        kinds = (type(value) for name, value in closure.objects if "." not in name)
        key = (*(function.__code__ for function in closure.functions), *kinds)
        with self._lock:
            if key not in self._codes:
                self._codes[key] = self._reader.source_of(closure)
            return self._codes[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return ToolCodes, ()


def digest_of(*codes: Code) -> str:
    """Empty if no source is known."""
    return digest([code.digests for code in codes]) if codes[0].digests else ""


def may_act(code: Code) -> bool:
    """Whether it calls anything that is named like an effect. One over an open connection cannot be heard."""
    return any(map(_ACTS.match, code.calls))
