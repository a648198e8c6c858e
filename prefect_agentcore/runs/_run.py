"""A run as its record shows it. Reading one needs neither the pipeline's code nor a Prefect server."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from prefect_agentcore._common import RecordError, RunNotFoundError, near_names
from prefect_agentcore.runs._answers import checked_answer, match_questions
from prefect_agentcore.runs._bill import read_bill
from prefect_agentcore.runs._conversations import calls_behind
from prefect_agentcore.runs._identity import INPUT, Part, is_bookkeeping, label_of
from prefect_agentcore.runs._log import commit_log, nesting
from prefect_agentcore.runs._records import Question, RunStatus, StepRecord, Told, question_key
from prefect_agentcore.runs._run_record import Overview, RunRecord
from prefect_agentcore.runs._usage import Bill
from prefect_agentcore.trace import CommitLog, CommitRangeIndex

if TYPE_CHECKING:
    from prefect_agentcore.artifacts import ArtifactBox


class StepStatus(StrEnum):
    """How a step stands. `restored` is done, in an earlier process or run. `running` includes queued."""

    DONE = "done"
    SKIPPED = "skipped"
    RESTORED = "restored"
    FAILED = "failed"
    WAITING = "waiting"
    UNKNOWN = "unknown"
    PENDING = "pending"
    RUNNING = "running"


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """One step of a run.

    Attributes:
        status: How it stands.
        reason: Why it failed, was not taken or had to run again. For a fan-out, which items failed.
        commit: Its place in `run.log`, if it has one.
        seconds: How long it ran.
        reused_from: The id of the run that its result was taken from, for `reuse=True`.
    """

    status: StepStatus
    reason: str | None = None
    commit: int | None = None
    seconds: float = 0
    reused_from: str | None = None


class Run:
    """A run of a pipeline, as it stood when this object was made.

    Attributes:
        id: The id of its first Prefect flow run.
        name: That flow run's name.
        pipeline: The flow's name.
        status: How it stands.
        reason: Why it failed, stopped or is damaged.
        created: When it first started.
    """

    id: str
    name: str
    pipeline: str
    status: RunStatus
    reason: str | None
    created: datetime

    def __init__(self, record: RunRecord) -> None:
        self._describe(record.overview)
        self._record = record

    def _describe(self, overview: Overview) -> None:
        self.id = overview.manifest.id
        self.name = overview.manifest.name
        self.pipeline = overview.manifest.pipeline
        self.status = overview.status
        self.reason = overview.reason
        self.created = overview.created

    @cached_property
    def log(self) -> CommitLog:
        """The commit log: the initial state, then one commit for each step, whatever the timing was."""
        return commit_log(self._record.commits)

    @cached_property
    def state(self) -> dict[str, Any]:
        """The fold of the log, without the keys of nested pipelines."""
        own = dict.fromkeys(
            write.key for record in self._record.commits if len(record.step) == 1 for write in record.writes
        )
        folded = self.log.state_at().state
        return {key: folded[key] for key in own if key in folded}

    @cached_property
    def steps(self) -> Mapping[str, StepReport]:
        """Each step by its label, in log order, with those that have not run last."""
        commits = {record.token: index for index, record in enumerate(self._record.commits)}
        reports = {
            record.label: StepReport(
                status=self._status_of(record),
                reason=record.reason,
                commit=commits.get(record.token),
                seconds=record.seconds,
                reused_from=record.reused_from,
            )
            for record in self._record.steps
            if not is_bookkeeping(record.step) and (record.status != "void" or record.reason)
        }
        for name in self._record.overview.turn.claim.steps:
            reports.setdefault(name, StepReport(status=StepStatus.PENDING))
        for name in (*self._under_way(), *map(label_of, self._record.running)):
            reports[name] = StepReport(status=StepStatus.RUNNING)
        return reports

    @property
    def questions(self) -> tuple[Question, ...]:
        """What it waits to be told."""
        asked = (question for record in self._record.steps for question in record.questions)
        return tuple(question for question in asked if question_key(question) not in self._record.answered)

    @property
    def artifacts(self) -> ArtifactBox:
        """The box that its steps had as `ctx.artifacts`."""
        return self._record.store.open_box()

    @cached_property
    def bill(self) -> Bill:
        """The tokens and cost of its model calls, failed attempts included."""
        return read_bill(self._record.store.folder, self._record.call_totals, self._record.steps)

    def told(self, step: str) -> Told:
        """What the step with this label was told of earlier steps."""
        record = self._step_record(step)
        if record.view:
            raise RecordError(
                f"What step {step!r} was told is lost: a document in its run's views/ is missing."
            )
        if not self._record.has_store:
            return record.told
        exchanges = calls_behind(self._record.store.folder, record).exchanges()
        return replace(record.told, requests=tuple(exchange.request for exchange in exchanges))

    def nested_in(self, commit: int) -> tuple[str, ...]:
        """The labels of the nested pipelines that a commit belongs to, outermost first."""
        return tuple(span.label for span in self._nesting.enclosing(commit))

    def _step_record(self, step: str) -> StepRecord:
        if step not in self.steps:
            raise RunNotFoundError(
                f"Run {self.name!r} has no step {step!r}. Try: {near_names(step, self.steps)}."
            )
        record = next((record for record in self._record.steps if record.label == step), None)
        if record is None or record.status == "void":
            raise RunNotFoundError(f"Step {step!r} of run {self.name!r} has not run yet.")
        return record

    @cached_property
    def _nesting(self) -> CommitRangeIndex[str]:
        return nesting(self._record.commits)

    def _under_way(self) -> list[str]:
        """The declared steps that a live turn has reached and not ended. Most store nothing as they start."""
        overview = self._record.overview
        if not overview.alive:
            return []
        own = [record for record in self._record.steps if record.step == (Part(record.step[0].name),)]
        complete = {record.label for record in own if record.complete}
        ended = {
            record.label
            for record in own
            if record.turn == overview.turn.number and record.status not in ("started", "void")
        }
        unanswered = {question.step for question in self.questions}
        waiting = {record.label for record in own if record.status == "waiting"} & {
            record.step[0].name for record in self._record.steps if record.label in unanswered
        }
        halted = complete | ended | waiting
        after = overview.turn.claim.after
        return [name for name in after if name not in halted and complete.issuperset(after[name])]

    def _status_of(self, record: StepRecord) -> StepStatus:
        earlier = record.turn != self._record.overview.turn.number
        match record.status:
            case "done" if earlier:
                return StepStatus.RESTORED
            case "started":
                return (
                    StepStatus.RUNNING if self._record.overview.alive and not earlier else StepStatus.UNKNOWN
                )
            case "void" | "stopped":
                return StepStatus.PENDING
        return StepStatus(record.status)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("log", "_nesting")}

    def __repr__(self) -> str:
        return f"<Run {self.name!r} of {self.pipeline!r}: {self.status}>"


class ListedRun(Run):
    """A run in a list. Its steps are read when they are first needed, as they stand then."""

    def __init__(self, overview: Overview, read: Callable[[], RunRecord]) -> None:
        self._describe(overview)
        self._overview = overview
        self._read = read

    @cached_property
    def _record(self) -> RunRecord:  # type: ignore[override]
        return self._read()

    def __reduce__(self) -> tuple[object, ...]:
        return Run, (self._record,)


def overview_of(run: ListedRun) -> Overview:
    """What was read to list the run."""
    return run._overview  # noqa: SLF001


def questions_named(run: Run, names: Collection[str], *, retry_failed: bool = False) -> list[Question]:
    """For each name, the question that the run waits for, or one after which a step has failed."""
    record = record_of(run)
    replaceable = []
    if names and has_failures(run) and (retry_failed or run.status != RunStatus.DONE):
        replaceable = record.store.folder.answers().replaceable(record.steps)
    return match_questions(run.questions, names, replaceable)


def matched_answers(
    run: Run, answers: Mapping[str, object], *, retry_failed: bool = False
) -> list[tuple[Question, bool | str]]:
    """Each answer, checked, with its question."""
    questions = questions_named(run, answers, retry_failed=retry_failed)
    return [
        (question, checked_answer(question, value))
        for question, value in zip(questions, answers.values(), strict=True)
    ]


def written_keys(run: Run, *, by_last_steps: bool = False) -> list[str]:
    """The keys of the state that its steps wrote, or only the steps that no other follows."""
    record = record_of(run)
    followed = {name for parents in record.overview.turn.claim.after.values() for name in parents}
    left_out = {INPUT, *(followed if by_last_steps else ())}
    commits = (each for each in record.commits if len(each.step) == 1 and each.step[0].name not in left_out)
    return list(dict.fromkeys(write.key for commit in commits for write in commit.writes))


def result_keys(run: Run) -> list[str]:
    """Those that the last steps wrote, or if they wrote none, those of all steps."""
    keys = written_keys(run, by_last_steps=True) or written_keys(run)
    return [key for key in keys if key in run.state]


def has_failures(run: Run) -> bool:
    """One that is done may have gone on without some items or optional steps."""
    return any(step.status == StepStatus.FAILED for step in run.steps.values())


def record_of(run: Run) -> RunRecord:
    """What a run is made from, for our own commands and pages. A public attribute would be a promise."""
    return run._record  # noqa: SLF001
