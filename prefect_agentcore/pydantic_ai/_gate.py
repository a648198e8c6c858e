"""The capability that puts a permission policy before every tool call."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter
from pydantic_ai import (
    ApprovalRequired,
    RunContext,
    SkipToolExecution,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
)
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import InvalidInputError, digest, one_line
from prefect_agentcore.blocks import PermissionPolicy
from prefect_agentcore.permissions import GateMemory, Judge, ToolCall, Verdict, count, end_escalation
from prefect_agentcore.pipelines import Attempt, current_attempt
from prefect_agentcore.pydantic_ai import _approvals
from prefect_agentcore.pydantic_ai._activity import StepCapability, activity_of, is_delegated, tool_call_key
from prefect_agentcore.pydantic_ai._telling import running_view, without_view
from prefect_agentcore.pydantic_ai._tool_calls import is_own
from prefect_agentcore.tasks import PolicyLike, as_policy
from prefect_agentcore.ui import publish_verdict

_REFUSED = Verdict("deny", "approval", "A person was asked, and refused this call.")
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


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
        attempt = current_attempt.get()
        gate = replace(
            self,
            policy=await asyncio.to_thread(as_policy, self.policy),
            cwd=self.cwd or (attempt.context.workdir if attempt else None),
            delegated=is_delegated(ctx) if self.delegated is None else self.delegated,
        )
        if attempt:
            gate._memory = activity_of(attempt).memory
        return gate

    async def before_run(self, ctx: RunContext[Any]) -> None:
        # One would spend an approval on a call that the next then holds up.
        if sum(isinstance(capability, PermissionGate) for capability in ctx.capabilities.values()) > 1:
            raise InvalidInputError("An agent takes one PermissionGate. Put all the rules in one policy.")

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if is_own(tool_def):
            return args
        pending = ToolCall(call.tool_name, _stable_json(args))
        if attempt := current_attempt.get():
            verdict = await self._recorded_verdict(ctx, pending, attempt)
            if verdict.decision == "ask":
                verdict = await self._ask_in_step(ctx, pending, attempt, verdict.reason)
        else:
            verdict = await (self._approved if ctx.tool_call_approved else self._judged)(ctx, pending)
            _publish(pending, verdict)
        if verdict.decision == "ask":
            raise ApprovalRequired({"reason": verdict.reason})
        if verdict.decision == "deny":
            raise SkipToolExecution(ToolDenied(f"Permission denied. {verdict.reason}"))
        return args

    async def _recorded_verdict(self, ctx: RunContext[Any], call: ToolCall, attempt: Attempt) -> Verdict:
        calls, policy = attempt.calls, as_policy(self.policy).model_dump(mode="json")
        key = digest(tool_call_key(ctx), call.fingerprint, policy, str(self.cwd), self.delegated)
        if earlier := await asyncio.to_thread(calls.replay, key):
            count(self._memory, verdict := Verdict(**earlier.answer))
            return verdict
        with calls.enclosing(key) as inner:
            verdict = await self._judged(ctx, call)
        verdict = Verdict(**calls.secrets.mask_json(asdict(verdict)))
        if not verdict.failure:
            await asyncio.to_thread(calls.record, key, asdict(verdict), volatile=True, inner=inner)
        _publish(call, verdict)
        return verdict

    async def _ask_in_step(
        self, ctx: RunContext[Any], call: ToolCall, attempt: Attempt, reason: str
    ) -> Verdict:
        key, folder = tool_call_key(ctx), Path(self.cwd or ".").resolve()
        if folder != attempt.context.workdir.resolve():  # An answer holds only for the words that were asked.
            reason += f" It works in {one_line(str(folder))}."
        approval = _approvals.ask(attempt, call, key, reason)
        verdict = await self._approved(ctx, call) if approval else _REFUSED
        if approval and verdict.decision == "allow":
            await asyncio.to_thread(_approvals.spend, attempt, approval, key)
        if not attempt.calls.find(key):
            _publish(call, verdict)
        return verdict

    async def _judged(
        self, ctx: RunContext[Any], call: ToolCall, memory: GateMemory | None = None
    ) -> Verdict:
        view = running_view()
        return await as_policy(self.policy).acheck(
            call,
            without_view(ctx.messages, view.prompt if view else ""),
            cwd=self.cwd or ".",
            judge=self.judge,
            delegated=bool(self.delegated),
            memory=memory or self._memory,
        )

    async def _approved(self, ctx: RunContext[Any], call: ToolCall) -> Verdict:
        """Deny patterns are checked again, since files may have changed while the person decided."""
        end_escalation(self._memory)
        alone = GateMemory()  # In the shared one, an equal call could take this approval.
        alone.approve(call)
        return await self._judged(ctx, call, alone)


def _publish(call: ToolCall, verdict: Verdict) -> None:
    if attempt := current_attempt.get():
        call = ToolCall(call.tool, attempt.calls.secrets.mask_json(call.arguments))
    publish_verdict(call, verdict)


def _stable_json(args: dict[str, Any]) -> Any:
    """Validated arguments as JSON. Sets are sorted, so that a call has one fingerprint in every process."""

    def plain(value: object) -> object:
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        return to_jsonable_python(value, fallback=repr)

    return json.loads(json.dumps(_ANYTHING.dump_python(args), default=plain))
