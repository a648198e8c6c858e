"""Which failed items a fan-out goes on without."""

from __future__ import annotations

import math
from collections.abc import Callable

from prefect_agentcore._common import RunRefusedError, StepFailedError, first_names
from prefect_agentcore.pipelines._declare import NestedStep, Step
from prefect_agentcore.pipelines._turn._outcomes import Failure, Halt, Outcome

_MAX_NAMED = 10


class FailureBudget:
    """Counts the items that have failed by their own fault. Only the scheduler's thread uses it.

    Attributes:
        allowed: None if the fan-out tolerates no failure, and yet tries every item.
        failed: Each failed item's first failure, by its key.
    """

    def __init__(self, step: Step, count: int) -> None:
        self.allowed = _allowed(step, count)
        self.failed: dict[str, Failure] = {}
        self._step = step
        self._count = count

    @property
    def is_spent(self) -> bool:
        return self.allowed is not None and len(self.failed) > self.allowed

    def excuses(self, key: str, outcome: Outcome) -> bool:
        """Whether an item's outcome is a failure that counts against the budget, and halts nothing itself."""
        if self.allowed is None or not isinstance(outcome, Halt) or not outcome.failures:
            return False
        if outcome.waiting or outcome.stopped or any(failure.fatal for failure in outcome.failures):
            return False
        if any(isinstance(failure.error, RunRefusedError) for failure in outcome.failures):
            return False  # A person must look into an effect that was cut off.
        self.failed[key] = outcome.failures[0]
        return True

    def error(self, label: str, describe: Callable[[BaseException], str]) -> StepFailedError:
        """For a budget that is spent."""
        keys = sorted(self.failed, key=lambda key: self.failed[key].order)
        first = self.failed[keys[0]].error
        error = StepFailedError(
            f"Of the {self._count:,} items of step {label!r}, more have failed than the {self.allowed:,} "
            f"that max_failures allows: {first_names(keys, _MAX_NAMED)}. The first raised {describe(first)}"
        )
        error.__cause__ = first
        return error


def failures_note(failed: list[str], count: int) -> str | None:
    """For the record of a fan-out that has gone on without these items."""
    if not failed:
        return None
    return f"{len(failed):,} of its {count:,} items failed: {first_names(failed, _MAX_NAMED)}."


def _allowed(step: Step, count: int) -> int | None:
    if isinstance(step.max_failures, float):
        return math.floor(round(step.max_failures * count, 9))  # 0.29 * 100 is just under 29.
    if step.optional and isinstance(step, NestedStep):  # An optional task excuses its own failure.
        return count
    return step.max_failures
