"""Whether a run may start more work."""

import time
from dataclasses import dataclass, field

from prefect_agentcore.runs import Meter


@dataclass
class StopSignal:
    """Says when a run must stop: on request, at its time limit, or at a cap.

    A turn asks it before it submits a step, and a step that was queued asks again as it starts.
    """

    max_seconds: float | None = None
    meter: Meter = field(default_factory=Meter)
    requested: str | None = None
    started_at: float = field(default_factory=time.time)
    """By the wall clock, which another process can read too."""

    def reason(self) -> str | None:
        if self.requested:
            return self.requested
        if self.max_seconds and time.time() - self.started_at > self.max_seconds:
            return f"It used up its max_seconds of {self.max_seconds:g}."
        return self.meter.exceeded()
