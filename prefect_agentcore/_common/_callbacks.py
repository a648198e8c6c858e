"""Calling users' functions, which may be sync or async."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def settled(result: Any) -> Any:
    """The result of a callback that may be async, even if this thread is running an event loop."""
    if not inspect.isawaitable(result):
        return result

    async def wait_for(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    if not loop_is_running():
        return asyncio.run(wait_for(result))
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, wait_for(result)).result()


def from_setting(setting: Any, source: Mapping[str, Any]) -> Any:
    """The value of a setting that may be a function of the state, or of a flow's parameters."""
    return settled(setting(source)) if callable(setting) else setting


async def call_off_loop(callback: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call it in another thread, so that a slow one holds up nothing else on this loop."""
    return await asyncio.to_thread(lambda: settled(callback(*args, **kwargs)))


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
