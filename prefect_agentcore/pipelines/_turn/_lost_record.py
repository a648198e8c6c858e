"""A flow run that has run before, and whose record is nowhere."""

from __future__ import annotations

from dataclasses import dataclass

from prefect_agentcore._common import RunRefusedError, first_names
from prefect_agentcore.pipelines._declare import Definition


@dataclass(frozen=True, kw_only=True)
class EarlierAttempts:
    """What the orchestrator saw of them. A step that it did not see may have run all the same."""

    never_finished: frozenset[str] = frozenset()
    """The steps that failed or waited each time."""
    only_asked: frozenset[str] = frozenset()
    """The steps that waited each time."""


def check_fresh_start(definition: Definition, earlier: EarlierAttempts, location: str) -> str:
    """The warning that the run starts afresh.

    Raises:
        RunRefusedError: A step that is not idempotent may have run.
    """
    problem = f"This flow run has run before, but its record is not in {location}."
    barriers = {step.name for step in definition.steps if not step.optional} & earlier.never_finished
    at_risk = []
    for path, step in definition.task_steps().items():
        was_out_of_reach = not barriers.isdisjoint(definition.ancestors(path.partition("/")[0]))
        if not (step.idempotent or was_out_of_reach or path in earlier.only_asked):
            at_risk.append(repr(path))
    if at_risk:
        raise RunRefusedError(
            f"{problem} Starting afresh could repeat what is not idempotent: {first_names(at_risk, 5)}.\n"
            "Point the pipeline at the store that holds the record, and retry. Or check those effects, and "
            "start a new flow run."
        )
    return f"{problem} It starts afresh."
