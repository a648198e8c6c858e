"""A run as the turn that owns it knows it, for those who show it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from prefect_agentcore._common import Secrets
from prefect_agentcore.runs._identity import StepId
from prefect_agentcore.runs._run import Run
from prefect_agentcore.runs._trails import Trail
from prefect_agentcore.runs._usage import Cap, Usage

Publish = Literal["full", "summary", "none"]
"""How much of a run is shown, from most to least."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """One moment of a turn. Nothing in it changes afterwards, so any thread may read it."""

    run: Run
    trails: Mapping[StepId, Trail]
    location: str
    """Its store, as `--store` takes it."""
    secrets: Secrets
    widths: Mapping[StepId, int] = field(default_factory=dict)
    """How many items each fan-out has that the turn has reached."""
    spent: Mapping[str, Usage] = field(default_factory=dict)
    """By execution, those that still run included."""
    cap: Cap | None = None
    """The cap that the turn ended at."""
