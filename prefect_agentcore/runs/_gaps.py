"""Noticing that a step's record has gone missing from the store."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from prefect_agentcore.runs._folder import TurnRecord
from prefect_agentcore.runs._identity import Part, StepId
from prefect_agentcore.runs._log import standing_records
from prefect_agentcore.runs._records import RunStatus, StepRecord
from prefect_agentcore.runs._trails import Trail

LOST_EXECUTION = "00000-0000000"
"""Stands for an execution whose records are gone. It sorts before every real one."""


@dataclass(frozen=True)
class Gap:
    """What is known of the records that a run has lost."""

    acted: tuple[StepId, ...]
    """The non-idempotent steps that are known to have run, and have no record of it."""
    is_known: bool
    """Whether those are all. If not, any non-idempotent step without a record may have run."""


def lost_marker(step: StepId) -> StepRecord:
    """Says of a non-idempotent step whose records are gone only that it started."""
    return StepRecord(step=step, status="started")


def find_gap(trails: Mapping[StepId, Trail], turn: TurnRecord) -> Gap | None:
    """What is missing after a turn that is over, if anything is."""
    ending = turn.ending
    acted = tuple(
        step for step in (ending.acted if ending else ()) if not trails.get(step, Trail()).may_have_acted
    )
    if ending and ending.records:
        if acted or count_records(trails.values()) < ending.records:
            return Gap(acted, is_known=ending.knows_all_acts)
        if ending.knows_all_acts:
            return None
    if _has_orphan(trails.values()) or _lacks_a_step(trails, turn):
        return Gap(acted, is_known=False)
    return None


def count_records(trails: Collection[Trail]) -> int:
    return sum(each.finished is not None for trail in trails for each in trail.executions.values())


def _has_orphan(trails: Collection[Trail]) -> bool:
    """Whether a record follows one that is nowhere. A record that was superseded is still there."""
    tokens = {record.token for trail in trails for record in trail.records()}
    current = filter(None, (trail.current for trail in trails))
    # Of a step that it repeats, a rerun takes over the start and not the ancestors.
    return any(not tokens.issuperset(record.parents) for record in current if record.turn or record.complete)


def _lacks_a_step(trails: Mapping[StepId, Trail], turn: TurnRecord) -> bool:
    if turn.ending is None or turn.ending.status != RunStatus.DONE:
        return False
    finished = {record.step for record in standing_records(trails.values()) if record.complete}
    return any((Part(name),) not in finished for name in turn.claim.steps)
