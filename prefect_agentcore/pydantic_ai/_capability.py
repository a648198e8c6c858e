"""What both our capabilities do: keep an attempt from ending while one of its calls is under way."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import AgentRunResult, ModelResponse, RunContext, ToolCallPart, ToolDefinition, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.models import ModelRequestContext

from prefect_agentcore.agents import Interruption, current_step, wait_for_others

_RUN_GOES_ON = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.SkipToolExecution,
    exceptions.ToolFailed,
    exceptions.ToolFailedError,
    exceptions.ToolRetryError,
)

_agent_runs: ContextVar[tuple[str | None, ...]] = ContextVar("agentcore_agent_runs", default=())


def is_delegated(ctx: RunContext[Any]) -> bool:
    """Whether this agent run was started from within another."""
    return any(run_id != ctx.run_id for run_id in _agent_runs.get())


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
        except Interruption as interruption:
            step = current_step.get()
            if step and not outer:
                await wait_for_others(step, ctx.run_id)
                step.activity.ended_by = type(interruption)
            raise
        finally:
            _agent_runs.reset(token)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        step = current_step.get()
        # A stream lasts as long as its reader likes, and the reader may be the one who waits.
        if step is None or request_context.streaming:
            return await handler(request_context)
        with step.activity.call(ctx.run_id, "model"):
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
        step = current_step.get()
        if step is None:
            return await handler(args)
        try:
            with step.activity.call(ctx.run_id, call.tool_call_id):
                return await handler(args)
        except _RUN_GOES_ON:
            raise
        except (Exception, Interruption):
            await step.activity.wait_for(lambda agent_run: agent_run == ctx.run_id)
            raise
