"""The gate inside a step: a verdict is replayed, and `ask` makes the run wait for a person."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from prefect_agentcore._common import digest, one_line, settled
from prefect_agentcore.agents._approvals import ask_approval, spend_approval, was_refused
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.agents._verdict_notes import note_verdict
from prefect_agentcore.permissions import GateMemory, ToolCall, Verdict, count, end_escalation, keyed_settings

_REFUSED = Verdict("deny", "approval", "A person was asked, and refused this call.")
_REFUSED_BEFORE = "No rule holds this call back now, but a person has refused it before."


@dataclass(frozen=True, kw_only=True)
class GatedCall:
    """A tool call that is about to run, with the gate that must pass it."""

    call: ToolCall
    key: str
    """Names this call of this answer, as for `call_tool_once`."""
    agent_said: str
    """What the model wrote along with the call."""
    policy: dict[str, Any]
    """The policy's settings, as JSON."""
    cwd: str | Path | None
    delegated: bool | None
    memory: GateMemory
    judge: Callable[[GateMemory], Awaitable[Verdict]]
    call_id: str
    """What the conversation calls it."""

    async def approved(self) -> Verdict:
        """The verdict once a person has said yes. Files may have changed, so deny rules are checked again."""
        end_escalation(self.memory)
        alone = GateMemory()  # In the shared one, an equal call could take this approval.
        alone.approve(self.call)
        return await self.judge(alone)


async def verdict_in_step(step: RunningStep, gated: GatedCall) -> Verdict:
    """Allow or deny a call. Raises `Unanswered` if that is for a person to say, and nobody has."""
    verdict = await _recorded_verdict(step, gated)
    if verdict.decision == "ask":
        return await _ask(step, gated, verdict.reason)
    if verdict.decision == "allow" and _needs_a_person(step, gated.call, gated.key):
        return await _ask(step, gated, _REFUSED_BEFORE)
    return verdict


def sync_verdict_in_step(step: RunningStep, gated: GatedCall) -> Verdict:
    """As `verdict_in_step`, and it blocks."""
    verdict: Verdict = settled(verdict_in_step(step, gated))
    return verdict


async def refusal_without_gate(
    step: RunningStep, call: ToolCall, key: str, agent_said: str
) -> Verdict | None:
    """What a person's refusal still says of a call once the agent has no gate. None if the call may run."""
    if not _needs_a_person(step, call, key):
        return None
    approval = ask_approval(step, call, key, _REFUSED_BEFORE, agent_said)
    if approval is None:
        return _REFUSED
    await asyncio.to_thread(spend_approval, step, approval, key)
    return None


def _needs_a_person(step: RunningStep, call: ToolCall, key: str) -> bool:
    """Only a person undoes a refusal. A call that has finished is replayed, so it does not run."""
    return was_refused(step, call) and not step.calls.find(key)


async def _recorded_verdict(step: RunningStep, gated: GatedCall) -> Verdict:
    calls = step.calls
    policy = keyed_settings(gated.policy)
    key = digest(
        gated.key, gated.call.fingerprint, policy, calls.as_recorded(str(gated.cwd)), gated.delegated
    )
    if earlier := calls.replay(key):
        verdict = Verdict(**earlier.answer)
        count(gated.memory, verdict)
        return verdict
    await calls.before_call()
    with calls.enclosing(key) as inner:
        verdict = await gated.judge(gated.memory)
    verdict = Verdict(**calls.secrets.mask_json(asdict(verdict)))
    if verdict.source == "model" and not inner:  # A judge of the user's, whose cost is on no record.
        await asyncio.to_thread(calls.record, key, asdict(verdict), volatile=True, inner=inner)
    elif not verdict.failure:
        calls.record(key, asdict(verdict), volatile=True, inner=inner, urgent=False)
    await _publish(step, gated, verdict)
    return verdict


async def _ask(step: RunningStep, gated: GatedCall, reason: str) -> Verdict:
    folder = Path(gated.cwd or ".").resolve()
    if folder != step.workdir.resolve():  # An answer holds only for the words that were asked.
        reason += f" It works in {one_line(str(folder))}."
    approval = ask_approval(step, gated.call, gated.key, reason, gated.agent_said)
    verdict = _REFUSED
    if approval:
        verdict = await gated.approved()
        if verdict.decision == "allow":
            await asyncio.to_thread(spend_approval, step, approval, gated.key)
    if not step.calls.find(gated.key):  # A call that is replayed was published when it ran.
        await _publish(step, gated, verdict)
    return verdict


async def _publish(step: RunningStep, gated: GatedCall, verdict: Verdict) -> None:
    # Masking long arguments would hold up the other steps on this loop.
    await asyncio.to_thread(
        note_verdict, step, gated.call, verdict, call_key=gated.key, call_id=gated.call_id
    )
