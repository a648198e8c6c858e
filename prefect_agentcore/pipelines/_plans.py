"""What a rerun would run, and why, without running anything."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from prefect_agentcore._secrets import Secrets
from prefect_agentcore.pipelines._carrying import Carried
from prefect_agentcore.pipelines._definition import Definition
from prefect_agentcore.pipelines._executor import code_of
from prefect_agentcore.pipelines._snapshots import Commits, Snapshot
from prefect_agentcore.pipelines._staleness import Staleness, changed_reads
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.runs._identity import INPUT, Part, path_of
from prefect_agentcore.runs._log import standing_records
from prefect_agentcore.runs._records import StepRecord


def plan(carried: Carried, definition: Definition, version: str | None) -> dict[str, str | None]:
    """For each step of the outermost pipeline, why it would run, or None if it would be reused."""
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
    return reasons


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
