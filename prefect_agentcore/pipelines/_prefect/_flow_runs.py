"""A pipeline's flow run: from Prefect's context to a turn, and from the turn's result to a state."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Cancelled
from prefect.task_runners import ProcessPoolTaskRunner, ThreadPoolTaskRunner

from prefect_agentcore._common import InvalidInputError, RunRefusedError
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.pipelines._declare import definition_of
from prefect_agentcore.pipelines._prefect._earlier_attempts import attempts_of
from prefect_agentcore.pipelines._prefect._forms import suspend_for
from prefect_agentcore.pipelines._prefect._orchestrator import PrefectOrchestrator
from prefect_agentcore.pipelines._prefect._shared_loop_runner import SharedLoopTaskRunner
from prefect_agentcore.pipelines._turn import Invocation, Turn, TurnResult, requested
from prefect_agentcore.runs import Run, RunStatus, describe_questions, record_of
from prefect_agentcore.ui import publish_level, publishing_in_background, wait_until_recorded

_LOCAL_RUNNERS = (ThreadPoolTaskRunner, ProcessPoolTaskRunner, SharedLoopTaskRunner)

loading: ContextVar[bool] = ContextVar("agentcore_loading", default=False)
"""True while the command line imports a pipeline's file."""


def run_flow(call_function: Callable[[], object]) -> Run | State[object]:
    """The body of a pipeline's flow."""
    return _take(_new_turn(call_function))


async def run_flow_async(call_function: Callable[[], object]) -> Run | State[object]:
    """As `run_flow`. If it is cancelled, the running steps still finish and are recorded."""
    turn = await asyncio.to_thread(_new_turn, call_function)
    work = asyncio.ensure_future(asyncio.to_thread(_take, turn))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        turn.stop("It was cancelled.")
        with suppress(Exception):
            await work
        raise


def _new_turn(call_function: Callable[[], object]) -> Turn:
    context = FlowRunContext.get()
    if context is None or context.flow is None or context.flow_run is None:
        raise InvalidInputError("A pipeline runs only as a flow. Call it, and not its .fn.")
    flow, flow_run = context.flow, context.flow_run
    if loading.get():
        raise RunRefusedError(
            f"The file calls {flow.name!r} when it is imported, which would start a new run. "
            'Move that call under `if __name__ == "__main__":`.'
        )
    request = requested.get()
    if request and request.function is not flow.fn:
        request = None
    attempts = [flow_run] if request else attempts_of(flow_run)
    invocation = Invocation(
        flow=flow,
        parameters=context.parameters or {},
        call_function=call_function,
        run_id=str(attempts[0].id),
        flow_run_id=str(flow_run.id),
        flow_run_name=flow_run.name,
        deployed=flow_run.deployment_id is not None and flow_run.parent_task_run_id is None,
        entrypoint=_entrypoint(flow),
        timeout_seconds=flow.timeout_seconds,
        cluster=None
        if isinstance(context.task_runner, _LOCAL_RUNNERS)
        else type(context.task_runner).__name__,
    )
    level = publish_level(pipeline.publish for _, pipeline in definition_of(flow).walk())
    return Turn(invocation, request, PrefectOrchestrator(context.task_runner, attempts, level))


def _take(turn: Turn) -> Run | State[object]:
    with publishing_in_background():
        result = turn.take()
    wait_until_recorded()
    return _as_flow_result(result)


def _as_flow_result(result: TurnResult) -> Run | State[object]:
    """Prefect retries only a Failed run, so the states of an unfinished one are of the type Cancelled."""
    run, ending, failure, opening = result.run, result.ending, result.failure, result.opening
    if result.interruption and not isinstance(result.interruption, KeyboardInterrupt):
        raise result.interruption  # Prefect's own signal: it sets the state.
    if ending.status == RunStatus.DONE:
        return run
    advice = f"Continue with: {opening.command('resume')}"
    if failure:
        if failure.needs_force:
            advice += " --force"
        elif any(each.status == "failed" and each.answered for each in record_of(run).steps):
            advice += f"\nIf an answer was at fault, give another: {opening.command('answer')} ID VALUE"
        what = "has stopped" if failure.is_outside else f"failed at step {failure.label!r}"
        failure.error.add_note(f"Run {run.name!r} {what}. {advice}")
        raise failure.error
    if ending.status == RunStatus.STOPPED:
        stopped = RunStopped(f"Run {run.name!r} has stopped. {ending.reason}\n{advice}", run=run)
        return Cancelled(name="Stopped", message=ending.reason, data=stopped)
    if opening.claim.deployed:
        suspend_for(run.questions, result.number)
    waiting = RunWaiting(
        f"Run {run.name!r} is waiting for:\n{describe_questions(run.questions)}\n"
        f"Answer with: {opening.command('answer')} ID VALUE",
        run=run,
    )
    return Cancelled(name="Waiting", message="It needs an answer.", data=waiting)


def _entrypoint(flow: Flow[..., Any]) -> str | None:
    """`file:name`, if the flow has a name at the top of its file."""
    function = inspect.unwrap(definition_of(flow).function)
    namespace = dict(getattr(function, "__globals__", {}))
    flows = {
        name: value for name, value in namespace.items() if isinstance(value, Flow) and value.fn is flow.fn
    }
    names = [
        name for name, other in flows.items() if (other.name, other.version) == (flow.name, flow.version)
    ]
    names += flows
    if not names and function.__qualname__.isidentifier() and function.__name__ not in namespace:
        # `serve` pickles a script's flow, and the copy's globals hold only what its function uses.
        names = [function.__name__]
    file = namespace.get("__file__")
    if not (file and names):
        return None
    return f"{os.path.abspath(file)}:{names[0]}"
