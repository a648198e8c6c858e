"""Which event loop an MCP toolset's session is on, and the end of its server."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

import anyio

from prefect_agentcore._common import BackgroundLoop, Loans, call_on, current_borrower, run_on

_BLOCKED_SECONDS = 30

# Handlers and in-process servers are the user's code. On the HTTP loop, they could stall every model.
_mcp_loop = BackgroundLoop("agentcore-mcp")
_lock = threading.Lock()


class McpSession:
    """Where a toolset's session is, for as long as anyone has entered it or is calling it."""

    def __init__(self, toolset: Any) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._toolset = toolset
        self._users = 0
        self._loans: Loans | None = None
        self._process = os.getpid()

    async def join(self) -> asyncio.AbstractEventLoop:
        """Count one more user, and give the session's loop."""
        with _lock:
            if self._process != os.getpid():
                self._forget_parent_process()
            if self.loop is None:
                self.loop = self._choose_loop()
            self._users += 1
            loop = self.loop
        if self._loans and self._loans.loop is loop:
            self._loans.lend_to_current_step()
        elif loop is not asyncio.get_running_loop():
            try:
                await _check_responsive(loop, self._toolset.label)
            except BaseException:
                self.leave()
                raise
        return loop

    def leave(self) -> None:
        with _lock:
            self._users = max(self._users - 1, 0)
            if not self._users:
                self.loop = None

    def leave_after(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        assert self.loop is not None
        try:
            future = asyncio.run_coroutine_threadsafe(work, self.loop)
        except RuntimeError:  # The loop has closed.
            work.close()
            self.leave()
            raise
        future.add_done_callback(lambda _: self.leave())
        return future

    def _choose_loop(self) -> asyncio.AbstractEventLoop:
        opened: asyncio.Task[Any] | None = self._toolset.client._session_state.session_task
        if opened and not opened.done():
            return opened.get_loop()
        if current_borrower.get() is None:
            # A server that steps have used may be stopping. Its lock can wake no waiter on another loop.
            server = self._server_task()
            is_the_steps = self._loans and server and server.get_loop() is self._loans.loop
            return _mcp_loop.get() if is_the_steps else asyncio.get_running_loop()
        loop = _mcp_loop.get()
        self._loans = self._loans or Loans(loop, self._stop_server)
        if (server := self._server_task()) and server.get_loop() is not loop:
            # As after `run_sync`, that loop may be neither running nor closed, which fastmcp refuses.
            call_on(server.get_loop(), self._transport()._stop_event.set)
            self._forget_server()
        return loop

    async def _stop_server(self) -> None:
        """A stdio server outlives its session, and would otherwise last as long as the process."""
        async with self._toolset._enter_lock:
            server = self._server_task()
            if server and server.get_loop() is asyncio.get_running_loop() and not self._toolset.is_running:
                await self._transport().disconnect()

    def _forget_parent_process(self) -> None:
        toolset = self._toolset
        self.loop, self._users, self._loans, self._process = None, 0, None, os.getpid()
        if self._server_task():
            self._forget_server()
        toolset.client._session_state = type(toolset.client._session_state)()
        toolset._running_count, toolset._exit_stack = 0, None
        vars(toolset).pop("_enter_lock", None)

    def _forget_server(self) -> None:
        transport = self._transport()
        transport._connect_task = transport._session = transport._session_future = None
        transport._stop_event, transport._ready_event = anyio.Event(), anyio.Event()

    def _transport(self) -> Any:
        transport = self._toolset.client.transport
        return getattr(transport, "transport", transport)  # One that was read from a configuration.

    def _server_task(self) -> asyncio.Task[Any] | None:
        return getattr(self._transport(), "_connect_task", None)


async def _check_responsive(loop: asyncio.AbstractEventLoop, label: str) -> None:
    """The loop on which the user opened a session may be blocked by the call of this very pipeline."""
    try:
        await asyncio.wait_for(run_on(loop, asyncio.sleep(0)), _BLOCKED_SECONDS)
    except TimeoutError:
        raise RuntimeError(
            f"{label} was entered on an event loop that has not run for {_BLOCKED_SECONDS} seconds. "
            "Enter it inside the step, or make the pipeline async and await it."
        ) from None
