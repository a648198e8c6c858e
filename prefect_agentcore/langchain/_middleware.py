"""The middleware that joins a LangChain agent to its step."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import ToolMessage

from prefect_agentcore._common import InvalidInputError, settled
from prefect_agentcore.agents import (
    AgentGate,
    Policy,
    ToolOutcome,
    among_siblings,
    among_sync_siblings,
    call_sync_tool_once,
    call_tool_once,
    current_step,
    running_a_tool,
)
from prefect_agentcore.langchain._model_calls import RecordedRequest
from prefect_agentcore.langchain._tool_calls import PendingCall, ToolResult
from prefect_agentcore.permissions import Judge


class StepMiddleware(AgentMiddleware[Any, Any, Any]):
    """Tells an agent what earlier steps produced, replays its finished calls, bills the rest, and gates them.

    Put it last in the list, so that it sees what the others have changed. Outside a step it only gates.

    Args:
        policy: A `PermissionPolicy` for every tool call. On `ask` the run waits for a person.
        cwd: The folder against which the tools resolve relative paths. By default the step's work folder.
        judge: Takes the place of the policy's model.
        delegated: Whether another agent wrote this one's prompt, which then has no user authority.
            By default, whether it runs inside a tool or a durable function.
        fresh_on_retry: Whether to ask the model anew after an attempt that raised, as when the step rejected
            an answer. Calls are still replayed after a kill, a cap or a question.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        cwd: str | Path | None = None,
        judge: Judge | None = None,
        delegated: bool | None = None,
        fresh_on_retry: bool = False,
    ) -> None:
        self._gate = AgentGate(policy, cwd, judge, delegated)
        self._fresh_on_retry = fresh_on_retry

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        self._refuse_providers_tools(request)
        self._warn_of_server_rules(request)
        step = current_step.get()
        if step is None:
            return handler(request)
        with among_sync_siblings(step):
            recorded = RecordedRequest(step, request, fresh_on_retry=self._fresh_on_retry)
            if (earlier := recorded.call.replay()) is not None:
                return recorded.replayed(earlier)
            with recorded.sending():
                response = handler(recorded.request)
            return recorded.answered(response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        self._refuse_providers_tools(request)
        self._warn_of_server_rules(request)
        step = current_step.get()
        if step is None:
            return await handler(request)
        async with among_siblings(step):
            recorded = RecordedRequest(step, request, fresh_on_retry=self._fresh_on_retry)
            if (earlier := await recorded.call.areplay()) is not None:
                return recorded.replayed(earlier)
            recorded.share_connections()
            with recorded.sending():
                response = await handler(recorded.request)
            return await asyncio.to_thread(recorded.answered, response)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        self._refuse_unless_last(handler)
        step, pending = current_step.get(), PendingCall(request)

        def run() -> ToolResult:
            with running_a_tool():
                return handler(request)

        def check() -> ToolMessage | None:
            denial: ToolMessage | None = settled(pending.denial(self._gate))
            return denial

        if step is None:
            return check() or run()
        with among_sync_siblings(step):
            if pending.is_for_our_tool:
                return pending.own_answer(step)
            if denial := check():
                return denial
            outcome = call_sync_tool_once(
                step,
                pending.key,
                lambda: pending.outcome_of(step, run()),
                tool=pending.source(),
                annotations=pending.annotations,
            )
            return pending.delivered(step, outcome)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        self._refuse_unless_last(handler)
        step, pending = current_step.get(), PendingCall(request)

        async def run() -> ToolResult:
            with running_a_tool():
                return await handler(request)

        if step is None:
            return await pending.denial(self._gate) or await run()

        async def run_for_the_record() -> ToolOutcome:
            return await asyncio.to_thread(pending.outcome_of, step, await run())

        async with among_siblings(step, errors_too=True):
            if pending.is_for_our_tool:
                return await asyncio.to_thread(pending.own_answer, step)
            if denial := await pending.denial(self._gate):
                return denial
            outcome = await call_tool_once(
                step, pending.key, run_for_the_record, tool=pending.source(), annotations=pending.annotations
            )
            return pending.delivered(step, outcome)

    def _warn_of_server_rules(self, request: ModelRequest[Any]) -> None:
        policy = self._gate.policy
        rules = [rule for rule in ((*policy.deny, *policy.ask) if policy else ()) if rule.startswith("mcp__")]
        if rules and not any(getattr(tool, "name", "").startswith("mcp__") for tool in request.tools):
            warnings.warn(
                f"The rule {rules[0]!r} can match no tool, since LangChain does not say which MCP server a "
                "tool is from. Name the tools themselves.",
                stacklevel=2,
            )

    def _refuse_providers_tools(self, request: ModelRequest[Any]) -> None:
        if self._gate.policy is None:
            return
        for tool in request.tools:
            if isinstance(tool, dict) and not _declares_a_function(tool):
                name = tool.get("name") or tool.get("type") or ", ".join(tool)
                raise InvalidInputError(
                    f"The tool {name!r} is the provider's own, so the policy cannot be asked about it. "
                    "Give it to an agent that has no policy."
                )

    def _refuse_unless_last(self, handler: Callable[..., Any]) -> None:
        # The last middleware is handed the tool node's own function, and any other a link in the chain.
        if self._gate.policy is not None and not handler.__module__.startswith("langgraph."):
            raise InvalidInputError(
                "A later middleware could change a tool call after the policy has passed it. "
                "Put StepMiddleware last in the list."
            )


def _declares_a_function(tool: dict[str, Any]) -> bool:
    """Such a tool's calls come back to the agent, and so to the gate."""
    return not tool.keys().isdisjoint({"function", "parameters", "input_schema", "properties"})
