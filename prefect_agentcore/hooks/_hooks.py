"""`results_hooks()` and `current_results()`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Task
from prefect.client.schemas.objects import State, TaskRun
from prefect.context import FlowRunContext, TaskRunContext

from prefect_agentcore._common import InvalidInputError, from_setting
from prefect_agentcore._locations import Store
from prefect_agentcore.agents import current_step
from prefect_agentcore.blocks import ResultsLedger
from prefect_agentcore.hooks import _recipes
from prefect_agentcore.hooks._task_results import Declared, TaskResults
from prefect_agentcore.results import (
    Cut,
    EntryOptions,
    Extractors,
    History,
    ResultsView,
    Summarizer,
    as_extractors,
    step_names,
)
from prefect_agentcore.ui import warn

Hook = Callable[..., Any]
OfParameters = Callable[[Mapping[str, Any]], Any]

_running: dict[UUID, TaskResults | None] = {}
"""The hooked task runs of this process. None is one that has no ledger."""


def results_hooks(
    *,
    extract: Extractors = (),
    entry: EntryOptions | None = None,
    after: str | Task[..., Any] | Iterable[str | Task[..., Any]] | None = None,
    ledger: ResultsLedger | Store | bool | OfParameters = None,
    workdir: str | Path | OfParameters | None = None,
    summarize: Summarizer | None = None,
    on_running: Iterable[Hook] = (),
    on_completion: Iterable[Hook] = (),
    on_failure: Iterable[Hook] = (),
) -> dict[str, Any]:
    """Options that give a plain task cumulative results: `@task(**results_hooks(...))`.

    Args:
        extract: Extractors that read the task's facts from files when it ends.
        entry: How later tasks see those facts.
        after: The tasks, or their names, whose results and ancestors this one sees. It does not wait
            for them. By default it sees every hooked task that finished before it started.
        ledger: A `ResultsLedger`, a store, the slug of either, or False to switch results off.
        workdir: What globs and facts' paths are relative to. By default, the current folder.
        summarize: Answers a `SummaryRequest`, if `entry` asks for a summary.
        on_running: Your own hooks, which run after ours. So do `on_completion` and `on_failure`.

    `ledger` and `workdir` may be functions of the flow's parameters.
    """
    if not isinstance(entry, EntryOptions | None):
        raise InvalidInputError(f"entry must be an EntryOptions, not {entry!r}.")
    extractors = as_extractors(extract)
    hooks = _Hooks(
        Declared(
            extractors=extractors,
            recipe=_recipes.register(extractors) if extractors else "",
            entry=entry or EntryOptions(),
            after=None if after is None else step_names(after, "after"),
            ledger=ledger,
            workdir=workdir,
            summarize=summarize,
        )
    )
    return {
        "on_running": [hooks.agentcore_before, *on_running],
        "on_completion": [hooks.agentcore_after, *on_completion],
        "on_failure": [hooks.agentcore_after, *on_failure],
    }


def current_results() -> ResultsView:
    """What earlier tasks produced, for the hooked task or the pipeline step that is running."""
    task = TaskRunContext.get()
    if task is not None and task.task_run.id in _running:
        results = _running[task.task_run.id]
        return results.view if results else ResultsView(History(), Cut())
    if (step := current_step.get()) is not None:
        return step.view
    where = (
        f"Task {task.task.name!r} has no results hooks" if task else "current_results() is outside any task"
    )
    raise InvalidInputError(
        f"{where}. Declare the task with @task(**results_hooks()), and call it from there."
    )


class _Hooks:
    def __init__(self, declared: Declared) -> None:
        self._declared = declared

    def agentcore_before(
        self, task: Task[..., Any], task_run: TaskRun, state: State[Any]
    ) -> Awaitable[None] | None:
        return _without_blocking(task, lambda: self._before(task_run.id))

    def agentcore_after(
        self, task: Task[..., Any], task_run: TaskRun, state: State[Any]
    ) -> Awaitable[None] | None:
        results = _running.pop(task_run.id, None)
        return _without_blocking(task, lambda: results.finish(state)) if results else None

    def _before(self, task_run_id: UUID) -> None:
        if task_run_id in _running:
            if results := _running[task_run_id]:
                results.start_attempt()
            return
        if current_step.get() is not None:
            return  # Inside a pipeline's step, a task shares the step's view and entry.
        _running[task_run_id] = None
        task, flow = TaskRunContext.get(), FlowRunContext.get()
        if task is None or flow is None or flow.flow_run is None:
            return
        ledger = from_setting(self._declared.ledger, flow.parameters or {})
        if ledger is not False and not (ledger is None and callable(self._declared.ledger)):
            _running[task_run_id] = TaskResults(
                self._declared, None if ledger is True else ledger, task, flow
            )

    def __getstate__(self) -> tuple[Declared, dict[str, bytes]]:
        return self._declared, _recipes.packed()

    def __setstate__(self, state: tuple[Declared, dict[str, bytes]]) -> None:
        self._declared = state[0]
        _recipes.unpack(state[1])


def _without_blocking(task: Task[..., Any], work: Callable[[], None]) -> Awaitable[None] | None:
    """An async task's engine awaits what a hook gives it, so its loop stays free for other tasks."""

    def contained() -> None:
        try:
            work()
        except Exception as error:
            warn(f"Task {task.name!r} goes without cumulative results. {type(error).__name__}: {error}")

    if task.isasync:
        return asyncio.to_thread(contained)
    contained()
    return None
