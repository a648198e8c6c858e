"""What the agents of one attempt are doing, so that the attempt can end without cutting a call short.

pydantic-ai cancels a tool's siblings when it raises. One that runs on a thread would have its effect
all the same, unrecorded, and have it again in the next attempt.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import AgentRunResult, ModelResponse, RunContext, ToolCallPart, ToolDefinition, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.models import ModelRequestContext

from prefect_agentcore._common import digest
from prefect_agentcore.permissions import GateMemory
from prefect_agentcore.pipelines import Attempt, Unanswered, current_attempt
from prefect_agentcore.runs import OverBudget

_HALTS = (Unanswered, OverBudget)
_RUN_GOES_ON = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.SkipToolExecution,
    exceptions.ToolFailed,
    exceptions.ToolFailedError,
    exceptions.ToolRetryError,
)
_POLL_SECONDS = 0.02  # Agents may run on several loops and threads, which share no event.

_agent_runs: ContextVar[tuple[str | None, ...]] = ContextVar("agentcore_agent_runs", default=())


@dataclass
class Activity:
    """What all the agents of one attempt share."""

    memory: GateMemory = field(default_factory=GateMemory)
    asked: dict[str, str] = field(default_factory=dict)
    """The tool call that each approval is meant for."""
    running: set[tuple[str | None, str]] = field(default_factory=set)
    """The calls under way, each with its agent run."""
    halt: type[BaseException] | None = None
    """What has ended the attempt. No call may start after that."""

    @contextmanager
    def call(self, run_id: str | None, name: str) -> Iterator[None]:
        if self.halt:
            raise self.halt
        self.running.add((run_id, name))
        try:
            yield
        finally:
            self.running.discard((run_id, name))

    async def wait_for(self, concerns: Callable[[str | None], bool]) -> None:
        """Until the agent runs in question are seen idle twice: once could be between two calls."""
        idle = 0
        while idle < 2:
            await asyncio.sleep(_POLL_SECONDS)
            idle = 0 if any(concerns(run_id) for run_id, _ in self.running.copy()) else idle + 1


_activities: WeakKeyDictionary[Attempt, Activity] = WeakKeyDictionary()
_lock = threading.Lock()


def activity_of(attempt: Attempt) -> Activity:
    with _lock:
        return _activities.setdefault(attempt, Activity())


def is_delegated(ctx: RunContext[Any]) -> bool:
    """Whether this agent run was started from within another."""
    return any(run_id != ctx.run_id for run_id in _agent_runs.get())


def tool_call_key(ctx: RunContext[Any]) -> str:
    """Names one tool call of one answer. A replayed answer keeps its time, and a new one has another."""
    answer = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    return digest(answer and answer.timestamp.timestamp(), ctx.tool_call_id, ctx.tool_name)


@dataclass
class StepCapability(AbstractCapability[Any]):
    """Keeps the attempt's `Activity`. An agent may hold several of these."""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # What is judged and recorded must be what runs, after other capabilities have changed it.
        return CapabilityOrdering(position="innermost")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        outer = _agent_runs.get()
        token = _agent_runs.set((*outer, ctx.run_id))
        try:
            return await handler()
        except _HALTS as halt:
            if not outer and (attempt := current_attempt.get()):
                activity = activity_of(attempt)
                await activity.wait_for(lambda run_id: run_id != ctx.run_id)
                activity.halt = type(halt)
            raise
        finally:
            _agent_runs.reset(token)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        # A stream lasts as long as its reader likes, and the reader may be the one who waits.
        if (attempt := current_attempt.get()) is None or request_context.streaming:
            return await handler(request_context)
        with activity_of(attempt).call(ctx.run_id, "model"):
            return await handler(request_context)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        if (attempt := current_attempt.get()) is None:
            return await handler(args)
        activity = activity_of(attempt)
        try:
            with activity.call(ctx.run_id, call.tool_call_id):
                return await handler(args)
        except _RUN_GOES_ON:
            raise
        except (Exception, *_HALTS):
            await activity.wait_for(lambda run_id: run_id == ctx.run_id)
            raise
