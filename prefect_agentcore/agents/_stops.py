"""Making a pause, a cap or a fault hold, whatever a framework does with the exception.

Each stop is noted on the attempt where it is raised, so an adapter has nothing to note. From then on
`ModelCall` pays for nothing, a tool call that swallowed it is not stored, and the step ends as waiting or
stopped even if its body returns, or raises something else.
"""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from prefect_agentcore._common import settled
from prefect_agentcore.agents._interruptions import Halted, Interruption
from prefect_agentcore.agents._outer_calls import outer_call, stopping
from prefect_agentcore.agents._running_step import RunningStep

_CALLER = "caller "
"""Starts the name under which siblings are active. Any other name is an agent run's."""

_enclosing_sibling: ContextVar[str] = ContextVar("agentcore_enclosing_sibling", default="")


def stop_of(step: RunningStep) -> type[Interruption] | None:
    """The stop that the attempt has met, if any."""
    if step.calls.is_interrupted:
        return Halted
    return step.activity.stopped_by


def raise_if_stopped(step: RunningStep) -> None:
    """Raise again the stop that the running code has met, and may have swallowed.

    A tool call that is under way may finish although a sibling was stopped, or it would run twice.
    """
    outer = outer_call.get()
    stop = outer.stopped_by if outer else stop_of(step)
    if stop:
        raise stopping(stop)


@asynccontextmanager
async def among_siblings(step: RunningStep, *, errors_too: bool = False) -> AsyncIterator[None]:
    """Around one of several calls that may run at once. A stop leaves it only when the others have ended.

    Otherwise they would be cancelled with their effects unrecorded, and their questions unasked.

    Args:
        errors_too: Whether an error waits as well, since a framework would cancel the others for it.
    """
    caller = _caller()
    try:
        with as_sibling(step):
            yield
    except (Exception, Interruption) as error:
        if errors_too or isinstance(error, Interruption):
            await step.activity.wait_for(lambda other: other == caller)
        raise


@contextmanager
def among_sync_siblings(step: RunningStep) -> Iterator[None]:
    """As `among_siblings`, for a pool of threads. A stop would cancel the calls that are yet to start."""
    caller = _caller()
    try:
        with as_sibling(step):
            yield
    except Interruption:
        settled(step.activity.wait_for(lambda other: other == caller))
        raise


@contextmanager
def as_sibling(step: RunningStep) -> Iterator[None]:
    """Around a sync call, so that async siblings wait for it. Nothing can cancel them on its account."""
    name = uuid.uuid4().hex
    with step.activity.call(_caller(), name):
        token = _enclosing_sibling.set(name)
        try:
            yield
        finally:
            _enclosing_sibling.reset(token)


async def wait_for_others(step: RunningStep, agent_run: str | None) -> None:
    """Before a stop leaves an outermost agent run: wait for the calls that are not that run's own.

    Inside a plain call, only other agents are waited for. That call is among the rest, and waits for those.
    """
    is_inside_a_call = bool(_enclosing_sibling.get())

    def concerns(other: str | None) -> bool:
        return other != agent_run and not (is_inside_a_call and str(other).startswith(_CALLER))

    await step.activity.wait_for(concerns)


def _caller() -> str:
    outer = outer_call.get()
    return f"{_CALLER}{outer.key if outer else ''} {_enclosing_sibling.get()}"
