"""Whether a run may start more work."""

import time
from dataclasses import dataclass, field

from prefect_agentcore.runs import Cap, Meter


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
    deadline: float | None = None
    """When the pipeline's `timeout_seconds` are up, by that clock. Running steps are ended then."""

    def interruption(self) -> str | None:
        """Why a step that fails now is not to blame, nor tried again."""
        if self.deadline is not None and time.time() >= self.deadline:
            return "It used up its timeout_seconds."
        return self.requested

    def reason(self) -> str | None:
        """Why no step may start."""
        if interruption := self.interruption():
            return interruption
        cap = self.cap()
        return str(cap) if cap else None

    def cap(self) -> Cap | None:
        seconds = time.time() - self.started_at
        if self.max_seconds and seconds > self.max_seconds:
            return Cap("max_seconds", self.max_seconds, round(seconds, 1))
        return self.meter.exceeded()
