"""Looking at a turn from another thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar

from prefect_agentcore.pipelines._step import Setup
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._opening import Opening
from prefect_agentcore.runs import (
    Cap,
    Ending,
    Overview,
    Progress,
    Run,
    RunRecord,
    RunStore,
    StepId,
    Trail,
    TurnRecord,
)

watcher: ContextVar[Callable[[Callable[[], Progress]], AbstractContextManager[None]] | None] = ContextVar(
    "agentcore_watcher", default=None
)
"""Set by whoever calls a flow and wants to show its turns, as `Orchestrator.showing` does."""


class TurnWatch:
    """Gives a turn's progress from what it has in memory, without making the scheduler wait.

    Args:
        widths: The scheduler's count of each fan-out's items.
    """

    def __init__(self, opening: Opening, setup: Setup, log: TurnLog, widths: Mapping[StepId, int]) -> None:
        self._opening = opening
        self._setup = setup
        self._log = log
        self._widths = widths
        self._is_alive = True
        self._ending: Ending | None = None
        self._cap: Cap | None = None

    def end(self, ending: Ending, cap: Cap | None) -> None:
        self._cap, self._ending = cap, ending

    def leave(self) -> None:
        """Note that the turn is over, with or without an ending."""
        self._is_alive = False

    def progress(self) -> Progress:
        opening, setup, ending = self._opening, self._setup, self._ending
        # Each copy is one operation, so the scheduler cannot change a dict halfway through it.
        trails = {id_: Trail(trail.executions.copy()) for id_, trail in self._log.trails.copy().items()}
        turn = TurnRecord(setup.journal.turn, opening.claim, ending)
        overview = Overview(setup.manifest, turn, alive=self._is_alive and ending is None)
        return Progress(
            run=Run(RunRecord(overview, trails, setup.answers, RunStore(opening.folder, setup.box))),
            trails=trails,
            location=opening.location,
            secrets=setup.secrets,
            widths=dict(self._widths),
            spent=setup.stop.meter.by_execution.copy(),
            cap=self._cap,
        )
