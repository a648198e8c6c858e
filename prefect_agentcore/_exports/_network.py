"""Keeping a replay from reaching anything, also through a client or a thread that we know nothing of."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from prefect_agentcore._common import ReplayError
from prefect_agentcore._exports._playback import RunPlayback
from prefect_agentcore.agents import current_step


@dataclass(frozen=True, eq=False)
class _Guard:
    playback: RunPlayback
    others: frozenset[threading.Thread]
    """The threads that were there before the replay, and do the test's own work."""


_guards: list[_Guard] = []


@contextmanager
def without_network(playback: RunPlayback) -> Iterator[None]:
    """While it lasts, a connection is refused, and is a mismatch of the replay."""
    _listen()
    guard = _Guard(playback, frozenset(threading.enumerate()) - {threading.current_thread()})
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # Python has no way to take one back.


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not (_guards and event == "socket.connect"):
        return
    if arguments[0].family not in (socket.AF_INET, socket.AF_INET6):
        return
    guard, step = _guards[-1], current_step.get()
    host, port, *_ = arguments[1]
    what = f"connects to {host}, port {port}, and a replay reaches nothing unless you pass allow_network=True"
    if step:
        step.calls.refuse_in_a_replay(f"{what}.\nTo record it, use http_client() or a @durable function")
    elif threading.current_thread() not in guard.others:
        message = (
            f"Code outside any step {what}.\n"
            "A thread that a step starts needs contextvars.copy_context().run, or its calls are not recorded."
        )
        guard.playback.mismatches.setdefault("", message)
        raise ReplayError(message)
