"""The time limits on a step's body: its own `timeout_seconds`, and its pipeline's.

Prefect's own time-out for a task cannot be paused, so an outage of the store would use it up. This one
ends a body by Prefect's means, but keeps the time itself.
"""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from prefect._internal.concurrency.cancellation import (
    CancelledError,
    CancelScope,
    cancel_async_after,
    cancel_sync_after,
)

from prefect_agentcore.agents import Halted
from prefect_agentcore.pipelines._prefect._body_threads import call_or_leave
from prefect_agentcore.pipelines._step import Execution

_NEVER_SECONDS = 10**7
_GRACE_SECONDS = 1


class TimeLimit:
    """The limits on one call of a body."""

    def __init__(self, execution: Execution, timeout_seconds: float | None) -> None:
        setup = execution.setup
        self._step = (setup.manifest.id, execution.slot.id)
        self._stop = setup.stop
        self._outages = setup.journal.outages
        self._timeout_seconds = timeout_seconds
        self._started = 0.0

    def call(self, body: Callable[[], Any]) -> Any:
        self._started = self._own_clock()
        if self._stop.deadline is None:
            return self._call_in_scope(body)
        return call_or_leave(
            lambda: self._call_in_scope(body),
            self._step,
            lambda: self._left_of_the_pipeline() + _GRACE_SECONDS,
        )

    async def call_async(self, body: Callable[[], Awaitable[Any]]) -> Any:
        async def watch(scope: CancelScope) -> None:
            while (left := self._left()) > 0:
                await asyncio.sleep(left)
            scope.cancel()

        self._started = self._own_clock()
        try:
            with cancel_async_after(None) as scope:
                watcher = asyncio.create_task(watch(scope))
                try:
                    return await body()
                finally:
                    watcher.cancel()
        except CancelledError:
            if not scope.cancelled():
                raise
        raise self._time_is_up()

    def _call_in_scope(self, body: Callable[[], Any]) -> Any:
        has_ended = threading.Event()

        def watch(scope: CancelScope) -> None:
            while (left := self._left()) > 0:
                if has_ended.wait(left):
                    return
            scope.cancel()

        try:
            # With a time-out, Prefect uses an alarm where it can, and that interrupts a blocking call.
            with cancel_sync_after(_NEVER_SECONDS) as scope:
                threading.Thread(target=watch, args=(scope,), daemon=True).start()
                try:
                    return body()
                finally:
                    has_ended.set()
        except CancelledError:
            if not scope.cancelled():
                raise
        raise self._time_is_up()

    def _left(self) -> float:
        own = math.inf
        if self._timeout_seconds is not None:
            own = self._timeout_seconds - (self._own_clock() - self._started)
        return min(own, self._left_of_the_pipeline(), _NEVER_SECONDS)

    def _left_of_the_pipeline(self) -> float:
        return math.inf if self._stop.deadline is None else self._stop.deadline - time.time()

    def _own_clock(self) -> float:
        return time.monotonic() - self._outages.held_seconds()

    def _time_is_up(self) -> BaseException:
        if self._left_of_the_pipeline() <= 0:
            return Halted()
        return TimeoutError(f"Task run exceeded timeout of {self._timeout_seconds} second(s)")
