"""Steps as Prefect sees them: tasks, named states, edges and subflows."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from uuid import UUID

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun, TaskRunResult
from prefect.context import FlowRunContext, TaskRunContext
from prefect.states import Cancelled, Completed, Failed
from prefect.task_engine import run_task_async, run_task_sync
from prefect.task_runners import TaskRunner

from prefect_agentcore._common import settled
from prefect_agentcore.pipelines._points import Halt, Outcome
from prefect_agentcore.runs import StepRecord
from prefect_agentcore.ui import note_ended

if TYPE_CHECKING:
    from prefect_agentcore.pipelines._job import Job

# Tasks from one factory share a cache key, so Prefect's cache would give one step another's result.
_UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


def make_task(name: str, body: Callable[..., Any], options: Mapping[str, Any]) -> Task[..., Any]:
    def run(job: Job, after: None = None) -> Any:
        if job.needs_body():
            with job.attempt() as attempt:
                attempt.take(settled(body(attempt.context)))
        return _result(job.finish())

    async def run_async(job: Job, after: None = None) -> Any:
        if job.needs_body():
            with job.attempt() as attempt:
                attempt.take(await body(attempt.context))
        return _result(await asyncio.to_thread(job.finish))

    is_async = inspect.iscoroutinefunction(body) or inspect.iscoroutinefunction(type(body).__call__)
    function = run_async if is_async else run
    function.__name__ = function.__qualname__ = name
    given = {option: value for option, value in options.items() if value is not None}
    return Task(
        function,
        **{
            "name": name,
            "description": inspect.getdoc(body),
            "task_run_name": "{job.label}",
            "log_prints": None,
            **given,
            **_UNCACHED,
            "on_running": [agentcore_before, *given.get("on_running", ())],
            "on_failure": [agentcore_failed, *given.get("on_failure", ())],
        },
    )


def agentcore_before(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> None:
    _current_job().told()


def agentcore_failed(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> None:
    """Only a hook knows that an attempt was the last."""
    with suppress(Exception):  # The scheduler finds no record, tries again and reports it.
        error = state.result(raise_on_failure=False, _sync=True)  # type: ignore[call-overload]
        timed_out = state.name == "TimedOut" or not isinstance(error, BaseException)
        _current_job().fail(str(state.message) if timed_out else error)


def _current_job() -> Job:
    context = TaskRunContext.get()
    assert context is not None
    job: Job = context.parameters["job"]
    return job


class _Handle:
    """Keeps Prefect from walking a record, as it would any dataclass that a task returns."""

    def __init__(self, record: StepRecord) -> None:
        self.record = record


def _result(record: StepRecord) -> Any:
    if not record.complete:
        return Cancelled(name=record.status.title(), data=_Handle(record))
    return _Handle(record)


async def run_job(runner: TaskRunner[Any], job: Job) -> tuple[StepRecord | BaseException, UUID]:
    """Run a job as a task. Gives its record, or whatever ended it."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    edges = _edges(job.slot.start.task_runs)
    future = runner.submit(job.step.task, {"job": job, "after": None}, dependencies=edges)
    future.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))
    await done.wait()
    try:
        result = future.result(raise_on_failure=False)
    except BaseException as error:
        result = error
    return result.record if isinstance(result, _Handle) else result, note_ended(future.task_run_id)


def show(
    state_name: str, step_name: str, label: str, after: Iterable[UUID], message: str | None = None
) -> UUID:
    """Put a step that did not run in Prefect's graph, as a task in a state of its own name."""
    parameters = {"label": label, "state_name": state_name, "message": message, "after": None}
    task = _shell_task(_end_at_once, step_name)
    return _id_of(run_task_sync(task, parameters=parameters, dependencies=_edges(after), return_type="state"))


def _end_at_once(label: str, state_name: str, message: str | None, after: None) -> State[Any]:
    return Completed(name=state_name, message=message)


# Task runners pickle the flow and the task around a step, so those two must not close over the scheduler.
_subflow: ContextVar[tuple[Flow[..., Any], Callable[[], Awaitable[State[Any]]]]] = ContextVar(
    "agentcore_subflow"
)


async def run_subflow(
    declared: Flow[..., Any],
    name: str,
    label: str,
    after: Iterable[UUID],
    body: Callable[[], Awaitable[Outcome]],
    describe: Callable[[BaseException], str],
) -> tuple[Outcome, UUID]:
    """Run `body` in a subflow. A task wraps it, since only a task has outgoing edges."""
    outcomes: list[Outcome] = []
    outside = copy_context()

    async def keep_outcome() -> State[Any]:
        # Inside the wrapper's transaction, one step's failure would roll back the steps that are done.
        inside = FlowRunContext.get()
        assert inside is not None
        outcomes.append(outcome := await asyncio.create_task(_within(inside, body), context=outside))
        if not isinstance(outcome, Halt):
            return Completed()
        if outcome.failures:
            return Failed(message=describe(outcome.failures[0].error))
        return Cancelled(name="Stopped" if outcome.stopped else "Waiting")

    flow = Flow(
        _subflow_body,
        name=declared.name,
        version=declared.version,
        description=declared.description,
        flow_run_name="{label}",
        retries=0,
        persist_result=False,
        on_running=declared.on_running_hooks,
        on_completion=declared.on_completion_hooks,
        on_failure=declared.on_failure_hooks,
    )
    token = _subflow.set((flow, keep_outcome))
    try:
        parameters = {"label": label, "after": None}
        task = _shell_task(_call_subflow, name)
        state = await run_task_async(
            task, parameters=parameters, dependencies=_edges(after), return_type="state"
        )
    finally:
        _subflow.reset(token)
    if not outcomes:
        await state.aresult()  # type: ignore[union-attr]  # The subflow could not start: this raises the cause.
    return outcomes[0], _id_of(state)


async def _within(context: FlowRunContext, body: Callable[[], Awaitable[Outcome]]) -> Outcome:
    with context.model_copy():
        return await body()


async def _call_subflow(label: str, after: None) -> State[Any]:
    ended: State[Any] = await _subflow.get()[0](label, return_state=True)
    return State(type=ended.type, name=ended.name, message=ended.message)


async def _subflow_body(label: str) -> State[Any]:
    return await _subflow.get()[1]()


@lru_cache(maxsize=256)
def _shell_task(function: Callable[..., Any], name: str) -> Task[..., Any]:
    return Task(function, name=name, task_run_name="{label}", retries=0, log_prints=None, **_UNCACHED)


def _edges(task_runs: Iterable[UUID]) -> dict[str, set[Any]]:
    # Unlike `wait_for`, this draws an edge without sending an upstream result along.
    return {"after": {TaskRunResult(id=task_run) for task_run in task_runs}}


def _id_of(state: Any) -> UUID:
    task_run_id: UUID = state.state_details.task_run_id
    return note_ended(task_run_id)
