"""Tool calls in a step whose files are tracked: they take turns, and a replay brings their edits back."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from prefect_agentcore._common import CrossLoopLock
from prefect_agentcore.permissions import DEFAULT_TOOLS


@dataclass(frozen=True, kw_only=True)
class ToolEdit:
    """What a tool call did to the work folder, as two trees.

    Attributes:
        builds_on: The keys of the calls that had last changed the same files.
    """

    tool: str
    call: int
    before: str
    after: str
    builds_on: tuple[str, ...] = ()


class TrackedFolder(Protocol):
    """The work folder of an attempt, with `track_files`. Its methods may wait for git and the store."""

    turns: CrossLoopLock

    def count_call(self) -> int:
        """The number of a tool call that is about to be made or replayed."""

    def before_call(self, tool: str, number: int) -> None: ...

    def after_call(self, key: str) -> ToolEdit | None:
        """What the innermost call that is under way has changed, which is in the store by now."""

    def holds(self, key: str) -> bool:
        """Whether the folder has this call's edit."""

    def repeat(self, key: str, edit: ToolEdit) -> None: ...


_inner_turns: ContextVar[tuple[TrackedFolder, CrossLoopLock] | None] = ContextVar(
    "agentcore_inner_turns", default=None
)


def only_reads(name: str, annotations: Mapping[str, Any] | None = None) -> bool:
    """Whether a tool is known not to edit files: by its usual name, or by MCP's `readOnlyHint`."""
    if annotations and annotations.get("readOnlyHint") is not None:
        return annotations["readOnlyHint"] is True
    return name in DEFAULT_TOOLS and DEFAULT_TOOLS[name].kind in ("read", "search", "fetch")


@asynccontextmanager
async def in_turn(folder: TrackedFolder) -> AsyncIterator[None]:
    """Around a call. The calls that it makes, as a sub-agent does, take turns among themselves."""
    inner = _inner_turns.get()
    async with inner[1] if inner and inner[0] is folder else folder.turns:
        token = _inner_turns.set((folder, CrossLoopLock()))
        try:
            yield
        finally:
            _inner_turns.reset(token)
