"""Letting other processes see which items, rounds and nested steps are running."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prefect_agentcore._common import AgentcoreError
from prefect_agentcore.runs import RUNNING, Journal, Part, Running, StepId

_SECONDS = 1


class RunningList:
    """It is stored once a second at most, so a wide fan-out costs no write for each start."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._steps: dict[StepId, None] = {}

    @contextmanager
    def listing(self, step: StepId) -> Iterator[None]:
        if step != (Part(step[0].name),):  # Readers know of the others from the graph.
            self._steps[step] = None
        try:
            yield
        finally:
            self._steps.pop(step, None)

    async def keep_stored(self) -> None:
        """Until it is cancelled."""
        stored: tuple[StepId, ...] = ()
        while True:
            await asyncio.sleep(_SECONDS)
            steps = tuple(self._steps)
            if not set(steps) <= set(stored) and not self._journal.outages.is_holding:
                with suppress(AgentcoreError):  # It is only for show.
                    await asyncio.to_thread(
                        self._journal.write, RUNNING, Running(turn=self._journal.turn, steps=steps)
                    )
                    stored = steps
