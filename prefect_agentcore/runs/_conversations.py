"""The calls behind a step's result, when another run did the work."""

from __future__ import annotations

from dataclasses import replace

from prefect_agentcore.runs._calls import StepCalls
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._identity import StepId
from prefect_agentcore.runs._records import StepRecord


def calls_behind(folder: Folder, record: StepRecord) -> StepCalls:
    """Those of this run, of the copy that reuse left in it, or of the run that a rerun was made from."""
    visited = set()
    while record.turn == 0 and folder.run_id not in visited:
        visited.add(folder.run_id)
        if copy := StepCalls.copied(folder, record.step):
            return copy
        manifest = folder.manifest()
        source = record.reused_from or (manifest and manifest.rerun and manifest.rerun.of)
        earlier = _last_result(replace(folder, run_id=source), record.step) if source else None
        if not (source and earlier):
            break
        folder, record = replace(folder, run_id=source), earlier
    return StepCalls.stored(folder, record.step)


def _last_result(folder: Folder, step: StepId) -> StepRecord | None:
    names = folder.results_of(step)
    return folder.read(StepRecord, names[-1]) if names else None
