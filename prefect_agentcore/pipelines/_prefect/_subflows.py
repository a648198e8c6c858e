"""A nested pipeline as a subflow."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Completed, Failed
from prefect.task_engine import run_task_async

from prefect_agentcore.pipelines._declare import NestedStep
from prefect_agentcore.pipelines._prefect._tasks import edges_from, id_of, shell_task
from prefect_agentcore.pipelines._step import Slot
from prefect_agentcore.pipelines._turn import Halt, Outcome

# Task runners pickle the flow and the task around a step, so those two must not close over the scheduler.
_subflow: ContextVar[tuple[Flow[..., Any], Callable[[], Awaitable[State[Any]]]]] = ContextVar(
    "agentcore_subflow"
)


async def run_subflow(
    step: NestedStep,
    slot: Slot,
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
        outcome = await asyncio.create_task(_within(inside, body), context=outside)
        outcomes.append(outcome)
        if not isinstance(outcome, Halt):
            return Completed()
        if outcome.failures:
            return Failed(message=describe(outcome.failures[0].error))
        return Cancelled(name="Stopped" if outcome.stopped else "Waiting")

    token = _subflow.set((_stand_in_for(step), keep_outcome))
    try:
        state = await run_task_async(
            shell_task(_call_subflow, step.name),
            parameters={"label": slot.label, "after": None},
            dependencies=edges_from(slot.start.task_runs),
            return_type="state",
        )
    finally:
        _subflow.reset(token)
    if not outcomes:
        await state.aresult()  # type: ignore[union-attr]  # The subflow could not start: this raises the cause.
    return outcomes[0], id_of(state)


def _stand_in_for(step: NestedStep) -> Flow[..., Any]:
    """A flow with the nested pipeline's name and hooks, whose steps belong to this run."""
    declared = step.flow
    assert isinstance(declared, Flow)
    return Flow(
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


async def _within(context: FlowRunContext, body: Callable[[], Awaitable[Outcome]]) -> Outcome:
    with context.model_copy():
        return await body()


async def _call_subflow(label: str, after: None) -> State[Any]:
    flow, _ = _subflow.get()
    ended: State[Any] = await flow(label, return_state=True)
    return State(type=ended.type, name=ended.name, message=ended.message)


async def _subflow_body(label: str) -> State[Any]:
    _, keep_outcome = _subflow.get()
    return await keep_outcome()
