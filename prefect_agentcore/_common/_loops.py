"""Event loops that live as long as the process, and ways to work across loops."""

import asyncio
import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar
from weakref import WeakSet

import anyio
from anyio.to_thread import current_default_thread_limiter

T = TypeVar("T")

_EXIT_SECONDS = 10
_WAKE_SECONDS = 0.1

_loops_kept_awake: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


class BackgroundLoop:
    """An event loop on a daemon thread. It starts on first use, and anew in a forked child."""

    thread_id: int | None
    _loop: asyncio.AbstractEventLoop | None

    def __init__(self, name: str) -> None:
        self._name = name
        self._forget()
        atexit.register(self._end_tasks)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                # With a bound, threads that wait for other tasks could leave none for those tasks.
                loop.set_default_executor(ThreadPoolExecutor(sys.maxsize, f"{self._name}-worker"))
                thread = threading.Thread(target=_run_forever, args=(loop,), name=self._name, daemon=True)
                Context().run(asyncio.run_coroutine_threadsafe, _prepare(), loop)
                thread.start()
                self._loop, self.thread_id = loop, thread.ident
            return self._loop

    def is_current(self) -> bool:
        """Whether the caller is on the loop's thread."""
        return threading.get_ident() == self.thread_id

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._loop = self.thread_id = None

    def _end_tasks(self) -> None:
        """Let tasks clean up before the process ends, since one may own a child process."""
        if self._loop is not None:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(_cancel_other_tasks(), self._loop).result(_EXIT_SECONDS)


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # The task that raised it has it as its result.
            loop.run_forever()


async def _prepare() -> None:
    keep_awake()
    # pydantic-ai runs sync tools on anyio's threads, of which a loop has 40 by default.
    current_default_thread_limiter().total_tokens = float("inf")


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Call it soon, from any thread. A loop that has closed no longer cares."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


async def wait_until_done(future: Future[Any]) -> None:
    """Wait for another thread's future. Cancelling the wait leaves the future alone."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    future.add_done_callback(lambda _: call_on(loop, done.set))
    await done.wait()


async def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on `loop`, with the caller's context variables. It is cancelled if the caller is."""
    if loop is asyncio.get_running_loop():
        return await work
    # Libraries shield their clean-up from anyio's cancellation, and not from `Task.cancel`.
    scope = anyio.CancelScope()
    future = asyncio.run_coroutine_threadsafe(_within(scope, work), loop)
    try:
        await wait_until_done(future)
    except BaseException:
        call_on(loop, scope.cancel)
        raise
    if future.cancelled():
        raise RuntimeError("Event loop is closed")
    result: T = future.result()
    return result


async def _within(scope: anyio.CancelScope, work: Coroutine[Any, Any, Any]) -> Any:
    with scope:
        return await work


def keep_awake() -> None:
    """Have the running loop wake up now and then, for as long as it runs.

    A lock that is released on another thread schedules its waiter without waking the waiter's loop,
    which could then sleep for ever.
    """
    loop = asyncio.get_running_loop()
    if loop not in _loops_kept_awake:
        _loops_kept_awake.add(loop)
        Context().run(_wake_later, loop)


def _wake_later(loop: asyncio.AbstractEventLoop) -> None:
    loop.call_later(_WAKE_SECONDS, _wake_later, loop)


class CrossLoopLock:
    """A lock that threads, and tasks on any event loop, may share. First come, first served."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._queue: deque[Future[None]] = deque()  # The holder, and then those who wait.

    async def acquire(self) -> None:
        place = self._join_the_queue()
        if place.done():
            return
        try:
            await wait_until_done(place)
        except BaseException:
            self._leave(place)
            raise

    def release(self) -> None:
        self._leave(self._queue[0])

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *error: object) -> None:
        self.release()

    def __enter__(self) -> None:
        place = self._join_the_queue()
        try:
            place.result()
        except BaseException:
            self._leave(place)
            raise

    def __exit__(self, *error: object) -> None:
        self.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return CrossLoopLock, ()

    def _join_the_queue(self) -> Future[None]:
        place: Future[None] = Future()
        with self._guard:
            self._queue.append(place)
            if len(self._queue) == 1:
                place.set_result(None)
        return place

    def _leave(self, place: Future[None]) -> None:
        with self._guard:
            held = self._queue[0] is place
            self._queue.remove(place)
            if held and self._queue:
                self._queue[0].set_result(None)
