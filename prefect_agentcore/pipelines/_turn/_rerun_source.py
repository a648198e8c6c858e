"""What a rerun takes over from its source: every record that is not downstream of the chosen step."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from prefect_agentcore._common import InvalidInputError, RunNotFoundError, near_names
from prefect_agentcore.pipelines._declare import Definition
from prefect_agentcore.pipelines._state import to_json
from prefect_agentcore.pipelines._step import Setup, copy_artifacts
from prefect_agentcore.pipelines._turn._decide import needs_force
from prefect_agentcore.runs import (
    INPUT,
    ExecutionRecords,
    Manifest,
    Rerun,
    StepId,
    StepRecord,
    Trail,
    edit_of,
    execution_name,
    groups_around,
    is_bookkeeping,
    label_of,
    lies_in,
    namespace_of,
    path_of,
    standing_records,
)


@dataclass(frozen=True)
class RerunSource:
    """The run that a rerun is made from, cut down to what the new run keeps."""

    manifest: Manifest
    rerun: Rerun
    trails: dict[StepId, Trail]
    top_step: str
    """The step of the outermost pipeline that is, or holds, the chosen one."""
    edited_by: list[StepRecord]
    """The source's records that changed tracked files, in log order, whether they are kept or not."""

    @classmethod
    def of(
        cls,
        source: Manifest,
        trails: Mapping[StepId, Trail],
        definition: Definition,
        from_step: str,
        values: Mapping[str, Any],
    ) -> RerunSource:
        top_step = _top_step(from_step, trails, definition)
        _refuse_inner_keys(values, trails, from_step)
        others = [trail for id_, trail in trails.items() if not lies_in(id_, from_step)]
        standing = standing_records(others)
        done = {record.step for record in standing if record.status == "done"}
        # A fan-out that is done has gone on without its failed items, and they stay as they are.
        kept = {
            record.step: record
            for record in standing
            if record.complete
            or (record.status == "failed" and not done.isdisjoint(groups_around(record.step)))
        }
        numbers = itertools.count(1)
        carried: dict[StepId, Trail] = {}
        for id_, trail in trails.items():
            for executed in reversed(trail.newest_first()):
                execution = execution_name(0, next(numbers))
                for record in _traces_of(executed, kept.get(id_)):
                    carried.setdefault(id_, Trail()).add(execution, replace(record, turn=0))
        rerun = _rerun(source, kept, definition, from_step, top_step, values)
        edited_by = [record for record in standing_records(trails.values()) if edit_of(record)]
        return cls(source, rerun, carried, top_step, edited_by)

    def store(self, setup: Setup) -> None:
        """Copy the records, with their artifacts, into the new run."""
        for trail in self.trails.values():
            for execution, records in trail.executions.items():
                for record in filter(None, (records.started, records.finished)):
                    setup.journal.outages.hold(
                        partial(copy_artifacts, setup, self.manifest.id, record.tickets)
                    )
                    setup.journal.record(execution, record)

    def needing_force(self, definition: Definition) -> Iterator[StepId]:
        """The steps that have had their effect, and have no guard that could spare them a repeat."""
        steps = definition.task_steps()
        for id_, trail in self.trails.items():
            step = steps.get(path_of(id_))
            if step and needs_force(step, trail) and step.skip_when is None:
                yield id_


def _traces_of(execution: ExecutionRecords, kept: StepRecord | None) -> list[StepRecord]:
    """Of work that is not kept, the new run must still know its effects and the files that it edited."""
    started, finished = execution.started, execution.finished
    if finished is not None and finished is kept:
        return [started, finished] if started else [finished]
    record = finished or started
    if record is None:
        return []
    void = StepRecord(
        step=record.step, status="void", order=record.order, touched=record.touched, effects=record.effects
    )
    if started and execution.may_have_acted:
        return [started, void]
    return [void] if record.touched or record.effects else []


def _refuse_inner_keys(values: Mapping[str, Any], trails: Mapping[StepId, Trail], from_step: str) -> None:
    """Values are set in the outermost state, so a nested pipeline's own keys would silently keep theirs."""
    records = standing_records(trails.values())
    outer = {write.key for record in records if len(record.step) == 1 for write in record.writes}
    pipelines = {id_[:-1] for id_ in trails if len(id_) > 1 and from_step in (label_of(id_), path_of(id_))}
    for record in records:
        for write in record.writes if record.step[:-1] in pipelines else ():
            key = write.key.removeprefix(namespace_of(record.step[:-1]))
            if key in values and (key not in outer or record.step[-1].name != INPUT):
                raise InvalidInputError(
                    f"{key!r} belongs to the nested pipeline {label_of(record.step[:-1])!r}, and only the "
                    "outermost state can be set. Set a key that its inputs read."
                )


def _top_step(name: str, trails: Mapping[StepId, Trail], definition: Definition) -> str:
    tops = {label_of(id_): id_[0].name for id_ in trails if not is_bookkeeping(id_)}
    for path, pipeline in definition.walk():
        tops |= {path + step.name: (path + step.name).partition("/")[0] for step in pipeline.steps}
    declared = {step.name for step in definition.steps}
    if tops.get(name) not in declared:
        known = [label for label, top in tops.items() if top in declared]
        raise RunNotFoundError(f"The pipeline has no step {name!r}. Try: {near_names(name, known)}.")
    return tops[name]


def _rerun(
    source: Manifest,
    kept: Mapping[StepId, StepRecord],
    definition: Definition,
    from_step: str,
    top_step: str,
    values: Mapping[str, Any],
) -> Rerun:
    ancestors = definition.ancestors(top_step)
    earlier = source.rerun or Rerun(of="", from_step="")
    # A value that was set for a later step would hide what the steps before it now make.
    patches = {
        name: set_ for name, set_ in earlier.patches.items() if top_step not in definition.ancestors(name)
    }
    upstream = (record for id_, record in kept.items() if len(id_) == 1 and id_[0].name in ancestors)
    overwritten = {write.key for record in upstream for write in record.writes} | {*patches.get(top_step, ())}
    initial = dict(earlier.initial)
    for key, value in values.items():
        if key in overwritten:
            patches[top_step] = {**patches.get(top_step, {}), key: to_json(value, key)}
        else:
            initial[key] = to_json(value, key)
    return Rerun(of=source.id, from_step=from_step, initial=initial, patches=patches)
