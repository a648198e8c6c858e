"""The call, such as a tool's, inside which the running code makes calls of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from prefect_agentcore.agents._interruptions import Interruption


@dataclass
class OuterCall:
    """A call that is under way."""

    key: str
    parent: OuterCall | None
    inner: list[str] = field(default_factory=list)
    """The keys of the calls that it has made."""
    stopped_by: type[Interruption] | None = None


outer_call: ContextVar[OuterCall | None] = ContextVar("agentcore_outer_call", default=None)


@contextmanager
def inside_call(key: str) -> Iterator[list[str]]:
    """Around a call that may make others. Gives their keys.

    If the call swallows a stop, that is raised again: what it returns then is no result to store.
    """
    call = OuterCall(key, outer_call.get())
    token = outer_call.set(call)
    try:
        yield call.inner
    finally:
        outer_call.reset(token)
    if call.stopped_by:
        raise call.stopped_by


def stopping(stop: type[Interruption]) -> Interruption:
    """The exception to raise, once it is noted on every call that it is about to cut short."""
    call = outer_call.get()
    while call:
        call.stopped_by = stop
        call = call.parent
    return stop()
