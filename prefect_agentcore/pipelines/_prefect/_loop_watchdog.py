"""A thread that names the tasks which block the shared loop.

A loop that is late may only be busy, or short of a processor. So this looks at one callback at a time,
and counts only the time for which that callback computes, or waits at one place.
"""

from __future__ import annotations

import asyncio
import sys
import sysconfig
import threading
import time
import traceback
from contextvars import Context, ContextVar
from dataclasses import dataclass
from types import FrameType

from prefect.context import TaskRunContext

from prefect_agentcore._common import BackgroundLoop
from prefect_agentcore.ui import warn

_SAMPLE_SECONDS = 0.1
_BLOCKED_SECONDS = 1.0
_RUN_CALLBACK = asyncio.Handle._run.__code__
_LIBRARY_PATHS = (sysconfig.get_path("stdlib"), "site-packages", "dist-packages", "<frozen")

_watchdog: ContextVar[Watchdog] = ContextVar("agentcore_watchdog")


@dataclass(frozen=True)
class _Sample:
    """What the loop's thread is doing at one moment."""

    callback: asyncio.Handle
    context: Context
    stack: list[tuple[FrameType, int]]
    """Frames with their lines, innermost first."""
    cpu_seconds: float

    @property
    def place(self) -> list[tuple[object, int]]:
        return [(frame.f_code, line) for frame, line in self.stack]


class Watchdog:
    """Warns once of each task that blocks the loop, until it is stopped."""

    def __init__(self, loop: BackgroundLoop) -> None:
        self._loop = loop
        self._stopped = threading.Event()
        self._named: set[str] = set()
        threading.Thread(target=self._watch, name="agentcore-watchdog", daemon=True).start()

    def watch_current_task(self) -> None:
        """It and whatever it starts. Other runners watch their own tasks."""
        _watchdog.set(self)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        previous, blocked = None, 0.0
        while not self._stopped.wait(_SAMPLE_SECONDS):
            sample = self._sample()
            if sample is None or previous is None or sample.callback is not previous.callback:
                blocked = 0.0
            elif sample.place == previous.place:
                blocked += _SAMPLE_SECONDS
            else:
                blocked += sample.cpu_seconds - previous.cpu_seconds
            if sample and blocked >= _BLOCKED_SECONDS:
                sample.context.copy().run(self._report, sample)
            previous = sample

    def _sample(self) -> _Sample | None:
        thread_id = self._loop.thread_id
        if thread_id is None or (innermost := sys._current_frames().get(thread_id)) is None:
            return None
        stack = list(traceback.walk_stack(innermost))
        for depth, (frame, _) in enumerate(stack):
            if frame.f_code is _RUN_CALLBACK and (callback := frame.f_locals.get("self")):
                if callback._context.get(_watchdog) is not self:
                    return None
                return _Sample(callback, callback._context, stack[:depth], _cpu_seconds(thread_id))
        return None

    def _report(self, sample: _Sample) -> None:
        context = TaskRunContext.get()
        if context is None or context.task.name in self._named:
            return
        self._named.add(context.task.name)
        warn(
            f"Task {context.task.name!r} is blocking the shared event loop{_where(sample)}, "
            "so no other async task can run. "
            "Await that call through asyncio.to_thread, or make the task sync."
        )


def _cpu_seconds(thread_id: int) -> float:
    if hasattr(time, "pthread_getcpuclockid"):
        return time.clock_gettime(time.pthread_getcpuclockid(thread_id))
    return time.process_time()


def _where(sample: _Sample) -> str:
    """The innermost line of the user's own code."""
    for frame, line in sample.stack:
        file = frame.f_code.co_filename
        if not any(path in file for path in _LIBRARY_PATHS):
            return f" at {file}:{line}"
    return ""
