"""The capability that puts a permission policy before every tool call."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic_ai import (
    ApprovalRequired,
    ModelResponse,
    RunContext,
    SkipToolExecution,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
)

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._models import without_view
from prefect_agentcore.agents import (
    GatedCall,
    current_step,
    refusal_without_gate,
    stable_json,
    verdict_in_step,
    view_as_evidence,
    with_first_defaults,
)
from prefect_agentcore.blocks import PermissionPolicy
from prefect_agentcore.permissions import GateMemory, Judge, ToolCall, Verdict
from prefect_agentcore.pydantic_ai._capability import StepCapability, is_delegated
from prefect_agentcore.pydantic_ai._mcp_names import mcp_names
from prefect_agentcore.pydantic_ai._own_tools import is_own, running_view
from prefect_agentcore.pydantic_ai._tool_calls import tool_call_key
from prefect_agentcore.tasks import PolicyLike, as_policy
from prefect_agentcore.ui import publish_verdict


@dataclass
class PermissionGate(StepCapability):
    """Checks each tool call against a policy before it runs.

    A denial goes back to the model with its reason. In a step, `ask` makes the run wait for a person;
    elsewhere it raises pydantic-ai's `ApprovalRequired`.

    Attributes:
        policy: A policy, its settings as a mapping, or the slug of a saved one.
        cwd: The folder against which the tools resolve relative paths. By default the step's work
            folder, and outside a step the current folder.
        judge: Takes the place of the policy's model.
        delegated: Whether another agent wrote this one's prompt, which then has no user authority.
            By default, whether it runs inside an agent that has `StepSupport` or a gate.
    """

    policy: PolicyLike
    _: KW_ONLY
    cwd: str | Path | None = None
    judge: Judge | None = None
    delegated: bool | None = None
    _memory: GateMemory = field(default_factory=GateMemory, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.policy, PermissionPolicy | Mapping | str):
            raise InvalidInputError("PermissionGate takes a PermissionPolicy, its settings or its slug.")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        step = current_step.get()
        cwd = self.cwd or (step.workdir if step else None)
        delegated = is_delegated(ctx) if self.delegated is None else self.delegated
        policy = await asyncio.to_thread(as_policy, self.policy)  # A slug is loaded from the server.
        return replace(self, policy=policy, cwd=cwd, delegated=delegated)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        # One would spend an approval on a call that the next then holds up.
        if sum(isinstance(capability, PermissionGate) for capability in ctx.capabilities.values()) > 1:
            raise InvalidInputError("An agent takes one PermissionGate. Put all the rules in one policy.")

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if is_own(tool_def):
            return args
        if step := current_step.get():
            args = with_first_defaults(step, tool_call_key(ctx), args, _sent_arguments(call, tool_def, args))
            verdict = await verdict_in_step(step, await self._gated(ctx, call, args, step.activity.memory))
        else:
            gated = await self._gated(ctx, call, args, self._memory)
            verdict = await (gated.approved() if ctx.tool_call_approved else gated.judge(self._memory))
            await asyncio.to_thread(publish_verdict, gated.call, verdict)  # It waits for the server.
        if verdict.decision == "ask":
            raise ApprovalRequired({"reason": verdict.reason})
        if verdict.decision == "deny":
            raise _denial(verdict)
        return args

    async def _gated(
        self, ctx: RunContext[Any], call: ToolCallPart, args: dict[str, Any], memory: GateMemory
    ) -> GatedCall:
        policy = as_policy(self.policy)
        aliases = await mcp_names(ctx, call.tool_name, [*policy.deny, *policy.ask, *policy.allow])
        pending = ToolCall(call.tool_name, stable_json(args), aliases=aliases)

        async def judge(memory: GateMemory) -> Verdict:
            view = running_view()
            view_text = view.prompt if view else ""
            return await policy.acheck(
                pending,
                [*view_as_evidence(view_text), *without_view(ctx.messages, view_text)],
                cwd=self.cwd or ".",
                judge=self.judge,
                delegated=bool(self.delegated),
                memory=memory,
            )

        return GatedCall(
            call=pending,
            key=tool_call_key(ctx),
            agent_said=_said_with_the_call(ctx),
            policy=policy.model_dump(mode="json"),
            cwd=self.cwd,
            delegated=self.delegated,
            memory=memory,
            judge=judge,
            call_id=call.tool_call_id,
        )


async def uphold_refusals(
    ctx: RunContext[Any], call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
) -> dict[str, Any]:
    """Before a tool runs: hold back what a person refused while the agent still had a gate."""
    step = current_step.get()
    if step is None or not any(id.startswith(f"{call.tool_name}-") for id in step.refused_ids()):
        return args
    if any(isinstance(capability, PermissionGate) for capability in ctx.capabilities.values()):
        return args
    key = tool_call_key(ctx)
    args = with_first_defaults(step, key, args, _sent_arguments(call, tool_def, args))
    pending = ToolCall(call.tool_name, stable_json(args))
    if refusal := await refusal_without_gate(step, pending, key, _said_with_the_call(ctx)):
        raise _denial(refusal)
    return args


def _denial(verdict: Verdict) -> SkipToolExecution:
    return SkipToolExecution(ToolDenied(f"Permission denied. {verdict.reason}"))


def _said_with_the_call(ctx: RunContext[Any]) -> str:
    """The text of the answer that makes the call."""
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            return message.text or ""
    return ""


def _sent_arguments(call: ToolCallPart, tool: ToolDefinition, args: dict[str, Any]) -> dict[str, Any]:
    """The arguments as the model sent them, under the names of the tool's parameters."""
    sent = call.args_as_dict()
    if len(args) == 1 and args.keys().isdisjoint(tool.parameters_json_schema.get("properties", ())):
        # The model is shown the fields of a tool's only parameter as if they were its parameters.
        return dict.fromkeys(args, sent)
    return sent
