"""Which `@durable` call is the one that a person approved through `permit`.

`permit` does not run the tool, so it cannot know that the tool has finished. The durable call tells it.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prefect_agentcore.permissions import ToolCall, Verdict


class OpenPermits:
    """The approvals of one attempt that no durable call has taken yet."""

    def __init__(self) -> None:
        self._approved: dict[str, ToolCall] = {}
        self._lock = threading.Lock()

    def note(self, key: str, call: ToolCall, verdict: Verdict) -> None:
        with self._lock:
            if (verdict.decision, verdict.source) == ("allow", "approval"):
                self._approved[key] = call

    def take(self, function: str, arguments: Mapping[str, Any]) -> str | None:
        """The key of the approved call that this function is about to carry out, if there is one.

        It must have the tool's name, or be given it. One that only takes the same arguments may be a lookup.
        """
        with self._lock:
            for key, call in self._approved.items():
                is_named = call.tool == function or call.tool in arguments.values()
                if is_named and _is_given(call.arguments, arguments):
                    del self._approved[key]
                    return key
        return None


def _is_given(approved: Mapping[str, Any], given: Any) -> bool:
    """Whether they are the function's arguments, or lie within one, as when it dispatches to any tool."""
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if not isinstance(given, Mapping):
        return False
    if all(name in given and given[name] == value for name, value in approved.items()):
        return True
    return any(_is_given(approved, part) for part in given.values())
