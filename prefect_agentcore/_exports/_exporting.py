"""Making the export of a run."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from prefect_agentcore._common import RunRefusedError, encode
from prefect_agentcore._exports._artifacts import artifacts_in
from prefect_agentcore._exports._calls import can_be_played_back, exported_calls
from prefect_agentcore._exports._documents import (
    Export,
    ExportedCall,
    ExportedStep,
    Files,
    StepResult,
    check_size,
    effects_of,
)
from prefect_agentcore._exports._files import changed_files
from prefect_agentcore._exports._masking import without_secrets
from prefect_agentcore._exports._paths import with_texts
from prefect_agentcore._settings import work_home
from prefect_agentcore.files import Repository
from prefect_agentcore.runs import (
    FileVersions,
    RaisedCall,
    Run,
    RunStatus,
    StepRecord,
    calls_behind,
    is_bookkeeping,
    record_of,
    scratch_repository,
    tracks_files,
)


def export_of(run: Run, warn: Callable[[str], None]) -> str:
    """The text of a run's export."""
    if run.status in (RunStatus.RUNNING, RunStatus.DAMAGED):
        raise RunRefusedError(
            f"Run {run.name!r} is {run.status}, so its record is not whole. Finish it first."
        )
    if tracks_files(run):
        with scratch_repository() as repository:
            export = _Exporter(run, warn, FileVersions(run, repository).timeline.start, repository).export()
    else:
        export = _Exporter(run, warn).export()
    export = replace(export, artifacts=tuple(artifacts_in(encode(export).decode(), run.artifacts)))
    text = json.dumps(without_secrets(json.loads(encode(export)), warn), indent=1) + "\n"
    check_size(len(text))
    return text


class _Exporter:
    """Reads one run.

    Args:
        start: With `track_files`, the run's first tree. `repository` holds its history.
    """

    def __init__(
        self, run: Run, warn: Callable[[str], None], start: str = "", repository: Repository | None = None
    ) -> None:
        self._run = run
        self._record = record_of(run)
        self._folder = self._record.store.folder
        self._trails = self._folder.trails()
        self._warn = warn
        self._start = start
        self._repository = repository
        self._values: dict[str, Any] = {}
        self._answers = self._folder.answers()

    def export(self) -> Export:
        overview, records = self._record.overview, self._record.steps
        worked = (record for record in records if not (record.structural or is_bookkeeping(record.step)))
        steps = tuple(self._step(record) for record in worked if record.status != "void")
        return Export(
            pipeline=self._run.pipeline,
            run_id=self._run.id,
            workdir=overview.manifest.workdir,
            is_done=self._run.status == RunStatus.DONE,
            work_home=str(work_home()) if self._repository else "",
            parameters=overview.turn.claim.parameters,
            answers=self._answers.oldest_first(),
            open_questions=tuple((question.step, question.id) for question in self._run.questions),
            steps=steps,
            values=self._values,
            files=self._first_versions(),
        )

    def _step(self, record: StepRecord) -> ExportedStep:
        stored = calls_behind(self._folder, record)
        if record.status == "failed" and (record.tolerated or self._run.status == RunStatus.DONE):
            return ExportedStep(step=record.step, failure=record.reason or "", results=record.results)

        is_done = record.status == "done"
        has_unseen_calls = not can_be_played_back(stored, is_done=is_done)
        lost = next((call for call in record.raised if call.data is None), None)
        if lost and is_done:
            has_unseen_calls = True
            self._warn(
                f"Step {record.label!r} went on after {lost.function}() raised {lost.error}. That cannot be "
                "replayed, so a replay takes the step's result."
            )
        elif has_unseen_calls:
            self._warn(
                f"Step {record.label!r} made calls that cannot be replayed, so a replay takes its result."
            )
        if has_unseen_calls or self._is_not_idempotent(record):
            result = self._result(record) if is_done else None
            results = record.results if result else None
            return ExportedStep(
                step=record.step, has_unseen_calls=has_unseen_calls, result=result, results=results
            )

        as_own = partial(self._as_own, record)
        calls = tuple(exported_calls(stored, is_done=is_done, files_between=self._files, as_own=as_own))
        exported = ExportedStep(
            step=record.step,
            calls=calls,
            raised=record.raised,
            raised_earlier=self._raised_earlier(record, calls),
        )
        if not is_done:
            return exported
        # Only a tracked run knows which files its tools wrote, and a summary is a model's work.
        has_acted = any((effects_of(call.answer) or {}).get("acted") for call in calls)
        has_summary = record.results.entry and record.results.entry.summary
        results = record.results if has_summary or (has_acted and not self._repository) else None
        questions = (answer.question for answer in self._answers.of_step(record.label, record.series))
        asked = tuple(dict.fromkeys(each.id for each in questions if record.answered and not each.call))
        return replace(exported, asked=asked, results=results)

    def _raised_earlier(self, record: StepRecord, calls: Sequence[ExportedCall]) -> tuple[RaisedCall, ...]:
        """For each call that has no later ending, its tries in the newest execution that made it."""
        ended = {call.key for call in calls} | {call.key for call in record.raised}
        raised: list[RaisedCall] = []
        for execution in self._trails[record.step].newest_first() if record.step in self._trails else ():
            if execution.finished and execution.finished.series == record.series:
                raised += [call for call in execution.finished.raised if call.key not in ended]
                ended.update(call.key for call in execution.finished.raised)
        return tuple(raised)

    def _as_own(self, record: StepRecord, request: Any) -> Any:
        """A step that was taken from another run may have named that run in its requests."""
        rerun = self._record.overview.manifest.rerun
        source = record.reused_from or (rerun and rerun.of)
        if record.turn or not source:
            return request
        return with_texts(request, lambda text: text.replace(source, self._run.id))

    def _is_not_idempotent(self, record: StepRecord) -> bool:
        return record.step in self._trails and self._trails[record.step].may_have_acted

    def _result(self, record: StepRecord) -> StepResult:
        commit = self._run.steps[record.label].commit
        assert commit is not None
        seen = self._run.log.seen_from(commit).state_at(commit - 1).state
        self._values |= {digest: seen[key] for key, digest in record.reads.items() if key in seen}
        files = self._files(record.files.before, record.files.after) if record.files else {}
        opened = {name: digest for name, digest in record.opened.items() if name not in record.touched}
        return StepResult(
            given=record.given, reads=record.reads, opened=opened, writes=record.writes, files=files
        )

    def _files(self, before: str, after: str) -> Files:
        return changed_files(self._repository, before, after) if self._repository else {}

    def _first_versions(self) -> Files:
        """The files that any step changed, as the run found them."""
        first: Files = {}
        for tree in dict.fromkeys(record.files.after for record in self._record.steps if record.files):
            first |= self._files(tree, self._start)
        return first
