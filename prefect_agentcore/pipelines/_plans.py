"""What a rerun would run, and why, without running anything."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from prefect_agentcore._common import Secrets
from prefect_agentcore.pipelines._carrying import Carried
from prefect_agentcore.pipelines._definition import Definition
from prefect_agentcore.pipelines._executor import code_of
from prefect_agentcore.pipelines._snapshots import Commits, Snapshot
from prefect_agentcore.pipelines._staleness import Staleness, changed_reads
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.runs import INPUT, Part, StepId, StepRecord, path_of, standing_records


@dataclass(frozen=True)
class Planned:
    """What a rerun would do with one step of the outermost pipeline."""

    step: str
    reason: str | None
    """Why it would run, or None if it would be restored."""
    needs_force: bool


def plan(carried: Carried, definition: Definition, version: str | None) -> list[Planned]:
    stale, finished = _judge_records(carried, definition, version)
    reasons: dict[str, str | None] = {}
    for step in definition.steps:
        if step.name == carried.top_step:
            reasons[step.name] = f"the rerun starts at {carried.rerun.from_step}"
        elif parent := next((name for name in step.after if reasons[name]), None):
            reasons[step.name] = f"it comes after {parent}"
        else:
            reasons[step.name] = stale.get(step.name) or (
                None if step.name in finished else "it has not finished"
            )
    guarded = {id_[0].name for id_ in needing_force(carried, definition)}
    return [Planned(name, reason, bool(reason) and name in guarded) for name, reason in reasons.items()]


def needing_force(carried: Carried, definition: Definition) -> Iterator[StepId]:
    """The steps that have had their effect, and have no guard that could spare them a repeat."""
    steps = definition.task_steps()
    for id_, trail in carried.trails.items():
        step = steps.get(path_of(id_))
        if step and trail.may_have_acted and not (step.idempotent or step.skip_when):
            yield id_


def _judge_records(
    carried: Carried, definition: Definition, version: str | None
) -> tuple[dict[str, str], set[str]]:
    staleness = Staleness(Path(carried.source.workdir), definition.watch_lists(), carried.trails.values())
    steps = definition.task_steps()
    commits = Commits()
    after: dict[str, Snapshot] = {}
    stale: dict[str, str] = {}
    finished = set()
    for record in standing_records(carried.trails.values()):
        if not record.complete:
            continue
        start = commits.join([after[token] for token in record.parents] or [Snapshot()])
        reason = changed_reads(record.reads, start)
        if record.step == (Part(INPUT),):
            record = _with_overrides(record, carried)
        elif not record.structural and (step := steps.get(path_of(record.step))):
            code = code_of(step, version)
            reason = staleness.why(record, code=code, given=record.given, watch=step.watch, state=start)
        if reason:
            stale.setdefault(record.step[0].name, reason)
        if record.step == (Part(record.step[0].name),):
            finished.add(record.label)
        after[record.token] = commits.add(record, start)
    return stale, finished


def _with_overrides(record: StepRecord, carried: Carried) -> StepRecord:
    state = State(Snapshot(), "", Secrets())
    state._replay(record.writes)
    state.update(carried.rerun.initial)
    return replace(record, writes=state._commit()[0])
