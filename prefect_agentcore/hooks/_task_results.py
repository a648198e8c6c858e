"""The ledger's moments for one run of a plain task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext

from prefect_agentcore._common import Secrets, digest, from_setting
from prefect_agentcore.hooks._flow_runs import attempt_of, root_attempt
from prefect_agentcore.hooks._recipes import recipes
from prefect_agentcore.results import (
    Contribution,
    Entry,
    EntryOptions,
    Extraction,
    Extractor,
    Posting,
    Producer,
    Recorded,
    Recorder,
    ResultsView,
    RunInfo,
    Summarizer,
    cut,
    key_of,
    own_files,
)
from prefect_agentcore.ui import publish_ledger, publish_task, warn


@dataclass(frozen=True, kw_only=True)
class Declared:
    extractors: tuple[Extractor, ...]
    recipe: str
    entry: EntryOptions
    after: tuple[str, ...] | None
    ledger: Any
    workdir: Any
    summarize: Summarizer | None


class TaskResults:
    """Made when the task first starts, which fixes its view for every attempt."""

    def __init__(self, declared: Declared, results: Any, task: TaskRunContext, flow: FlowRunContext) -> None:
        assert flow.flow_run is not None and flow.flow is not None
        self._root = root_attempt(flow.flow_run)
        self._flow_name = flow.flow.name
        self._ledger, self._shared = self._root.open(results)
        self._persists = task.persist_result
        run, attempt = str(flow.flow_run.id), attempt_of(flow.flow_run)
        self._position = position = self._shared.before(declared.after, run, attempt, warn)
        secrets = Secrets.within(flow.parameters)
        self._producer = Producer(
            id=str(task.task_run.id),
            step=task.task.name,
            # Prefect's own names for task runs have a random ending.
            label=secrets.mask(task.task_run.name) if task.task.task_run_name else task.task.name,
            order=(position.wave,),
            extractors=declared.extractors,
            recipe=declared.recipe,
            options=declared.entry,
        )
        self._posting = Posting(
            contribution=Contribution(),
            id=self._producer.id,
            step=self._producer.step,
            parents=position.parents,
            wave=position.wave,
            flow_run=run,
            attempt=attempt,
        )
        info = RunInfo(run_id=str(self._root.flow_run_id), pipeline=flow.flow.name)
        self._extraction = Extraction(
            workdir=Path(from_setting(declared.workdir, flow.parameters or {}) or ".")
            .expanduser()
            .absolute(),
            state=task.parameters,
            settings=self._ledger.settings,
            warn=warn,
            recipes=recipes,
            summarize=declared.summarize,
            secrets=secrets,
            run_info=lambda recipe: info,
        )
        names = {self._producer.step, self._producer.label}
        self._cut = cut(position.history, position.reach, names, self._ledger.settings.max_chars)
        self.start_attempt()

    def start_attempt(self) -> None:
        self._recorder = Recorder()
        self.view = ResultsView(self._position.history, self._cut, self._recorder)

    def finish(self, state: State[Any]) -> None:
        cache_key = self._cache_key(state)
        if state.name == "Cached":
            cached = self._ledger.read(cache_key, warn) if cache_key else None
            contribution = self._rebuilt(cached.contribution.entry if cached else None)
        else:
            contribution = self._extraction.contribute(
                self._producer, self._position.history, self._recorder.recorded(), partial=state.is_failed()
            )
            if cache_key and contribution.entry:
                self._ledger.write(
                    cache_key, Posting(contribution=Contribution(entry=contribution.entry)), warn
                )
        self._shared.post(replace(self._posting, contribution=contribution), warn)
        publish_task(self._flow_name, self._producer.step, self._producer.label, self.view, contribution)
        if contribution.entries:
            publish_ledger(
                self._flow_name, self._root.flow_run_id, self._shared.everything().entries.values()
            )

    def _rebuilt(self, earlier: Entry | None) -> Contribution:
        """The body did not run, so what it recorded comes from the run that filled the cache."""
        reported = (
            [fact for fact in earlier.facts if key_of(fact) in set(earlier.reported)] if earlier else []
        )
        recorded = Recorded(own_files(earlier) if earlier else (), tuple(reported))
        rebuilt = self._extraction.contribute(
            self._producer, self._position.history, recorded, source="rebuilt"
        )
        if earlier and rebuilt.entry and rebuilt.entry.file_digests == earlier.file_digests:
            return replace(rebuilt, entry=replace(rebuilt.entry, summary=earlier.summary))
        return rebuilt

    def _cache_key(self, state: State[Any]) -> str | None:
        result_key = getattr(getattr(state.data, "metadata", None), "storage_key", None)
        if not (self._persists and result_key and state.is_completed()):
            return None
        return f"{self._ledger.shared_prefix}cached/{digest(result_key)}.json"
