"""One MCP toolset for steps that run on different event loops.

A session belongs to the loop that opened it. So steps open theirs on a loop that outlives them, and
the methods of the toolset and its client go to wherever the session is. That holds also when a step
calls them itself, or enters the agent, which no capability can intercept.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from prefect_agentcore._common import (
    run_on,
    share_connections,
    wait_until_done,
)
from prefect_agentcore._models import share_model
from prefect_agentcore.pydantic_ai._mcp_session import McpSession

_Method = Callable[..., Coroutine[Any, Any, Any]]

# `call_tool` is not among them, so that the user's `process_tool_call` stays on the step's loop.
_TOOLSET_METHODS = (
    "_call_tool_checked",
    "call_tool_for_app",
    "get_prompt",
    "list_prompts",
    "list_resource_templates",
    "list_resources",
    "list_tools",
    "read_resource",
    "read_resource_for_app",
)
_SESSION = "_agentcore_session"

_lock = threading.Lock()


def share_mcp_toolset(toolset: Any) -> None:
    """Let steps on any loop use an `MCPToolset`. Outside a step, it opens its session where it is called."""
    with _lock:
        if _SESSION in vars(toolset) or _may_need_its_makers_loop(toolset):
            return
        if toolset.sampling_model is not None:
            share_model(toolset.sampling_model)
        share_connections((toolset._client_options or {}).get("http_client"))
        if toolset._resolves_per_run:  # Each agent run has a session of its own.
            return
        client = toolset.client
        if _SESSION not in vars(client):  # Several toolsets may be given one client.
            _follow(client, McpSession(toolset), _public_coroutines(client))
        _follow(toolset, vars(client)[_SESSION], _TOOLSET_METHODS)


def _may_need_its_makers_loop(toolset: Any) -> bool:
    """Whether async code made it, with callbacks or a server that may use other things of that loop."""
    # anyio gives a stand-in for a lock that is made where no loop runs.
    if type(toolset.client._session_state.lock).__name__ == "LockAdapter":
        return False
    options = toolset._client_options
    if options is None:  # The maker has a client of its own.
        return True
    in_process = hasattr(toolset.client.transport, "server")
    return in_process or toolset.sampling_model is not None or any(map(callable, options.values()))


def _follow(owner: Any, session: McpSession, methods: tuple[str, ...]) -> None:
    vars(owner)[_SESSION] = session
    owner.__class__ = _shared_class(owner.__class__, methods)


def _public_coroutines(owner: object) -> tuple[str, ...]:
    found = inspect.getmembers_static(type(owner), inspect.iscoroutinefunction)
    return tuple(name for name, _ in found if not name.startswith("_"))


@functools.cache
def _shared_class(base: Any, names: tuple[str, ...]) -> type:
    """A subclass, since `async with` looks for its methods on the class."""
    methods = {name: _on_session_loop(getattr(base, name)) for name in names}
    methods["__aenter__"] = _entering(base.__aenter__, base.__aexit__)
    methods["__aexit__"] = _exiting(base.__aexit__)
    return type(base.__name__, (base,), {**methods, "__module__": base.__module__})


def _on_session_loop(method: _Method) -> _Method:
    @functools.wraps(method)
    async def call(owner: Any, *args: Any, **kwargs: Any) -> Any:
        session: McpSession = vars(owner)[_SESSION]
        loop = await session.join()
        try:
            return await run_on(loop, method(owner, *args, **kwargs))
        finally:
            session.leave()

    return call


def _entering(enter: _Method, leave: _Method) -> _Method:
    async def call(owner: Any) -> Any:
        session: McpSession = vars(owner)[_SESSION]
        loop = await session.join()
        if loop is asyncio.get_running_loop():
            try:
                return await enter(owner)
            except BaseException:
                session.leave()
                raise
        # It is never cancelled: a server that is half started may be what other steps wait for.
        entry = asyncio.run_coroutine_threadsafe(enter(owner), loop)
        try:
            await wait_until_done(entry)
            return entry.result()
        except BaseException:
            entry.add_done_callback(lambda _: undo(owner, session, entry))
            raise

    def undo(owner: Any, session: McpSession, entry: Future[Any]) -> None:
        if entry.cancelled() or entry.exception():
            session.leave()
        else:
            session.leave_after(leave(owner, None, None, None))

    return call


def _exiting(leave: _Method) -> _Method:
    async def call(owner: Any, *error: Any) -> Any:
        session: McpSession = vars(owner)[_SESSION]
        if session.loop in (None, asyncio.get_running_loop()):
            try:
                return await leave(owner, *error)
            finally:
                session.leave()
        # It goes on if the caller is cancelled.
        leaving = session.leave_after(leave(owner, *error))
        await wait_until_done(leaving)
        return leaving.result()

    return call
