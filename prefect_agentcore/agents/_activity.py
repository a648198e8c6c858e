"""What the agents of one attempt are doing, so that the attempt can end without cutting a call short.

An agent SDK cancels a tool's siblings when it raises. One that runs on a thread would have its effect
all the same, unrecorded, and have it again in the next attempt.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from prefect_agentcore._common import RunRefusedError
from prefect_agentcore.agents._interruptions import Interruption
from prefect_agentcore.agents._open_permits import OpenPermits
from prefect_agentcore.agents._outer_calls import stopping
from prefect_agentcore.agents._request_pieces import RequestNamer
from prefect_agentcore.permissions import GateMemory

_POLL_SECONDS = 0.02  # Agents may run on several loops and threads, which share no event.


class OpenStream(Protocol):
    """A streamed answer that is not on the bill yet."""

    is_closed: bool

    def settle(self) -> None:
        """Bill what has arrived, without waiting for the store."""


@dataclass
class Activity:
    """What all the agents of one attempt share."""

    memory: GateMemory = field(default_factory=GateMemory)
    asked: dict[str, str] = field(default_factory=dict)
    """The tool call that each approval is meant for."""
    running: set[tuple[str | None, str]] = field(default_factory=set)
    """The calls under way, each with its agent run."""
    ended_by: type[Interruption] | None = None
    """What has ended the attempt. No call may start after that."""
    stopped_by: type[Interruption] | None = None
    """The pause or the refusal that the attempt has met. Calls that are under way may still finish."""
    refusal: RunRefusedError | None = None
    requests: RequestNamer = field(default_factory=RequestNamer)
    permits: OpenPermits = field(default_factory=OpenPermits)
    streams: set[OpenStream] = field(default_factory=set)

    def stop(self, stop: type[Interruption]) -> Interruption:
        """Note a stop, so that it holds if it is swallowed. Gives the exception to raise."""
        self.stopped_by = stop
        return stopping(stop)

    def settle_streams(self, *, also_open: bool = False) -> None:
        """Bill the streams that their readers have left.

        That is not done as one closes: the garbage collector may close it, while the call log is locked.
        """
        for stream in self.streams.copy():
            if stream.is_closed or also_open:
                stream.settle()

    @contextmanager
    def call(self, agent_run: str | None, name: str) -> Iterator[None]:
        """Around a call of a model or a tool."""
        if self.ended_by:
            raise self.ended_by
        self.running.add((agent_run, name))
        try:
            yield
        finally:
            self.running.discard((agent_run, name))

    async def wait_for(self, concerns: Callable[[str | None], bool]) -> None:
        """Wait until the agent runs in question are seen idle twice: once could be between two calls."""
        times_idle = 0
        while times_idle < 2:
            await asyncio.sleep(_POLL_SECONDS)
            if any(concerns(agent_run) for agent_run, _ in self.running.copy()):
                times_idle = 0
            else:
                times_idle += 1
