"""Whether a stored record still holds, and if not, why."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from prefect_agentcore._common import first_names
from prefect_agentcore._sources import OWN_CODE, changed_code, shown
from prefect_agentcore.pipelines._state import Snapshot, changed_reads, name_changes
from prefect_agentcore.pipelines._step import Digests, Setup, WatchList, differences, without_left_out
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.results import MISSING, matches
from prefect_agentcore.runs import Checkpoint, StepRecord, Trail

Record = StepRecord | Checkpoint


class WorkFolder:
    """The work folder and the project's files as they were when the turn began, before any step ran.

    What is on disk says nothing of a tracked file, since no rollback has been made yet.
    """

    def __init__(self, setup: Setup, trails: Collection[Trail], workspace: Workspace) -> None:
        self.taken_back = workspace.taken_back
        self._workspace = workspace
        self._run = files = setup.files
        self._watched = {globs: files.watched(globs) for globs in files.watch_lists} if trails else {}
        self._opened = files.digests_now(files.opened)
        self._gone = _gone(setup, [record for trail in trails for record in trail.records()])
        self._last_edited: tuple[Digests, WatchList, list[str]] | None = None

    def edited_watched(self, record: Record, watch: WatchList) -> list[str]:
        """The watched files that have changed since the record, other than by the run's own steps."""
        seen = record.watched
        if self._last_edited is None or self._last_edited[:2] != (seen, watch):  # Items come with the same.
            edits = differences(seen, self._watched.get(watch, {}))
            names = [name for name, edit in edits.items() if not self._run.own_edits.lead_to(name, *edit)]
            self._last_edited = seen, watch, names
        tracked = [path for path in self._workspace.edited_since(record) if watch and matches(path, watch)]
        return sorted({*tracked, *self._untracked(record, self._last_edited[2])})

    def edited_opened(self, record: Record, watch: WatchList) -> list[str]:
        """The same for the files that it opened. An untracked one that is missing is not among them."""
        seen = without_left_out(record.opened, watch, self._run.project)
        tracked = [path for path in self._workspace.edited_since(record) if path in seen]
        untracked = self._untracked(record, self._run.edited_from_outside(seen, self._opened))
        return [*map(shown, dict.fromkeys([*sorted(tracked), *untracked]))]

    def missing_opened(self, record: Record, watch: WatchList) -> list[str]:
        seen = without_left_out(record.opened, watch, self._run.project)
        return [*map(shown, self._untracked(record, self._run.missing(seen, self._opened)))]

    def is_gone(self, record: Record, path: str) -> bool:
        if path not in self._gone:
            return False
        return path in self._workspace.edited_since(record) or not self._workspace.tracks(record, path)

    def _untracked(self, record: Record, names: list[str]) -> list[str]:
        return [name for name in names if not self._workspace.tracks(record, name)]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a step would start from now.

    Attributes:
        codes: Its fingerprint, and then any other that a release gave the same code.
        uses: The digests of the code that it uses, or may use through `deps`.
    """

    run_id: str
    label: str
    parents: tuple[str, ...]
    codes: tuple[str, ...]
    uses: Mapping[str, str]
    given: str
    state: Snapshot
    watch: WatchList
    folder: WorkFolder


@dataclass(frozen=True)
class Staleness:
    """Why a record no longer holds.

    Attributes:
        is_indirect: Whether all that changed lies beyond the step's own file and its `watch` files.
    """

    reason: str
    is_indirect: bool = False


def why_stale(record: Record, inputs: Inputs) -> Staleness | None:
    """What has changed since the record was made, apart from its ancestors running again."""
    code = changed_code(record.uses, inputs.uses)
    if record.code not in inputs.codes:
        return Staleness(name_changes(code or [OWN_CODE]))
    if reason := _changed_directly(record, inputs):
        return Staleness(reason)
    if changed := code + inputs.folder.edited_opened(record, inputs.watch):
        return Staleness(name_changes(changed), is_indirect=True)
    if isinstance(record, StepRecord) and record.complete and (undone := inputs.folder.taken_back(record)):
        return Staleness(f"its change to {first_names(undone, 3)} was taken back", is_indirect=True)
    if record.tables:
        return Staleness("a part of its record is lost", is_indirect=True)
    return None


def has_same_inputs(record: StepRecord, inputs: Inputs) -> bool:
    """Whether unfinished work was on what the step would be given now. Its code may have been fixed since.

    So may a file that it lacked.
    """
    opened = {name: seen for name, seen in record.opened.items() if seen != MISSING}
    return not (
        _changed_directly(record, inputs)
        or inputs.folder.edited_opened(replace(record, opened=opened), inputs.watch)
    )


def _changed_directly(record: Record, inputs: Inputs) -> str | None:
    if record.given != inputs.given:
        return "its item changed"
    if reason := changed_reads(record.reads, inputs.state):
        return reason
    if "watched" not in record.tables and (edited := inputs.folder.edited_watched(record, inputs.watch)):
        return name_changes(edited)
    if isinstance(record, StepRecord) and record.results.entry:
        for path in record.results.entry.files:
            if inputs.folder.is_gone(record, path):
                return f"its file {path} is gone"
    return None


def _gone(setup: Setup, records: Sequence[StepRecord]) -> set[str]:
    """The files that steps answer for and that are missing, though no step was seen to delete them."""
    entries = [entry for record in records for entry in record.results.entries if entry.display.refresh]
    entries.sort(key=lambda entry: entry.observed_ns)
    last_seen = {path: seen for entry in entries for path, seen in entry.file_digests}
    return {
        path for path, seen in last_seen.items() if seen != MISSING and not (setup.workdir / path).exists()
    }
