"""The gate before the tools of an agent that a framework runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.agents._outer_calls import outer_call
from prefect_agentcore.agents._permits import Policy, apermit, gated_call
from prefect_agentcore.agents._running_step import current_step
from prefect_agentcore.agents._verdicts import refusal_without_gate, verdict_in_step
from prefect_agentcore.permissions import Judge, ToolCall, Verdict

_is_in_a_tool: ContextVar[bool] = ContextVar("agentcore_in_a_tool", default=False)


@contextmanager
def running_a_tool() -> Iterator[None]:
    """Around a tool's body. An agent that runs in there was prompted by a model."""
    token = _is_in_a_tool.set(True)
    try:
        yield
    finally:
        _is_in_a_tool.reset(token)


@dataclass(frozen=True)
class AgentGate:
    """An adapter's options for the gate. Without a policy it upholds only what a person has refused."""

    policy: Policy | None = None
    cwd: str | Path | None = None
    judge: Judge | None = None
    delegated: bool | None = None

    def __post_init__(self) -> None:
        if self.policy is None and self.judge is not None:
            raise InvalidInputError("A judge needs a policy. Pass policy=PermissionPolicy() as well.")
        if self.policy is not None and not isinstance(self.policy, Policy):
            raise InvalidInputError(
                f"policy takes a PermissionPolicy, not {type(self.policy).__name__}. "
                "PermissionPolicy.load() gives a saved one."
            )

    async def denial(
        self, call: ToolCall, messages: Sequence[object], *, key: str, call_id: str
    ) -> str | None:
        """What the model is told in place of the result. None if the call may run.

        In a step it raises `Unanswered` if that is for a person to say, and nobody has.

        Args:
            messages: The conversation in any dialect, up to the answer that makes the call.
            key: The one that `call_tool_once` will be given.
        """
        verdict = await self._verdict(call, messages, key, call_id)
        if verdict is None or verdict.decision == "allow":
            return None
        if verdict.decision == "ask":
            return f"Permission denied. {verdict.reason} Outside a pipeline's step, nobody can be asked."
        return f"Permission denied. {verdict.reason}"

    async def _verdict(
        self, call: ToolCall, messages: Sequence[object], key: str, call_id: str
    ) -> Verdict | None:
        step, delegated = current_step.get(), self.delegated
        if self.policy is None:
            return await refusal_without_gate(step, call, key, "") if step else None
        if delegated is None:
            delegated = _is_in_a_tool.get() or outer_call.get() is not None
        if step is None:
            return await apermit(
                self.policy, call, messages, cwd=self.cwd, judge=self.judge, delegated=delegated
            )
        gated = gated_call(
            step,
            self.policy,
            call,
            messages,
            key=key,
            call_id=call_id,
            cwd=self.cwd,
            judge=self.judge,
            delegated=delegated,
        )
        return await verdict_in_step(step, gated)
