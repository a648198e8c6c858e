"""Threads for sync bodies that a pipeline's time-out may have to leave behind.

Nothing interrupts a thread that is blocked in one call. Its cancellation stays pending, so it goes no
further when that call returns, and the process can exit without it.
"""

from __future__ import annotations

import contextvars
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

from prefect_agentcore.agents import Halted
from prefect_agentcore.ui import warn

_Jobs = SimpleQueue[Callable[[], None] | None]

_of_this_task_thread = threading.local()
_still_acting: dict[Hashable, Future[Any]] = {}
"""By the step: the bodies that were left behind while they waited for a subprocess."""


def call_or_leave(body: Callable[[], Any], step: Hashable, seconds_left: Callable[[], float]) -> Any:
    """Call `body` in another thread. Raises `Halted` if it has not ended when the time is up."""
    if (earlier := _still_acting.get(step)) and not earlier.done():
        warn("Waiting for the subprocess that this step started before the time-out.")
        if not wait([earlier], seconds_left()).done:
            raise Halted
    _still_acting.pop(step, None)

    # One serves each of the task runner's threads, so that a step keeps that thread's loop and clients.
    thread: _BodyThread = vars(_of_this_task_thread).pop("thread", None) or _BodyThread()
    result = thread.submit(body)
    if not wait([result], seconds_left()).done:
        if thread.waits_for_a_subprocess():
            _still_acting[step] = result
        raise Halted
    _of_this_task_thread.thread = thread
    return result.result()


class _BodyThread:
    """A daemon thread that ends when nothing holds this any more."""

    def __init__(self) -> None:
        self._jobs = _Jobs()
        self._thread = threading.Thread(target=_serve, args=(self._jobs,), name="agentcore-body", daemon=True)
        self._thread.start()
        weakref.finalize(self, self._jobs.put, None)

    def submit(self, body: Callable[[], Any]) -> Future[Any]:
        result: Future[Any] = Future()
        context = contextvars.copy_context()

        def job() -> None:
            try:
                result.set_result(context.run(body))
            except BaseException as error:
                result.set_exception(error)

        self._jobs.put(job)
        return result

    def waits_for_a_subprocess(self) -> bool:
        top = sys._current_frames().get(self._thread.ident or 0)  # noqa: SLF001  # It is documented.
        frames = traceback.walk_stack(top) if top else ()
        return any(frame.f_globals is vars(subprocess) for frame, _ in frames)


def _serve(jobs: _Jobs) -> None:
    while job := jobs.get():
        job()
