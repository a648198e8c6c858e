"""Tool calls in a step whose files are tracked: they take turns, and a replay brings their edits back."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from prefect_agentcore._common import CrossLoopLock, loop_is_running
from prefect_agentcore.permissions import DEFAULT_TOOLS


@dataclass(frozen=True, kw_only=True)
class ToolEdit:
    """What a tool call did to the work folder, as two trees.

    Attributes:
        builds_on: The keys of the calls that had last changed the same files.
    """

    tool: str
    before: str
    after: str
    builds_on: tuple[str, ...] = ()


class TrackedFolder(Protocol):
    """The work folder of an attempt, with `track_files`. Its methods may wait for git and the store."""

    turns: CrossLoopLock

    def tool_call(self) -> AbstractContextManager[None]:
        """Around a call that has its turn, whether it is made or replayed. It does not wait."""

    def before_call(self, tool: str) -> None:
        """Just before the innermost call is made."""

    def after_call(self, key: str) -> ToolEdit | None:
        """What it has changed, which is in the store by now."""

    def holds(self, key: str) -> bool:
        """Whether the folder has this call's edit."""

    def misfits(self, edit: ToolEdit) -> list[str]:
        """The files in which the step has come to write other lines than those that the edit changed."""

    def repeat(self, key: str, edit: ToolEdit) -> None:
        """Make an earlier attempt's edit again."""


_inner_turns: ContextVar[tuple[TrackedFolder, CrossLoopLock] | None] = ContextVar(
    "agentcore_inner_turns", default=None
)


def only_reads(name: str, annotations: Mapping[str, Any] | None = None) -> bool:
    """Whether a tool is known not to edit files: by its usual name, or by MCP's `readOnlyHint`."""
    if annotations and annotations.get("readOnlyHint") is not None:
        return annotations["readOnlyHint"] is True
    return name in DEFAULT_TOOLS and DEFAULT_TOOLS[name].kind in ("read", "search", "fetch")


@asynccontextmanager
async def in_turn(folder: TrackedFolder | None) -> AsyncIterator[None]:
    """Around a call or its replay. The calls that it makes, as a sub-agent does, take turns inside it."""
    if folder is None:
        yield
        return
    async with _lock_of(folder):
        with _as_outer_call(folder):
            yield


@contextmanager
def in_sync_turn(folder: TrackedFolder | None) -> Iterator[None]:
    """As `in_turn`. On a loop's thread it must not wait, since the call before it may need that loop."""
    if folder is None:
        yield
        return
    with nullcontext() if loop_is_running() else _lock_of(folder), _as_outer_call(folder):
        yield


def _lock_of(folder: TrackedFolder) -> CrossLoopLock:
    inner = _inner_turns.get()
    return inner[1] if inner and inner[0] is folder else folder.turns


@contextmanager
def _as_outer_call(folder: TrackedFolder) -> Iterator[None]:
    token = _inner_turns.set((folder, CrossLoopLock()))
    try:
        with folder.tool_call():
            yield
    finally:
        _inner_turns.reset(token)
