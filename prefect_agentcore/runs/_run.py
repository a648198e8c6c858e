"""A run as its record shows it. Reading one needs neither the pipeline's code nor a Prefect server."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from prefect_agentcore._common import RecordError, RunNotFoundError
from prefect_agentcore.runs._calls import bill_of, read_calls, read_requests
from prefect_agentcore.runs._identity import StepId, is_bookkeeping
from prefect_agentcore.runs._journal import Folder, Trail, Turn
from prefect_agentcore.runs._lease import seems_alive
from prefect_agentcore.runs._log import commit_log, nesting, standing_records
from prefect_agentcore.runs._records import Manifest, Question, RunStatus, StepRecord, Told, question_key
from prefect_agentcore.runs._usage import Bill
from prefect_agentcore.trace import CommitLog, CommitRangeIndex

if TYPE_CHECKING:
    from prefect_agentcore.artifacts import ArtifactBox


class StepStatus(StrEnum):
    """How a step stands. `restored` is done, in an earlier process or run."""

    DONE = "done"
    SKIPPED = "skipped"
    RESTORED = "restored"
    FAILED = "failed"
    WAITING = "waiting"
    UNKNOWN = "unknown"
    PENDING = "pending"


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """One step of a run.

    Attributes:
        status: How it stands.
        reason: Why it failed, or why it had to run again.
        commit: Its place in `run.log`, if it has one.
        seconds: How long it ran.
    """

    status: StepStatus
    reason: str | None = None
    commit: int | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Overview:
    """What can be known of a run without reading its steps."""

    manifest: Manifest
    turn: Turn
    alive: bool = False

    @classmethod
    def load(cls, folder: Folder) -> Overview:
        manifest, turn = folder.manifest(), folder.last_turn()
        if manifest is None or turn is None:
            missing = folder.key("run.json" if manifest is None else "turns/")
            raise RecordError(f"The record of run {folder.run_id} is incomplete: {missing} is missing.")
        if seems_alive(folder, turn):
            return cls(manifest, turn, alive=True)
        # It may have ended between the two looks.
        return cls(manifest, turn if turn.ending else folder.last_turn() or turn)

    @property
    def status(self) -> RunStatus:
        if self.turn.ending:
            return self.turn.ending.status
        return RunStatus.RUNNING if self.alive else RunStatus.FAILED

    @property
    def reason(self) -> str | None:
        if self.turn.ending:
            return self.turn.ending.reason
        return None if self.alive else "Its process ended before the run did."

    @property
    def created(self) -> datetime:
        return datetime.fromtimestamp(self.manifest.created_at, UTC)


class Run:
    """A run of a pipeline, as it stood when this object was made.

    Attributes:
        id: The id of its first Prefect flow run.
        name: That flow run's name.
        pipeline: The flow's name.
        status: How it stands.
        reason: Why it failed or stopped.
        created: When it first started.
    """

    def __init__(
        self,
        overview: Overview,
        trails: Mapping[StepId, Trail],
        answers: Mapping[str, bool | str],
        folder: Folder,
        open_box: Callable[[], ArtifactBox],
    ) -> None:
        self.id = overview.manifest.id
        self.name = overview.manifest.name
        self.pipeline = overview.manifest.pipeline
        self.status = overview.status
        self.reason = overview.reason
        self.created = overview.created
        self._overview = overview
        self._records = standing_records(trails.values())
        self._commits = [record for record in self._records if record.complete]
        self._answered = frozenset(answers)
        self._store: tuple[Folder, Callable[[], ArtifactBox]] | None = (folder, open_box)

    @cached_property
    def log(self) -> CommitLog:
        """The commit log: the initial state, then one commit for each step, whatever the timing was."""
        return commit_log(self._commits)

    @cached_property
    def state(self) -> dict[str, Any]:
        """The fold of the log, without the keys of nested pipelines."""
        own = dict.fromkeys(
            write.key for record in self._commits if len(record.step) == 1 for write in record.writes
        )
        folded = self.log.state_at().state
        return {key: folded[key] for key in own if key in folded}

    @cached_property
    def steps(self) -> Mapping[str, StepReport]:
        """Each step by its label, in log order, with those that have not run last."""
        commits = {record.token: index for index, record in enumerate(self._commits)}
        reports = {
            record.label: StepReport(
                status=self._status_of(record),
                reason=record.reason,
                commit=commits.get(record.token),
                seconds=record.seconds,
            )
            for record in self._records
            if not is_bookkeeping(record.step) and (record.status != "void" or record.reason)
        }
        for name in self._overview.turn.claim.steps:
            reports.setdefault(name, StepReport(status=StepStatus.PENDING))
        return reports

    @property
    def questions(self) -> tuple[Question, ...]:
        """What it waits to be told."""
        asked = (question for record in self._records for question in record.questions)
        return tuple(question for question in asked if question_key(question) not in self._answered)

    @property
    def artifacts(self) -> ArtifactBox:
        """The box that its steps had as `ctx.artifacts`."""
        return self._stored()[1]()

    @cached_property
    def bill(self) -> Bill:
        """The tokens and cost of its model calls, failed attempts included."""
        return bill_of(read_calls(self._stored()[0]), self._records)

    def told(self, step: str) -> Told:
        """What the step with this label was told of earlier steps."""
        record = self._record_of(step)
        return replace(
            record.told, requests=read_requests(self._store[0], record.step) if self._store else ()
        )

    def nested_in(self, commit: int) -> tuple[str, ...]:
        """The labels of the nested pipelines that a commit belongs to, outermost first."""
        return tuple(span.label for span in self._nesting.enclosing(commit))

    def _stored(self) -> tuple[Folder, Callable[[], ArtifactBox]]:
        if self._store is None:
            raise RunNotFoundError("An unpickled run has no store. Use open_run(run.id).")
        return self._store

    def _record_of(self, step: str) -> StepRecord:
        if step not in self.steps:
            near = difflib.get_close_matches(step, self.steps, n=3) or list(self.steps)[:10]
            raise RunNotFoundError(f"Run {self.name!r} has no step {step!r}. Try: {', '.join(near)}.")
        record = next((record for record in self._records if record.label == step), None)
        if record is None or record.status == "void":
            raise RunNotFoundError(f"Step {step!r} of run {self.name!r} has not run yet.")
        return record

    @cached_property
    def _nesting(self) -> CommitRangeIndex[str]:
        return nesting(self._commits)

    def _status_of(self, record: StepRecord) -> StepStatus:
        earlier = record.turn != self._overview.turn.number
        match record.status:
            case "done" if earlier:
                return StepStatus.RESTORED
            case "started":
                return StepStatus.PENDING if self._overview.alive and not earlier else StepStatus.UNKNOWN
            case "void" | "stopped":
                return StepStatus.PENDING
        return StepStatus(record.status)

    def __getstate__(self) -> dict[str, Any]:
        # Prefect may persist a flow's result, and a store's credentials must not go with it.
        cached = ("log", "_nesting")
        return {name: value for name, value in vars(self).items() if name not in cached} | {"_store": None}

    def __repr__(self) -> str:
        return f"<Run {self.name!r} of {self.pipeline!r}: {self.status}>"
