"""Whether a stored record still holds, and if not, why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore.pipelines._state import Snapshot, changed_reads, name_changes
from prefect_agentcore.pipelines._step import Digests, WatchList, all_watched_files, differences
from prefect_agentcore.results import MISSING
from prefect_agentcore.runs import Checkpoint, StepRecord, Trail


class WorkFolder:
    """The work folder as it was when the turn began, before any step ran."""

    def __init__(self, workdir: Path, watch_lists: Iterable[WatchList], trails: Collection[Trail]) -> None:
        records = [record for trail in trails for record in trail.records()]
        checkpoints = [each.checkpoint for trail in trails for each in trail.executions.values()]
        self._files = all_watched_files(workdir, watch_lists) if trails else {}
        self._gone = _gone(workdir, records)
        self._own_edits: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for touched in [record.touched for record in records] + [
            each.touched for each in checkpoints if each
        ]:
            for path, (before, after) in touched.items():
                self._own_edits[path, before].add(after)

    def edited_from_outside(self, seen: Digests, watch: WatchList) -> list[str]:
        """The watched files that differ from `seen`, other than by the edits of the run's own steps."""
        edits = differences(seen, self._files.get(watch, {}))
        return [path for path, (before, now) in edits.items() if not self._made_by_the_run(path, before, now)]

    def is_gone(self, path: str) -> bool:
        return path in self._gone

    def _made_by_the_run(self, path: str, before: str, after: str) -> bool:
        reached, pending = {before}, [before]
        while pending:
            new = self._own_edits.get((path, pending.pop()), set()) - reached
            reached |= new
            pending += new
        return after in reached


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a step would start from now."""

    label: str
    parents: tuple[str, ...]
    code: str
    given: str
    state: Snapshot
    watch: WatchList
    folder: WorkFolder


def why_stale(record: StepRecord | Checkpoint, inputs: Inputs) -> str | None:
    """What has changed since the record was made, apart from its ancestors running again."""
    if record.code != inputs.code:
        return "its code changed"
    return changed_inputs(record, inputs)


def changed_inputs(record: StepRecord | Checkpoint, inputs: Inputs) -> str | None:
    """As `why_stale`, without the code."""
    if record.given != inputs.given:
        return "its item changed"
    if reason := changed_reads(record.reads, inputs.state):
        return reason
    if edited := inputs.folder.edited_from_outside(record.watched, inputs.watch):
        return name_changes(edited)
    if isinstance(record, StepRecord) and record.results.entry:
        for path in record.results.entry.files:
            if inputs.folder.is_gone(path):
                return f"its file {path} is gone"
    return None


def _gone(workdir: Path, records: Sequence[StepRecord]) -> set[str]:
    """The files that steps answer for and that are missing, though no step was seen to delete them."""
    entries = [entry for record in records for entry in record.results.entries if entry.display.refresh]
    entries.sort(key=lambda entry: entry.observed_ns)
    last_seen = {path: seen for entry in entries for path, seen in entry.file_digests}
    return {path for path, seen in last_seen.items() if seen != MISSING and not (workdir / path).exists()}
