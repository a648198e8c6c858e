"""The capability that joins an agent to its step."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    UnexpectedModelBehavior,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._models import Conversation, RecordedModel, share_model, with_view
from prefect_agentcore.agents import current_step, hides_facts, only_reads
from prefect_agentcore.pydantic_ai._capability import StepCapability
from prefect_agentcore.pydantic_ai._gate import uphold_refusals
from prefect_agentcore.pydantic_ai._own_tools import is_own, own_tools, running_view
from prefect_agentcore.pydantic_ai._shared_usage import Tally, tally_of
from prefect_agentcore.pydantic_ai._sharing import share_agent, share_run, share_toolset
from prefect_agentcore.pydantic_ai._tool_calls import RecordedToolset, annotations_of

_MIN_RESULT_BYTES = 100


@dataclass(kw_only=True)
class StepSupport(StepCapability):
    """Tells an agent what earlier steps produced, replays its finished calls, and bills the rest.

    In a plain task with `results_hooks` it only tells. Anywhere else it changes no call.
    The agent may stand at module level: parallel steps share its connections.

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
    _conversation: Conversation | None = field(default=None, init=False, repr=False, compare=False)
    _tally: Tally | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.max_result_bytes, int) or self.max_result_bytes < _MIN_RESULT_BYTES:
            raise InvalidInputError(f"max_result_bytes must be a whole number, at least {_MIN_RESULT_BYTES}.")

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Self:
        share_agent(agent)
        return self

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        if current_step.get():
            share_run(ctx)
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        step = current_step.get()
        if step is None:
            return await super().wrap_run(ctx, handler=handler)
        step.sources.overridden |= _is_overridden(ctx.agent)
        with tally_of(ctx.usage, step.calls) as self._tally:
            self._conversation = Conversation(
                step.calls,
                view=self._view(),
                fresh=self.fresh_on_retry and step.calls.follows_failure,
                store_requests=self.store_requests,
                on_usage=self._tally.add,
            )
            try:
                return await super().wrap_run(ctx, handler=handler)
            except UnexpectedModelBehavior:
                self._conversation.withdraw_unused_answer()
                raise
            finally:
                self._conversation.end()

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        step = current_step.get()
        if step is None or self._conversation is None or self._tally is None:
            return await handler(request_context)
        self._conversation.next_request()
        self._tally.bill_the_rest(step.calls)
        with self._tally.request():
            return await super().wrap_model_request(ctx, request_context=request_context, handler=handler)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        return replace(request_context, messages=with_view(request_context.messages, self._view()))

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._conversation is None:
            return request_context
        model = request_context.model
        self._conversation.model_id = request_context.model_id or model.model_id
        # A compaction calls this model, and not the one from `get_wrapper_model`.
        request_context.model = self.get_wrapper_model(model) or model
        return request_context

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        return await uphold_refusals(ctx, call, tool_def, args)

    def get_wrapper_model(self, model: Model) -> Model | None:
        if self._conversation is None or isinstance(model, RecordedModel):
            return None
        share_model(model)
        return RecordedModel(model, self._conversation)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        step = current_step.get()
        if step is None:
            return None
        share_toolset(toolset)
        return RecordedToolset(toolset, step, self.max_result_bytes, self._note_answer_used)

    def get_toolset(self) -> AbstractToolset[Any]:
        return own_tools(self.max_result_bytes)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        # Neither condition changes during a step: tools come first in a provider's cached prefix.
        step, view = current_step.get(), running_view()
        useful = {
            "look_up_facts": self.tell and view is not None and hides_facts(view),
            "read_tool_result": step is not None and not all(map(is_own, tool_defs)),
        }
        tools = [tool for tool in tool_defs if not is_own(tool) or useful.get(tool.name, True)]
        if step and step.folder:
            return [tool if _leaves_files_alone(tool) else replace(tool, sequential=True) for tool in tools]
        return tools

    def _view(self) -> str:
        view = running_view()
        return view.prompt if view and self.tell else ""

    def _note_answer_used(self) -> None:
        if self._conversation:
            self._conversation.unused_answer = None


def _leaves_files_alone(tool: ToolDefinition) -> bool:
    return is_own(tool) or only_reads(tool.name, annotations_of(tool))


def _is_overridden(agent: object) -> bool:
    """Whether it runs under `override(model=...)`. pydantic-ai has no public way to ask."""
    override = getattr(agent, "_override_model", None)
    return override is not None and override.get() is not None
