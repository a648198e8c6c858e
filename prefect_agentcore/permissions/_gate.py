"""The order of the gate: denials, a person's approval, ask and allow patterns, and then the model."""

import asyncio
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from prefect_agentcore._common import one_line
from prefect_agentcore.permissions._calls import ToolCall, Verdict, as_call
from prefect_agentcore.permissions._classifier import Hearing, Judge, JudgeFailed, in_thread
from prefect_agentcore.permissions._memory import GateMemory, count, state_of
from prefect_agentcore.permissions._paths import home_expanded
from prefect_agentcore.permissions._prompt import render_action, render_evidence_window, render_gate_window
from prefect_agentcore.permissions._read_deny import ReadDeny, as_row
from prefect_agentcore.permissions._rulebook import Rulebook
from prefect_agentcore.permissions._settings import PolicySettings
from prefect_agentcore.permissions._tools import DEFAULT_TOOLS, ToolSpec, effects_of
from prefect_agentcore.permissions._transcripts import Message, as_messages


@dataclass(frozen=True)
class Gate:
    """A policy at work in one run.

    Attributes:
        judge_named: Makes a judge from the policy's `model`, when there is no `judge` and one is needed.
    """

    policy: PolicySettings
    judge_named: Callable[[str], Judge]
    judge: Judge | None = None
    cwd: str | Path = "."
    delegated: bool = False
    memory: GateMemory | None = None

    def check(self, call: ToolCall | Mapping[str, Any], transcript: Iterable[object]) -> Verdict:
        outcome = self._without_the_model(as_call(call), transcript)
        if isinstance(outcome, Verdict):
            return self._counted(outcome)
        # On a thread, because the caller's may be running a loop already.
        return self._counted(in_thread(lambda: asyncio.run(outcome.verdict())).result())

    async def acheck(self, call: ToolCall | Mapping[str, Any], transcript: Iterable[object]) -> Verdict:
        outcome = await asyncio.to_thread(self._without_the_model, as_call(call), transcript)
        return self._counted(outcome if isinstance(outcome, Verdict) else await outcome.verdict())

    def _without_the_model(self, call: ToolCall, transcript: Iterable[object]) -> Verdict | Hearing:
        policy, cwd = self.policy, os.path.abspath(self.cwd)
        spec = policy.tools.get(call.tool) or DEFAULT_TOOLS.get(call.tool)
        effects = effects_of(call, spec, cwd, max_command_chars=policy.max_call_chars)
        ruling = _rulebook(policy, call, cwd).rule_on(effects)
        if ruling.verdict and ruling.verdict.decision == "deny":
            return ruling.verdict
        state = state_of(self.memory) if self.memory else None
        if state and state.use_approval(call):
            return Verdict("allow", "approval", "A person approved this exact call.")
        if ruling.verdict:
            return ruling.verdict
        size = len(call.tool) + len(json.dumps(call.arguments, ensure_ascii=False))
        if size > policy.max_call_chars:
            reason = f"The call has {size:,} characters; at most {policy.max_call_chars:,} can be judged."
            return Verdict("deny", "too_large", f"{reason} Split it into smaller calls.")
        if state and (question := state.escalation()):
            return question
        judge = self.judge
        if judge is None and policy.model:
            try:
                judge = self.judge_named(policy.model)
            except JudgeFailed as failed:
                return failed.verdict()
        if judge is None:
            why = f" ({one_line(ruling.doubt)[:600]})" if ruling.doubt else ""
            return Verdict("ask", "no_model", f"No pattern settles this call{why}, and no model is set.")
        return self._hearing(judge, call, as_messages(transcript))

    def _hearing(self, judge: Judge, call: ToolCall, messages: list[Message]) -> Hearing:
        policy = self.policy
        window = render_gate_window(
            messages,
            full=policy.window == "full",
            max_entries=policy.max_entries,
            max_chars=policy.max_chars,
            delegated=self.delegated,
        )
        evidence_window = partial(
            render_evidence_window,
            messages,
            max_entries=policy.max_entries,
            max_chars=policy.max_chars,
            delegated=self.delegated,
        )
        return Hearing(
            judge=judge,
            system=policy.system_prompt(),
            window=window,
            evidence_window=evidence_window,
            action=render_action(call),
            timeout_seconds=policy.timeout_seconds,
            retries=policy.retries,
        )

    def _counted(self, verdict: Verdict) -> Verdict:
        if self.memory:
            count(self.memory, verdict)
        return verdict


def _rulebook(policy: PolicySettings, call: ToolCall, cwd: str) -> Rulebook:
    """Cached by value, not on the policy: a block can be edited after it is made."""
    lists = tuple(policy.read_deny), tuple(policy.deny), tuple(policy.ask), tuple(policy.allow)
    tools, home = tuple(policy.tools.items()), home_expanded("~")
    return _compiled(*lists, policy.routine_commands, tools, call.tool, call.aliases, cwd, home)


@lru_cache(maxsize=256)
def _compiled(
    read_deny: tuple[str | ReadDeny, ...],
    deny: tuple[str, ...],
    ask: tuple[str, ...],
    allow: tuple[str, ...],
    routine_commands: bool,
    tools: tuple[tuple[str, ToolSpec], ...],
    tool: str,
    tool_aliases: tuple[str, ...],
    cwd: str,
    home: str,
) -> Rulebook:
    return Rulebook(
        read_deny=[as_row(row) for row in read_deny],
        deny=deny,
        ask=ask,
        allow=allow,
        routine_commands=routine_commands,
        tools={**DEFAULT_TOOLS, **dict(tools)},
        tool=tool,
        tool_aliases=tool_aliases,
        cwd=cwd,
        home=home,
    )
