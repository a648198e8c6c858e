"""The capability that joins an agent to its step."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt
from pydantic_ai import (
    AgentRunResult,
    ModelResponse,
    RunContext,
    RunUsage,
    Tool,
    ToolDefinition,
    UnexpectedModelBehavior,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._models import RecordedModel, share_model
from prefect_agentcore.pipelines import current_attempt
from prefect_agentcore.pydantic_ai._activity import StepCapability
from prefect_agentcore.pydantic_ai._shared_usage import Tally, tally_of
from prefect_agentcore.pydantic_ai._sharing import share_agent, share_run, share_toolset
from prefect_agentcore.pydantic_ai._telling import hides_facts, look_up, running_view, with_view
from prefect_agentcore.pydantic_ai._tickets import read_range
from prefect_agentcore.pydantic_ai._tool_calls import OWN_TOOLSET, RecordedToolset, is_own

_MIN_RESULT_BYTES = 100


@dataclass(kw_only=True)
class StepSupport(StepCapability):
    """Tells an agent what earlier steps produced, replays its finished calls, and bills the rest.

    In a plain task with `results_hooks` it only tells. Anywhere else it does nothing.

    Attributes:
        tell: Whether the agent gets the step's view, and a tool to look up the facts that did not fit.
        fresh_on_retry: Whether to ask the model anew after an attempt that raised, as when the step
            rejected an answer. Calls are still replayed after a kill, a cap or a question.
        max_result_bytes: A larger tool result is stored as an artifact, which the model reads by range.
        store_requests: Whether to store the requests sent, for `told`.
    """

    id: str | None = "step-support"
    tell: bool = True
    fresh_on_retry: bool = False
    max_result_bytes: int = 32_000
    store_requests: bool = True
    _unused_answer: str | None = field(default=None, init=False, repr=False, compare=False)
    """The key of the model's last answer in this agent run, until a tool has acted on it."""
    _tally: Tally = field(default_factory=lambda: Tally(RunUsage()), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.max_result_bytes, int) or self.max_result_bytes < _MIN_RESULT_BYTES:
            raise InvalidInputError(f"max_result_bytes must be a whole number, at least {_MIN_RESULT_BYTES}.")

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Self:
        share_agent(agent)
        return self

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        if current_attempt.get():
            share_run(ctx)
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if (attempt := current_attempt.get()) is None:
            return await super().wrap_run(ctx, handler=handler)
        with tally_of(ctx.usage) as self._tally:
            try:
                return await super().wrap_run(ctx, handler=handler)
            except UnexpectedModelBehavior:
                # Replayed, the answer that the agent could not use would fail every retry too.
                if self._unused_answer:
                    attempt.calls.withdraw(self._unused_answer)
                raise
            finally:
                self._tally.bill_the_rest(attempt.calls)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        if (attempt := current_attempt.get()) is None:
            return await handler(request_context)
        self._tally.bill_the_rest(attempt.calls)
        with self._tally.request():
            return await super().wrap_model_request(ctx, request_context=request_context, handler=handler)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if not (self.tell and (view := running_view())):
            return request_context
        return replace(request_context, messages=with_view(request_context.messages, view.prompt))

    def get_wrapper_model(self, model: Model) -> Model | None:
        if (attempt := current_attempt.get()) is None:
            return None
        share_model(model)
        return RecordedModel(
            model,
            attempt.calls,
            fresh=self.fresh_on_retry and attempt.calls.follows_failure,
            store_requests=self.store_requests,
            on_answer=self._note_answer,
            on_usage=self._tally.add,
        )

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        if (attempt := current_attempt.get()) is None:
            return None
        share_toolset(toolset)
        return RecordedToolset(toolset, attempt, self.max_result_bytes, lambda: self._note_answer(None))

    def get_toolset(self) -> AbstractToolset[Any]:
        return _own_tools(self.max_result_bytes)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        # Neither condition changes during a step: tools come first in a provider's cached prefix.
        view = running_view()
        useful = {
            "look_up_facts": self.tell and view is not None and hides_facts(view),
            "read_tool_result": current_attempt.get() is not None and not all(map(is_own, tool_defs)),
        }
        return [tool for tool in tool_defs if not is_own(tool) or useful.get(tool.name, True)]

    def _note_answer(self, key: str | None) -> None:
        self._unused_answer = key


@cache
def _own_tools(max_bytes: int) -> FunctionToolset[Any]:
    """The docstrings here are what the model reads."""

    async def look_up_facts(
        name: str | None = None, kind: str | None = None, step: str | None = None, skip: NonNegativeInt = 0
    ) -> str:
        """Look up what earlier steps produced, with the details that were left out for space.

        Args:
            name: Part of a fact's name.
            kind: Only facts of this kind.
            step: Only facts from this step.
            skip: How many matches to pass over.
        """
        view = running_view()
        assert view is not None
        return look_up(view, name=name, kind=kind, step=step, skip=skip)

    async def read_tool_result(ref: str, start: NonNegativeInt = 0, length: PositiveInt = max_bytes) -> str:
        """Read part of a tool result that was too large to show whole.

        Args:
            ref: The name under which it is stored, starting with art_.
            start: The first byte to read.
            length: How many bytes to read. The default is also the most.
        """
        attempt = current_attempt.get()
        assert attempt is not None
        return await asyncio.to_thread(read_range, attempt, ref, start, min(length, max_bytes))

    def in_this_task(ctx: RunContext[Any], tool: ToolDefinition) -> ToolDefinition:
        return replace(tool, durable=False)  # `PrefectDurability` would run it in a task that has no view.

    tools = [Tool(look_up_facts, prepare=in_this_task), Tool(read_tool_result, prepare=in_this_task)]
    return FunctionToolset(tools, id=OWN_TOOLSET)
