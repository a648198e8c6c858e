"""What a rerun would run, and why: a turn that stores nothing, and halts where it would start a step."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from prefect_agentcore.pipelines._declare import Definition, TaskStep, definition_of
from prefect_agentcore.pipelines._step import Setup, Slot, StopSignal
from prefect_agentcore.pipelines._turn._codes import StepCodes
from prefect_agentcore.pipelines._turn._decide import RunAnew
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._in_process import InProcess
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._opening import Flags, Opening, TurnRequest
from prefect_agentcore.pipelines._turn._outcomes import Halt, Outcome
from prefect_agentcore.pipelines._turn._port import Invocation
from prefect_agentcore.pipelines._turn._rerun_source import RerunSource
from prefect_agentcore.pipelines._turn._scheduler import Scheduler
from prefect_agentcore.pipelines._turn._staleness import Inputs
from prefect_agentcore.pipelines._turn._tracked_workspace import FoldedWorkspace
from prefect_agentcore.pipelines._turn._tracking import planned_workspace
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.runs import Answers, Journal, Parameter, Part, StepRecord, edit_of, standing_records


@dataclass(frozen=True)
class Planned:
    """What a rerun would do with one step of the outermost pipeline."""

    step: str
    reason: str | None
    """Why it would run, or None if it would be restored."""
    needs_force: bool
    files: tuple[str, ...] = ()
    """With `track_files`, those in the work folder that would be put back for it."""


def dry_run(invocation: Invocation, request: TurnRequest, parameters: dict[str, Parameter]) -> list[Planned]:
    """Plan the rerun that `request` asks for, with `parameters` as its stored ones.

    As a rerun would, it calls the pipeline's function if that or its parameters changed, and the
    guards and wiring of groups. It calls no step's body.
    """
    definition, source = definition_of(invocation.flow), request.source
    assert source is not None
    guarded = {id_[0].name for id_ in source.needing_force(definition)}
    own_reasons, changing = _rehearse(Opening(invocation, request, parameters), source, definition)
    reasons: dict[str, str | None] = {}
    for step in definition.steps:
        if step.name == source.top_step:
            reasons[step.name] = f"the rerun starts at {source.rerun.from_step}"
        elif parent := next((name for name in step.after if reasons[name]), None):
            reasons[step.name] = f"it comes after {parent}"
        else:
            reasons[step.name] = own_reasons.get(step.name)
    return [
        Planned(name, reason, bool(reason) and name in guarded, tuple(changing.get(name, ())))
        for name, reason in reasons.items()
    ]


def _rehearse(
    opening: Opening, source: RerunSource, definition: Definition
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """For each step of the outermost pipeline, why it cannot be restored, and which files would change."""
    try:
        initial = opening.initial(source.trails)
    except Exception as error:  # It may need a flow run, or a secret that the record does not hold.
        reason = f"the initial state may differ, and cannot be made here ({type(error).__name__})"
        return {step.name: reason for step in definition.steps}, {}
    orchestrator = InProcess()
    setup, codes = opening.setup(
        _Unwritten(opening.folder, 1),
        initial,
        source.trails,
        answers=Answers(),
        stop=StopSignal(),
        reporter=orchestrator.reporter,
        with_ledger=False,
    )
    log = TurnLog(setup, source.trails)
    with planned_workspace(opening, setup, source.trails.values()) as workspace:
        planner = _Planner(setup, log, orchestrator, codes, workspace)
        asyncio.run(Scheduler(setup, log, planner, orchestrator).run(initial))
        changing = _changing_files(workspace, log, source) if isinstance(workspace, FoldedWorkspace) else {}
    unfinished = [step.name for step in definition.steps if (Part(step.name),) not in log.accepted]
    return dict.fromkeys(unfinished, "it has not finished") | planner.reasons(), changing


def _changing_files(workspace: FoldedWorkspace, log: TurnLog, source: RerunSource) -> dict[str, list[str]]:
    """What differs between the folder and the work that is kept, by the first step that had changed it."""
    timeline = workspace.timeline
    kept = (record for record in standing_records(log.trails.values()) if record.step in log.accepted)
    target = timeline.tree([edit for record in kept if (edit := edit_of(record))])
    changed_by: dict[str, str] = {}
    for record in source.edited_by:
        if record.files and record.step not in log.accepted:
            for path in timeline.repository.differences(record.files.before, record.files.after):
                changed_by.setdefault(path, record.step[0].name)
    changing: dict[str, list[str]] = {}
    for path in timeline.repository.differences(workspace.found, target):
        changing.setdefault(changed_by.get(path, source.top_step), []).append(path)
    return changing


class _Planner(Dispatcher):
    """Notes why a step would start, and halts there."""

    def __init__(
        self, setup: Setup, log: TurnLog, orchestrator: InProcess, codes: StepCodes, workspace: Workspace
    ) -> None:
        super().__init__(setup, log, orchestrator, codes, workspace, flags=Flags(), edited_since=False)
        self._starts: list[tuple[Slot, str]] = []

    async def start(
        self, step: TaskStep, slot: Slot, inputs: Inputs, run: RunAnew, refusal: str | None = None
    ) -> Outcome:
        self._starts.append((slot, run.reason))
        return Halt()

    def reasons(self) -> dict[str, str]:
        """By the step of the outermost pipeline. A group has that of its first member."""
        reasons: dict[str, str] = {}
        for slot, reason in sorted(self._starts, key=lambda start: start[0].order):
            reasons.setdefault(slot.id[0].name, reason)
        return reasons


class _Unwritten(Journal):
    """Drops the commits that open and close groups, which are all that a dry run makes."""

    def record(self, execution: str, record: StepRecord) -> None:
        pass
