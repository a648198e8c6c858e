"""Keeping a wide fan-out within the process's file handles."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from prefect_agentcore.ui import warn

if sys.platform != "win32":
    import resource

_HANDLES_FOR_A_LOOP = 4
"""An event loop takes three, and a step usually opens a connection or a file."""
_SPARE_HANDLES = 64


class LoopAllowance:
    """Makes async steps wait their turn when there are no file handles for more event loops."""

    def __init__(self) -> None:
        self._rooms: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
        self._size = _room_for_loops() or sys.maxsize
        self._has_warned = False

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        # Each turn is scheduled on a loop of its own, and a semaphore serves only one.
        room = self._rooms.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._size))
        if room.locked() and not self._has_warned:
            self._has_warned = True
            warn(
                f"This process has file handles for {self._size} async steps at once, so the others wait. "
                "Raise `ulimit -n`, or give the pipeline task_runner=SharedLoopTaskRunner()."
            )
        async with room:
            yield


def _room_for_loops() -> int | None:
    """How many steps can each have an event loop at once. None if that is not limited, or not known."""
    if sys.platform == "win32":
        return None
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return None
    try:
        in_use = len(os.listdir("/dev/fd"))
    except OSError:
        return None
    return max(1, (limit - in_use - _SPARE_HANDLES) // _HANDLES_FOR_A_LOOP)
