"""A Prefect task runner whose async tasks share one event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, Self

from prefect import Task
from prefect._internal.uuid7 import uuid7
from prefect.client.schemas.objects import RunInput
from prefect.context import AsyncClientContext, FlowRunContext, SyncClientContext
from prefect.futures import PrefectConcurrentFuture, PrefectFuture
from prefect.task_engine import run_task_async
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from prefect.utilities.annotations import quote
from prefect.utilities.collections import StopVisiting, visit_collection

from prefect_agentcore._common import call_on, wait_until_done
from prefect_agentcore.pipelines._prefect._loop_watchdog import Watchdog
from prefect_agentcore.pipelines._step import task_loop

_loop_may_wait: ContextVar[bool] = ContextVar("agentcore_loop_may_wait", default=False)
"""Whether the shared loop may be blocked until this task has ended."""


class SharedLoopTaskRunner(TaskRunner[PrefectConcurrentFuture[Any]]):
    """Runs async tasks on one event loop that lives as long as the process, and sync tasks on threads.

    Async tasks may share any client, semaphore or pool, also from one flow run to the next. A task that
    blocks the loop holds up all the others, and is named in a warning.

    An async task that another one submits gets a loop of its own, since `future.result()` blocks. To
    keep it on the shared loop, await it.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._threads: ThreadPoolTaskRunner[Any] | None = None
        self._tasks: _LoopTasks | None = None
        self._started_on_loop = False

    def duplicate(self) -> Self:
        return type(self)()

    def submit(
        self,
        task: Task[..., Any],
        parameters: dict[str, Any],
        wait_for: Iterable[PrefectFuture[Any]] | None = None,
        dependencies: dict[str, set[RunInput]] | None = None,
    ) -> PrefectConcurrentFuture[Any]:
        """Start a task, and give its future."""
        if self._threads is None or self._tasks is None:
            raise RuntimeError("Task runner is not started")
        may_wait = self._submitter_may_block_loop()
        if task.isasync and not may_wait:
            return self._tasks.submit(task, parameters, wait_for, dependencies)
        context = copy_context()
        context.run(_loop_may_wait.set, may_wait)
        return context.run(self._threads.submit, task, parameters, wait_for, dependencies)

    def cancel_all(self) -> None:
        """Cancel the async tasks, and start no more sync ones."""
        if self._threads is not None and self._tasks is not None:
            self._tasks.cancel()
            self._threads.cancel_all()

    def __enter__(self) -> Self:
        super().__enter__()
        self._threads = ThreadPoolTaskRunner[Any]().__enter__()
        self._tasks = _LoopTasks()
        self._started_on_loop = task_loop.is_current()
        return self

    def __exit__(self, exc_type: Any, exc_value: Any, traceback: Any) -> None:
        assert self._threads is not None and self._tasks is not None
        try:
            if exc_type and not issubclass(exc_type, Exception):  # The flow is cancelled or interrupted.
                self._tasks.cancel()
            self._tasks.close()
        finally:
            self._threads.__exit__(exc_type, exc_value, traceback)
            self._threads = self._tasks = None
            super().__exit__(exc_type, exc_value, traceback)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def _submitter_may_block_loop(self) -> bool:
        if task_loop.is_current() or _loop_may_wait.get():
            return True
        # A sync flow that an async task has called holds the loop, whichever of its threads submits.
        context = FlowRunContext.get()
        is_async_flow = bool(context and context.flow and context.flow.isasync)
        return self._started_on_loop and not is_async_flow


class _LoopTasks:
    """The async tasks of one started runner."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unfinished: set[Future[Any]] = set()
        self._closing = threading.Event()
        self._watchdog: Watchdog | None = None
        # These are used only on the loop.
        self._running: set[asyncio.Task[None]] = set()
        self._clients: asyncio.Task[tuple[SyncClientContext, AsyncClientContext]] | None = None

    def submit(
        self,
        task: Task[..., Any],
        parameters: dict[str, Any],
        wait_for: Iterable[PrefectFuture[Any]] | None,
        dependencies: dict[str, set[RunInput]] | None,
    ) -> PrefectConcurrentFuture[Any]:
        loop, task_run_id = task_loop.get(), uuid7()
        future: Future[Any] = Future()
        with self._changed:
            if self._closing.is_set() and not self._unfinished:
                raise RuntimeError("Task runner is not started")
            self._watchdog = self._watchdog or Watchdog(task_loop)
            self._unfinished.add(future)
        future.add_done_callback(self._forget)
        arguments = {
            "task": task,
            "task_run_id": task_run_id,
            "parameters": parameters,
            "wait_for": wait_for,
            "dependencies": dependencies,
        }
        upstream = _futures_in([parameters, wait_for])
        loop.call_soon_threadsafe(self._start, future, upstream, arguments)
        return _LoopFuture(task_run_id, future)

    def cancel(self) -> None:
        self._closing.set()
        if self._watchdog:
            call_on(task_loop.get(), self._cancel_running)

    def close(self) -> None:
        """As on Prefect's threads, tasks that have begun may finish, and no other begins."""
        self._closing.set()
        if self._watchdog is None:
            return
        try:
            if not task_loop.is_current():  # There, waiting would keep them from finishing.
                with self._changed:
                    self._changed.wait_for(lambda: not self._unfinished)
        except BaseException:
            self.cancel()
            raise
        finally:
            self._watchdog.stop()
            asyncio.run_coroutine_threadsafe(self._close_clients(), task_loop.get())

    def _forget(self, future: Future[Any]) -> None:
        with self._changed:
            self._unfinished.discard(future)
            self._changed.notify_all()

    def _start(self, future: Future[Any], upstream: list[Any], arguments: dict[str, Any]) -> None:
        running = asyncio.create_task(self._run(future, upstream, arguments))
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        running.add_done_callback(lambda _: future.cancel())  # In case it never had its first turn.

    def _cancel_running(self) -> None:
        for running in self._running:
            running.cancel()

    async def _run(self, future: Future[Any], upstream: list[Any], arguments: dict[str, Any]) -> None:
        try:
            # Prefect's engine would block the loop while it waits for them.
            for each in upstream:
                await _wait_for(each)
            await self._use_shared_clients()
            assert self._watchdog is not None
            self._watchdog.watch_current_task()
            if future.set_running_or_notify_cancel():
                context = {"cancel_event": self._closing}
                future.set_result(await run_task_async(**arguments, return_type="state", context=context))
        except BaseException as error:
            if not future.done():
                future.set_exception(error)

    async def _use_shared_clients(self) -> None:
        """Prefect would make two clients for each task, which costs more than all else that it does."""
        self._clients = self._clients or asyncio.create_task(_open_clients())
        sync_client, async_client = await asyncio.shield(self._clients)
        SyncClientContext.__var__.set(sync_client)
        AsyncClientContext.__var__.set(async_client)

    async def _close_clients(self) -> None:
        if self._running:
            await asyncio.wait(self._running)
        if self._clients:
            sync_client, async_client = await self._clients
            sync_client.client.__exit__(None, None, None)
            await async_client.client.__aexit__(None, None, None)


async def _open_clients() -> tuple[SyncClientContext, AsyncClientContext]:
    # With the submitter's in place, these would be the same ones, which the submitter may close.
    SyncClientContext.__var__.set(None)  # type: ignore[arg-type]
    AsyncClientContext.__var__.set(None)  # type: ignore[arg-type]
    sync_client, async_client = SyncClientContext(), AsyncClientContext()
    sync_client.client.__enter__()
    await async_client.client.__aenter__()
    return sync_client, async_client


def _futures_in(inputs: object) -> list[PrefectFuture[Any]]:
    """The futures that Prefect would wait for."""
    futures: list[PrefectFuture[Any]] = []

    def collect(value: object, context: dict[str, Any]) -> object:
        if isinstance(context.get("annotation"), quote):
            raise StopVisiting
        if isinstance(value, PrefectFuture):
            futures.append(value)
        return value

    visit_collection(inputs, collect, context={})
    return futures


async def _wait_for(future: PrefectFuture[Any]) -> None:
    if isinstance(future, PrefectConcurrentFuture):
        await wait_until_done(future.wrapped_future)
        return
    with suppress(Exception):  # The engine meets it again, and reports it.
        await asyncio.to_thread(future.wait)


class _LoopFuture(PrefectConcurrentFuture[Any]):
    """The future of a task on the shared loop. Waiting for it there is an error, and not a deadlock."""

    def wait(self, timeout: float | None = None) -> None:
        self._refuse_deadlock(timeout)
        super().wait(timeout)

    def result(self, timeout: float | None = None, raise_on_failure: bool = True) -> Any:
        self._refuse_deadlock(timeout)
        return super().result(timeout, raise_on_failure)

    def _refuse_deadlock(self, timeout: float | None) -> None:
        if timeout is None and task_loop.is_current() and not self.wrapped_future.done():
            raise RuntimeError(
                "An async task is waiting for a future in a way that blocks the loop which they share. "
                "Pass the future as an argument, or use `await asyncio.to_thread(future.result)`."
            )
