"""Calling a pipeline's flow on behalf of `resume` or `rerun`."""

import asyncio
import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import settled
from prefect_agentcore.pipelines._declare import PipelineFlow
from prefect_agentcore.pipelines._turn import TurnRequest, requested
from prefect_agentcore.runs import Run


@dataclass(frozen=True)
class FlowCall:
    """A flow with its arguments, and what is asked of the turn that it will take."""

    flow: PipelineFlow
    arguments: inspect.BoundArguments
    request: TurnRequest

    def make(self) -> Run:
        token = requested.set(self.request)
        try:
            run: Run = settled(self._start())
        finally:
            requested.reset(token)
        return run

    async def make_async(self) -> Run:
        """An async flow runs on the caller's loop, as it does when it is awaited. Any other gets a thread."""
        if not inspect.iscoroutinefunction(self.flow.fn):
            return await self._make_in_thread()
        token = requested.set(self.request)
        try:
            run: Run = await self._start()
        finally:
            requested.reset(token)
        return run

    async def _make_in_thread(self) -> Run:
        work = asyncio.ensure_future(asyncio.to_thread(self.make))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self.request.cancelled = True
            with suppress(Exception):
                await work
            raise

    def _start(self) -> Any:
        return self.flow(*self.arguments.args, **self.arguments.kwargs)
