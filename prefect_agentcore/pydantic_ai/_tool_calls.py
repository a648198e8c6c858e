"""pydantic-ai's tool calls, translated for the call log."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
    UnexpectedModelBehavior,
)
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from prefect_agentcore._common import digest
from prefect_agentcore.agents import RunningStep, Ticketing, ToolOutcome, ToolSource, call_tool_once
from prefect_agentcore.pydantic_ai._own_tools import is_own
from prefect_agentcore.pydantic_ai._tool_results import delivered, is_small_text, outcome_of


def tool_call_key(ctx: RunContext[Any]) -> str:
    """Names one tool call of one answer. A replayed answer keeps its time, and a new one has another."""
    answer = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    return digest(answer and answer.timestamp.timestamp(), ctx.tool_call_id, ctx.tool_name)


def annotations_of(tool: ToolDefinition) -> dict[str, Any] | None:
    """MCP's hints. A function's go in `metadata={"annotations": ...}`."""
    return (tool.metadata or {}).get("annotations")


def _source_of(tool: ToolsetTool[Any], ctx: RunContext[Any]) -> ToolSource | None:
    """The Python function behind a tool. None if it has none, as an MCP server's has not."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    if schema is None or not hasattr(schema, "function"):
        return None
    return ToolSource(tool.tool_def.name, schema.function, ctx.deps if schema.takes_ctx else None)


@dataclass
class RecordedToolset(WrapperToolset[Any]):
    """Tools whose finished calls are replayed, and whose large results become tickets."""

    step: RunningStep
    max_result_bytes: int
    on_answer_used: Callable[[], None]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # A tool with a kind is pydantic-ai's own, and acts on the agent run itself.
        if is_own(tool.tool_def) or tool.tool_def.tool_kind:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        result = None

        async def run() -> ToolOutcome:
            nonlocal result
            result = await self._result(name, tool_args, ctx, tool)
            ticketing = Ticketing(self.step, name, ctx.tool_call_id, self.max_result_bytes)
            if is_small_text(result, ticketing):
                return outcome_of(result, ticketing)
            return await asyncio.to_thread(outcome_of, result, ticketing)  # It may store a ticket.

        key = tool_call_key(ctx)
        outcome = await call_tool_once(
            self.step,
            key,
            run,
            tool=_source_of(tool, ctx),
            durable=tool.tool_def.durable is not False,
            name=name,
            annotations=annotations_of(tool.tool_def),
        )
        if self.step.calls.find(key):
            self.on_answer_used()
        # The stored form, so that this attempt and a replay send the model the same.
        return delivered(outcome, result.metadata if isinstance(result, ToolReturn) else None)

    async def _result(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """What the tool returned, or an error of its that goes to the model."""
        try:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        except ToolFailed as error:
            return error
        except ModelRetry as error:
            if ctx.retry >= tool.max_retries:  # This one ends the agent run, and would end every replay.
                raise
            return error
        except UnexpectedModelBehavior:  # A sub-agent gave up. The answer that called it still stands.
            self.on_answer_used()
            raise
