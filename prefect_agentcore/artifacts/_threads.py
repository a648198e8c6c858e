"""Async forms of blocking calls, so that each operation is written once."""

import asyncio
import contextvars
import functools
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def in_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`function` as a coroutine function that leaves the event loop free."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


async def feed_thread(
    consume: Callable[[Iterable[bytes]], T], chunks: Iterable[bytes] | AsyncIterable[bytes]
) -> T:
    """Run `consume(chunks)` in a thread. If this is cancelled, the chunks raise and the thread unwinds."""
    feed = _Feed(chunks, asyncio.get_running_loop())
    # A thread of its own: the chunks may need the loop's pool, which enough uploads would fill.
    pool = ThreadPoolExecutor(1, thread_name_prefix="agentcore-upload")
    outcome = asyncio.wrap_future(pool.submit(contextvars.copy_context().run, consume, feed))
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        feed.cancel()
        with suppress(Exception):
            await outcome
        raise


class _Cancelled(Exception):
    pass


class _Feed:
    """Chunks for another thread to read. Async ones are produced on the loop that owns them."""

    def __init__(self, chunks: Iterable[bytes] | AsyncIterable[bytes], loop: asyncio.AbstractEventLoop):
        self._chunks = chunks
        self._loop = loop
        self._cancelled = False
        self._pending: Future[Any] | None = None

    def cancel(self) -> None:
        self._cancelled = True
        if self._pending:
            self._pending.cancel()

    def __iter__(self) -> Iterator[bytes]:
        source = self._chunks
        for chunk in self._pull(source) if isinstance(source, AsyncIterable) else source:
            self._check()
            yield chunk
        self._check()

    def _pull(self, source: AsyncIterable[bytes]) -> Iterator[bytes]:
        iterator, finished = aiter(source), object()

        async def next_chunk() -> Any:
            self._check()
            return await anext(iterator, finished)

        while True:
            self._pending = asyncio.run_coroutine_threadsafe(next_chunk(), self._loop)
            self._check()
            if (chunk := self._pending.result()) is finished:
                return
            yield chunk

    def _check(self) -> None:
        if self._cancelled:
            raise _Cancelled
