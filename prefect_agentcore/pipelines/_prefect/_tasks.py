"""Steps as Prefect sees them: tasks, named states and edges."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun, TaskRunResult
from prefect.context import TaskRunContext
from prefect.states import Cancelled, Completed, Failed
from prefect.task_engine import run_task_sync
from prefect.task_runners import TaskRunner

from prefect_agentcore._common import StepFailedError
from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._prefect._time_limits import TimeLimit
from prefect_agentcore.pipelines._step import LOST_WORKER, Execution
from prefect_agentcore.runs import StepRecord
from prefect_agentcore.ui import note_ended

# Tasks from one factory share a cache key, so Prefect's cache would give one step another's result.
_UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}

_tasks: WeakKeyDictionary[TaskStep, Task[..., Any]] = WeakKeyDictionary()


def task_of(step: TaskStep) -> Task[..., Any]:
    """The task that runs a step's executions. Raises `TypeError` or `ValueError` for a bad task option."""
    if step not in _tasks:
        _tasks[step] = _make_task(step)
    return _tasks[step]


def _make_task(step: TaskStep) -> Task[..., Any]:
    given = {option: value for option, value in step.task_options.items() if value is not None}
    timeout = given.pop("timeout_seconds", None)
    timeout = float(timeout) if timeout else None

    def is_limited(job: Execution) -> bool:
        return timeout is not None or job.setup.stop.deadline is not None

    # The parameter is `job`, since a step's `task_run_name` or hooks may name it.
    def run(job: Execution, after: None = None) -> Any:
        return _result(job.run(TimeLimit(job, timeout).call) if is_limited(job) else job.run())

    async def run_async(job: Execution, after: None = None) -> Any:
        work = job.run_async(TimeLimit(job, timeout).call_async) if is_limited(job) else job.run_async()
        return _result(await work)

    function = run_async if step.is_async else run
    function.__name__ = function.__qualname__ = step.name
    defaults: dict[str, Any] = {
        "name": step.name,
        "description": inspect.getdoc(step.body),
        "task_run_name": "{job.label}",
        "log_prints": None,
    }
    hooks = {"on_failure": [agentcore_failed, *given.get("on_failure", ())]}
    options: dict[str, Any] = defaults | given | _UNCACHED | hooks
    return Task(function, **options)


def agentcore_failed(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> Any:
    """Record the step's failure. Only a hook knows that an attempt was the last."""
    context = TaskRunContext.get()
    assert context is not None

    def record() -> None:
        with suppress(Exception):  # The turn finds no record, tries again and reports it.
            context.parameters["job"].fail(_error_of(state))

    if task.isasync:  # Its engine awaits what a hook gives, and other steps may share its loop.
        return asyncio.to_thread(record)
    return record()


def _error_of(state: State[Any]) -> BaseException:
    # `state.result()` would start an event loop, and waits for ever if there is no file handle for one.
    error = getattr(state.data, "result", state.data)
    return error if isinstance(error, BaseException) else StepFailedError(state.message)


class _Handle:
    """Keeps Prefect from walking a record, as it would any dataclass that a task returns."""

    def __init__(self, record: StepRecord) -> None:
        self.record = record


def _result(record: StepRecord) -> Any:
    if not record.complete:
        return Cancelled(name=record.status.title(), data=_Handle(record))
    return _Handle(record)


async def run_task(
    runner: TaskRunner[Any], step: TaskStep, execution: Execution, on_submitted: Callable[[UUID], None]
) -> tuple[StepRecord | BaseException, UUID]:
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    dependencies = edges_from(execution.slot.start.task_runs)
    future = runner.submit(task_of(step), {"job": execution, "after": None}, dependencies=dependencies)
    on_submitted(future.task_run_id)
    future.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))
    await done.wait()
    try:
        result = future.result(raise_on_failure=False)
    except BaseException as error:
        result = error
        # Dask is no dependency, so its error goes by name.
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            error.add_note(LOST_WORKER)
    if isinstance(result, _Handle):
        result = result.record
    return result, note_ended(future.task_run_id)


def show_task(state: str, name: str, label: str, after: Iterable[UUID], message: str | None) -> UUID:
    parameters = {"label": label, "state_name": state, "message": message, "after": None}
    task = shell_task(_end_at_once, name)
    return id_of(
        run_task_sync(task, parameters=parameters, dependencies=edges_from(after), return_type="state")
    )


def _end_at_once(label: str, state_name: str, message: str | None, after: None) -> State[Any]:
    if state_name == "Failed":
        return Failed(message=message)
    return Completed(name=state_name, message=message)


@lru_cache(maxsize=256)
def shell_task(function: Callable[..., Any], name: str) -> Task[..., Any]:
    """A task of ours that stands for a step in the graph."""
    return Task(function, name=name, task_run_name="{label}", retries=0, log_prints=None, **_UNCACHED)


def edges_from(task_runs: Iterable[UUID]) -> dict[str, set[Any]]:
    # Unlike `wait_for`, this draws an edge without sending an upstream result along.
    return {"after": {TaskRunResult(id=task_run) for task_run in task_runs}}


def id_of(state: Any) -> UUID:
    """The task run that has ended in this state."""
    task_run_id: UUID = state.state_details.task_run_id
    return note_ended(task_run_id)
