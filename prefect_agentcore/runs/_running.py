"""The steps that a live turn is running. Most store nothing as they start, so the turn lists them."""

from __future__ import annotations

from dataclasses import dataclass

from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._identity import StepId

RUNNING = "running.json"


@dataclass(frozen=True, kw_only=True)
class Running:
    """The items, rounds and nested steps that were under way a moment ago."""

    turn: int
    steps: tuple[StepId, ...] = ()


def read_running(folder: Folder, turn: int) -> tuple[StepId, ...]:
    running = folder.read(Running, RUNNING)
    return running.steps if running and running.turn == turn else ()
