"""A run's record, read into memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from prefect_agentcore._common import RecordError, RunNotFoundError
from prefect_agentcore.runs._bill import totals_of
from prefect_agentcore.runs._claims import is_prune, pruning_message
from prefect_agentcore.runs._folder import Folder, TurnRecord
from prefect_agentcore.runs._gaps import find_gap, lost_marker
from prefect_agentcore.runs._identity import StepId
from prefect_agentcore.runs._lease import seems_alive
from prefect_agentcore.runs._log import standing_records
from prefect_agentcore.runs._records import Manifest, RunStatus, StepRecord
from prefect_agentcore.runs._trails import Trail

if TYPE_CHECKING:
    from prefect_agentcore.artifacts import ArtifactBox

_CANCELLED = "It was cancelled while it waited."


@dataclass(frozen=True)
class Overview:
    """What can be known of a run without reading its steps."""

    manifest: Manifest
    turn: TurnRecord
    alive: bool = False
    has_gap: bool = False

    @classmethod
    def load(cls, folder: Folder) -> Overview:
        manifest, turn = folder.manifest(), folder.last_turn()
        if turn and is_prune(turn.claim):
            raise RecordError(pruning_message(folder))
        if manifest is None or turn is None:
            missing = folder.key("run.json" if manifest is None else "turns/")
            raise RecordError(f"The record of run {folder.run_id} is incomplete: {missing} is missing.")
        if seems_alive(folder, turn):
            return cls(manifest, turn, alive=True)
        # It may have ended between the two looks.
        return cls(manifest, turn if turn.ending else folder.last_turn() or turn)

    def counted(self, folder: Folder) -> Overview:
        """With a gap noted if a run that is done has lost a record."""
        ending = self.turn.ending
        if not (ending and ending.status == RunStatus.DONE and ending.records):
            return self
        return replace(self, has_gap=folder.count_records() < ending.records)

    @property
    def status(self) -> RunStatus:
        if self.has_gap:
            return RunStatus.DAMAGED
        if self.turn.ending:
            return self.turn.ending.status
        return RunStatus.RUNNING if self.alive else RunStatus.FAILED

    @property
    def reason(self) -> str | None:
        if self.has_gap:
            return "A step's record is missing from the store. `resume` does again what is lost."
        if self.turn.ending:
            return self.turn.ending.reason
        return None if self.alive else "Its process ended before the run did."

    @property
    def created(self) -> datetime:
        return datetime.fromtimestamp(self.manifest.created_at, UTC)

    @property
    def is_suspended(self) -> bool:
        """Whether it waits in a deployment's flow run, which a person may cancel."""
        return self.turn.claim.deployed and self.status == RunStatus.WAITING

    @property
    def was_cancelled(self) -> bool:
        """Whether it was suspended, and then cancelled."""
        return self.status == RunStatus.STOPPED and self.reason == _CANCELLED

    def as_cancelled(self) -> Overview:
        """It keeps its questions, so that a Retry still finds the answers in its form."""
        ending = self.turn.ending and replace(self.turn.ending, status=RunStatus.STOPPED, reason=_CANCELLED)
        return replace(self, turn=replace(self.turn, ending=ending))


@dataclass(frozen=True)
class RunStore:
    """Where the rest of a run is: its calls, and its artifacts."""

    folder: Folder
    open_box: Callable[[], ArtifactBox]


class RunRecord:
    """A run's steps as they stood at one moment. `Run` is its public form."""

    def __init__(
        self,
        overview: Overview,
        trails: Mapping[StepId, Trail],
        answered: Collection[str],
        store: RunStore,
        running: Collection[StepId] = (),
    ) -> None:
        gap = None if overview.alive else find_gap(trails, overview.turn)
        self.overview = replace(overview, has_gap=gap is not None)
        self.steps = [_as_shown(record, trails) for record in standing_records(trails.values())]
        if gap:
            recorded = {record.step for record in self.steps}
            self.steps += [lost_marker(step) for step in gap.acted if step not in recorded]
        self.commits = [record for record in self.steps if record.complete]
        this_turn = (record for record in self.steps if record.turn == overview.turn.number)
        ended = {record.step for record in this_turn if record.status not in ("started", "void")}
        self.running = [step for step in running if step not in ended]
        """The items, rounds and nested steps that a live turn has listed as under way."""
        self.answered = frozenset(answered)
        """The keys of the questions that have an answer."""
        self.call_totals = totals_of(trails.values())
        self._store: RunStore | None = store

    @property
    def has_store(self) -> bool:
        return self._store is not None

    @property
    def store(self) -> RunStore:
        if self._store is None:
            raise RunNotFoundError("An unpickled run has no store. Use open_run(run.id).")
        return self._store

    def __getstate__(self) -> dict[str, Any]:
        # Prefect may persist a flow's result, and a store's credentials must not go with it.
        return {**vars(self), "_store": None}


def _as_shown(record: StepRecord, trails: Mapping[StepId, Trail]) -> StepRecord:
    """Of a non-idempotent step that was stopped midway, no more is known than of one that was killed."""
    was_cut_off = record.status == "stopped" and trails[record.step].may_have_acted
    return replace(record, status="started") if was_cut_off else record
