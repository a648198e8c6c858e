"""HTTP connections that every event loop may use, because they all live on one loop of their own.

Only a client's connection pool moves there. Its hooks, its authentication and the SDK around it stay
on the caller's loop. `httpx` and `httpx2` are alike in all that matters here, and neither is imported.
"""

from __future__ import annotations

import asyncio
import copy
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextvars import Context
from types import FunctionType, MethodType, ModuleType
from typing import Any, Self

import anyio

from prefect_agentcore._common._borrowing import Loans, current_borrower
from prefect_agentcore._common._loops import BackgroundLoop, call_on, run_on

_MAX_DEPTH = 5
_MAX_UNREAD_BYTES = 1 << 20

_http_loop = BackgroundLoop("agentcore-http")
_lock = threading.Lock()


def share_connections(owner: object) -> None:
    """Let steps on any loop use `owner`: an async HTTP client, or something that holds one.

    Nothing changes until a step calls this, or sends a request through it.
    """
    for client in _nearest(owner, _httpx_classes("AsyncClient")):
        for outermost in [client._transport, *client._mounts.values()]:
            for transport in _nearest(outermost, _httpx_classes("AsyncHTTPTransport")):
                _share_pool(transport)


def _share_pool(transport: Any) -> None:
    with _lock:
        pool = getattr(transport, "_pool", None)  # A subclass may send its requests in another way.
        if hasattr(pool, "_connections"):
            transport._pool = pool = _SharedPool(pool)
    if isinstance(pool, _SharedPool) and current_borrower.get():
        pool.move_to_http_loop()


def _httpx_classes(name: str) -> tuple[type, ...]:
    modules = [sys.modules.get("httpx"), sys.modules.get("httpx2")]
    return tuple(getattr(module, name) for module in modules if hasattr(module, name))


def _nearest(owner: object, classes: tuple[type, ...]) -> list[Any]:
    """The instances that the fewest attributes lead to. Each SDK keeps its client somewhere else."""
    level = [owner]
    for _ in range(_MAX_DEPTH):
        if found := [each for each in level if issubclass(type(each), classes)]:
            return found
        level = list({id(value): value for each in level for value in _attributes(each)}.values())
    return []


def _attributes(owner: object) -> Iterable[object]:
    if issubclass(type(owner), type | ModuleType | FunctionType | MethodType):
        return ()
    return list(getattr(owner, "__dict__", {}).values())


class _SharedPool:
    """Takes the place of an httpcore pool, and sends its requests from the HTTP loop."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._loans: Loans | None = None
        self._pool = _empty_copy(original)
        self._exchanges: set[asyncio.Task[None]] = set()

    async def handle_async_request(self, request: Any) -> Any:
        unused_by_steps = self._loans is None and current_borrower.get() is None
        # A WebSocket's owner reads the socket itself, on its own loop.
        upgrades = any(name.lower() == b"upgrade" for name, _ in request.headers)
        if unused_by_steps or upgrades:
            return await self._original.handle_async_request(request)
        loans = self.move_to_http_loop()
        loans.lend_to_current_step()
        exchange = _Exchange(request, loans.loop)
        loans.loop.call_soon_threadsafe(self._start, exchange)
        return await exchange.response()

    async def aclose(self) -> None:
        if self._loans is None:
            await self._original.aclose()
        else:
            loop = self.move_to_http_loop().loop
            Context().run(asyncio.run_coroutine_threadsafe, self._close_connections(), loop)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def move_to_http_loop(self) -> Loans:
        """From now on, requests from outside steps go there too."""
        loop = _http_loop.get()
        with _lock:
            if self._loans is None or self._loans.loop is not loop:
                # The connections so far belong to a loop that may have closed, or to a parent process.
                self._original = _empty_copy(self._original)
                self._pool, self._exchanges = _empty_copy(self._original), set()
                self._loans = Loans(loop, self._close_connections)
            return self._loans

    def _start(self, exchange: _Exchange) -> None:
        task = asyncio.create_task(exchange.run(self._pool))
        self._exchanges.add(task)
        task.add_done_callback(self._exchanges.discard)

    async def _close_connections(self) -> None:
        """Requests under way may finish, since they may be another step's. Later ones connect anew."""
        pool, self._pool = self._pool, _empty_copy(self._original)
        if self._exchanges:
            await asyncio.wait(self._exchanges)
        await pool.aclose()


def _empty_copy(pool: Any) -> Any:
    """A pool with the same limits, proxy and certificates."""
    empty = copy.copy(pool)
    empty._connections, empty._requests = [], []
    return empty


class _Exchange:
    """One request and its response. It runs on the HTTP loop, and its caller reads it as the body."""

    def __init__(self, request: Any, http_loop: asyncio.AbstractEventLoop) -> None:
        self._request = request
        self._http_loop = http_loop
        self._caller_loop = asyncio.get_running_loop()
        self._httpcore = sys.modules[type(request).__module__.partition(".")[0]]
        self._scope = anyio.CancelScope()
        self._ended = False
        self._arrived: asyncio.Queue[Any] = asyncio.Queue()
        """The response, the chunks of its body and then None. An error takes the place of the rest."""

    async def run(self, pool: Any) -> None:
        last: Exception | None = self._httpcore.ReadError("The response was closed before its end.")
        try:
            with self._scope:
                await self._transfer(pool)
                last = None
        except Exception as error:
            last = error
        finally:
            self._ended = True
            self._deliver(last)

    async def _transfer(self, pool: Any) -> None:
        if not isinstance(self._request.stream, Iterable):  # It is the caller's async generator.
            self._request.stream = _read_on(self._caller_loop, self._request.stream)
        response = await pool.handle_async_request(self._request)
        try:
            self._deliver(response)
            unread = 0
            async for chunk in response.stream:
                self._deliver(chunk)
                unread += len(chunk)
                if unread > _MAX_UNREAD_BYTES:
                    await run_on(self._caller_loop, self._arrived.join())
                    unread = 0
        finally:
            await response.aclose()

    def _deliver(self, item: object) -> None:
        call_on(self._caller_loop, self._arrived.put_nowait, item)

    async def response(self) -> Any:
        head = await self._receive()
        return self._httpcore.Response(
            head.status, headers=head.headers, content=self, extensions=head.extensions
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await self._receive()) is not None:
            yield chunk

    async def aclose(self) -> None:
        if not self._ended:
            call_on(self._http_loop, self._scope.cancel)

    async def _receive(self) -> Any:
        try:
            item = await self._arrived.get()
        except BaseException:
            await self.aclose()
            raise
        self._arrived.task_done()
        if isinstance(item, Exception):
            raise item
        return item


async def _read_on(loop: asyncio.AbstractEventLoop, stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    chunks = aiter(stream)

    async def next_chunk() -> bytes | None:
        return await anext(chunks, None)

    while (chunk := await run_on(loop, next_chunk())) is not None:
        yield chunk
