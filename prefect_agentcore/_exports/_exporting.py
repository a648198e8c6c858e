"""Making the export of a run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from prefect_agentcore._common import RunRefusedError, encode
from prefect_agentcore._exports._artifacts import artifacts_in
from prefect_agentcore._exports._documents import (
    Export,
    ExportedCall,
    ExportedRequest,
    ExportedStep,
    Files,
    StepResult,
    check_size,
)
from prefect_agentcore._exports._files import changed_files
from prefect_agentcore._exports._masking import without_secrets
from prefect_agentcore._settings import work_home
from prefect_agentcore.files import Repository
from prefect_agentcore.runs import (
    INPUT,
    Call,
    FileVersions,
    Part,
    Run,
    RunStatus,
    StepCalls,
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
        self._first_versions: Files = {}

    def export(self) -> Export:
        overview, records = self._record.overview, self._record.steps
        initial = next((record for record in records if record.step == (Part(INPUT),)), None)
        if initial is None:
            raise RunRefusedError(f"Run {self._run.name!r} ended before its first step, so it has no calls.")
        worked = (record for record in records if not (record.structural or is_bookkeeping(record.step)))
        steps = tuple(self._step(record) for record in worked if record.status != "void")
        return Export(
            pipeline=self._run.pipeline,
            run_id=self._run.id,
            workdir=overview.manifest.workdir,
            work_home=str(work_home()) if self._repository else "",
            parameters=overview.turn.claim.parameters,
            code=initial.code,
            initial={write.key: write.value for write in initial.writes},
            answers=self._folder.answers().oldest_first(),
            open_questions=tuple((question.step, question.id) for question in self._run.questions),
            steps=steps,
            values=self._values,
            files=self._first_versions,
        )

    def _step(self, record: StepRecord) -> ExportedStep:
        stored = calls_behind(self._folder, record)
        if record.status == "failed" and (record.tolerated or self._run.status == RunStatus.DONE):
            return ExportedStep(step=record.step, failure=record.reason or "", results=record.results)

        has_unseen_calls = bool(stored.in_format1) or any(map(_is_only_reported, stored.calls))
        if has_unseen_calls:
            self._warn(
                f"Step {record.label!r} made calls that cannot be replayed, so a replay takes its result."
            )
        if has_unseen_calls or self._is_not_idempotent(record):
            result = self._result(record) if record.status == "done" else None
            results = record.results if result else None
            return ExportedStep(
                step=record.step, has_unseen_calls=has_unseen_calls, result=result, results=results
            )

        calls = tuple(self._calls(stored))
        # Only a tracked run knows which files its tools wrote, and a summary is a model's work.
        has_lost_files = not self._repository and any(_effects(call.answer).get("acted") for call in calls)
        has_summary = record.results.entry and record.results.entry.summary
        is_kept = record.status == "done" and (has_lost_files or has_summary)
        return ExportedStep(step=record.step, calls=calls, results=record.results if is_kept else None)

    def _is_not_idempotent(self, record: StepRecord) -> bool:
        return record.step in self._trails and self._trails[record.step].may_have_acted

    def _result(self, record: StepRecord) -> StepResult:
        commit = self._run.steps[record.label].commit
        assert commit is not None
        seen = self._run.log.seen_from(commit).state_at(commit - 1).state
        self._values |= {digest: seen[key] for key, digest in record.reads.items() if key in seen}
        files = self._files(record.files.before, record.files.after) if record.files else {}
        return StepResult(given=record.given, reads=record.reads, writes=record.writes, files=files)

    def _calls(self, stored: StepCalls) -> Iterator[ExportedCall]:
        """The last answer under each key, unless it was withdrawn."""
        last = {call.key: (call, request) for call, request in stored.with_requests() if call.key}
        requests: dict[str, dict[str, Any]] = {}
        for key, (call, request) in last.items():
            answer = stored.answer_of(call)
            if answer is None:
                continue
            edit = _effects(answer).get("edit")
            yield ExportedCall(
                key=key,
                model=call.model,
                request=_shortened(request, requests) if request else None,
                answer=answer,
                usage=call.usage,
                inner=call.inner,
                files=self._files(edit["before"], edit["after"]) if edit else {},
            )
            if request:
                requests[key] = request

    def _files(self, before: str, after: str) -> Files:
        if self._repository is None:
            return {}
        if not self._first_versions:
            ends = (record.files.after for record in self._record.steps if record.files)
            for tree in dict.fromkeys(ends):
                self._first_versions |= changed_files(self._repository, tree, self._start)
        return changed_files(self._repository, before, after)


def _is_only_reported(call: Call) -> bool:
    """As by `add_usage`. A try that failed has its request, and a replay is marked."""
    return bool(call.usage.calls and not (call.key or call.request or call.replayed))


def _effects(answer: Any) -> dict[str, Any]:
    """Those of a tool's outcome. Any other answer has none."""
    is_outcome = isinstance(answer, dict) and answer.get("kind") in ("returned", "retry", "failed")
    return answer.get("effects", {}) if is_outcome else {}


def _shortened(request: dict[str, Any], earlier: dict[str, dict[str, Any]]) -> ExportedRequest:
    """Without what it repeats of an earlier one, so that a conversation is not written out at each turn."""
    messages = request["messages"]
    for key in reversed(earlier):
        start = earlier[key]["messages"]
        if start and start == messages[: len(start)]:
            head = None if _head(earlier[key]) == _head(request) else _head(request)
            return ExportedRequest(continues=key, head=head, messages=tuple(messages[len(start) :]))
    return ExportedRequest(head=_head(request), messages=tuple(messages))


def _head(request: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name != "messages"}
