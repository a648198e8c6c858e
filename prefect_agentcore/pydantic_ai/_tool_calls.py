"""Tool calls that go through a step's call log, so that a finished one never runs again."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic_ai import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
    ToolReturnPart,
    UnexpectedModelBehavior,
    UserPromptPart,
)
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from prefect_agentcore._common import encode
from prefect_agentcore._models import messages_json
from prefect_agentcore.pipelines import Attempt
from prefect_agentcore.pydantic_ai._activity import activity_of, tool_call_key
from prefect_agentcore.pydantic_ai._effects import Effects, repeat_effects, watching_effects
from prefect_agentcore.pydantic_ai._tickets import Ticketing

OWN_TOOLSET = "prefect-agentcore"


@dataclass(frozen=True)
class _Outcome:
    """How a tool call ended, as it is stored."""

    kind: Literal["returned", "retry", "failed"]
    value: Any
    """A request message that holds the result, or the text of the error."""
    reveals: list[str] | None = None
    effects: Effects = field(default_factory=Effects)


_OUTCOME = TypeAdapter(_Outcome)


def is_own(tool: ToolDefinition) -> bool:
    """Whether it is one of the tools that `StepSupport` adds. They only read what the step was given."""
    return tool.toolset_id == OWN_TOOLSET


@dataclass
class RecordedToolset(WrapperToolset[Any]):
    attempt: Attempt
    max_result_bytes: int
    on_answer: Callable[[], None]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # A tool with a kind is pydantic-ai's own, and acts on the agent run itself.
        if is_own(tool.tool_def) or tool.tool_def.tool_kind:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        calls, key = self.attempt.calls, tool_call_key(ctx)
        if earlier := await asyncio.to_thread(calls.replay, key):
            outcome = _OUTCOME.validate_python(earlier.answer)
            await asyncio.to_thread(repeat_effects, self.attempt, key, outcome.effects)
            self.on_answer()
            return _delivered(outcome)

        ticketing = Ticketing(self.attempt, name, ctx.tool_call_id, self.max_result_bytes)
        with calls.enclosing(key) as inner, watching_effects(self.attempt, key) as effects:
            try:
                result = await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except ToolFailed as error:
                result = error
            except ModelRetry as error:
                if ctx.retry >= tool.max_retries:  # This one ends the agent run, and would end every replay.
                    raise
                result = error
            except UnexpectedModelBehavior:  # A sub-agent gave up. The answer that called it still stands.
                self.on_answer()
                raise
            outcome = await asyncio.to_thread(_outcome_of, result, ticketing)
        if tool.tool_def.durable is not False or key in activity_of(self.attempt).asked.values():
            answer = json.loads(encode(replace(outcome, effects=effects)))
            await asyncio.to_thread(calls.record, key, answer, volatile=True, inner=inner)
            self.on_answer()
        # The stored form, so that this attempt and a replay send the model the same.
        return _delivered(outcome, result.metadata if isinstance(result, ToolReturn) else None)


def _outcome_of(result: Any, ticketing: Ticketing) -> _Outcome:
    if isinstance(result, ModelRetry | ToolFailed):
        return _Outcome(
            "retry" if isinstance(result, ModelRetry) else "failed", ticketing.text(result.message)
        )
    small = ticketing.result(result if isinstance(result, ToolReturn) else ToolReturn(result))
    returned = ToolReturnPart(ticketing.tool, small.return_value, metadata=small.metadata)
    extra = [] if small.content is None else [UserPromptPart(small.content)]
    [message] = messages_json([ModelRequest([returned, *extra])])
    if len(str(message["parts"][0]["metadata"])) > ticketing.max_bytes:
        message["parts"][0]["metadata"] = None
    return _Outcome("returned", message, small.tools)


def _delivered(outcome: _Outcome, metadata: Any = None) -> Any:
    """What the tool returned, with its original `metadata` if that is at hand. What it raised is raised."""
    if outcome.kind != "returned":
        raise (ModelRetry if outcome.kind == "retry" else ToolFailed)(outcome.value)
    returned, *extra = ModelMessagesTypeAdapter.validate_python([outcome.value])[0].parts
    assert isinstance(returned, ToolReturnPart)
    content = next((part.content for part in extra if isinstance(part, UserPromptPart)), None)
    metadata = returned.metadata if metadata is None else metadata
    if content is None and metadata is None and outcome.reveals is None:
        return returned.content
    return ToolReturn(returned.content, content=content, metadata=metadata, tools=outcome.reveals)
