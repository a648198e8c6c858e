"""The gate for a tool loop that is written by hand, and for an adapter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from prefect_agentcore._common import InvalidInputError, digest, settled
from prefect_agentcore.agents._running_step import RunningStep, current_step
from prefect_agentcore.agents._stops import among_siblings
from prefect_agentcore.agents._verdicts import GatedCall, verdict_in_step
from prefect_agentcore.permissions import (
    GateMemory,
    Judge,
    Message,
    ToolCall,
    Verdict,
    as_call,
    as_messages,
    untrusted,
)


@runtime_checkable
class Policy(Protocol):
    """A `PermissionPolicy`, which is a Prefect block and so cannot be named here."""

    deny: list[str]
    ask: list[str]

    def model_dump(self, *, mode: str) -> dict[str, Any]: ...

    async def acheck(
        self,
        call: ToolCall,
        transcript: Iterable[object],
        *,
        cwd: str | Path,
        judge: Judge | None,
        delegated: bool,
        memory: GateMemory | None,
    ) -> Verdict: ...


def permit(
    policy: Policy,
    call: ToolCall | Mapping[str, Any],
    messages: Iterable[object] = (),
    *,
    cwd: str | Path | None = None,
    judge: Judge | None = None,
    delegated: bool = False,
) -> Verdict:
    """Decide whether a tool call may run. Run it only if `decision` is "allow".

    In a step the verdict is recorded, and it is never "ask": the run waits for a person instead. An approval
    covers one run of the call, so make the tool `@durable`, or a later attempt asks again. Outside a step
    this is `policy.check`.

    Args:
        policy: A `PermissionPolicy`.
        call: The pending call.
        messages: The conversation so far, in any SDK's form.
        cwd: The folder in which the tool would run. By default the step's work folder.
        judge: Takes the place of the policy's model.
        delegated: Whether another agent wrote the prompt, which then has no user authority.
    """
    verdict: Verdict = settled(apermit(policy, call, messages, cwd=cwd, judge=judge, delegated=delegated))
    return verdict


async def apermit(
    policy: Policy,
    call: ToolCall | Mapping[str, Any],
    messages: Iterable[object] = (),
    *,
    cwd: str | Path | None = None,
    judge: Judge | None = None,
    delegated: bool = False,
) -> Verdict:
    """The async form of `permit`. Calls that are gathered each get their question before the run waits."""
    if not isinstance(policy, Policy):
        raise InvalidInputError(f"permit() takes a PermissionPolicy, not {type(policy).__name__}.")
    call, transcript = as_call(call), as_messages(messages)
    step = current_step.get()
    if step is None:
        return await policy.acheck(
            call, transcript, cwd=cwd or ".", judge=judge, delegated=delegated, memory=None
        )

    users_words = [message.content for message in transcript if message.role == "user"]
    repeat = step.calls.next_repeat(digest("permit", call.fingerprint, users_words))
    gated = gated_call(
        step, policy, call, transcript, key=repeat.key, cwd=cwd, judge=judge, delegated=delegated
    )
    async with among_siblings(step):
        verdict = await verdict_in_step(step, gated)
    step.calls.repeats.finished(repeat, opens=False)
    step.activity.permits.note(repeat.key, call, verdict)
    return verdict


def gated_call(
    step: RunningStep,
    policy: Policy,
    call: ToolCall,
    messages: Iterable[object],
    *,
    key: str,
    call_id: str = "",
    cwd: str | Path | None = None,
    judge: Judge | None = None,
    delegated: bool = False,
) -> GatedCall:
    """A call with its gate, for `verdict_in_step`. The step's view is kept out of the user's lane.

    Args:
        messages: The conversation in any dialect, up to the answer that makes the call.
        key: The one that `call_tool_once` will be given.
        call_id: What the conversation calls it.
    """
    transcript = [_without_view(message, step.view.prompt) for message in as_messages(messages)]
    transcript = [*view_as_evidence(step.view.prompt), *transcript]
    folder = cwd or step.workdir

    async def check(memory: GateMemory) -> Verdict:
        return await policy.acheck(
            call, transcript, cwd=folder, judge=judge, delegated=delegated, memory=memory
        )

    return GatedCall(
        call=call,
        key=key,
        agent_said=_said_with_the_call(transcript),
        policy=policy.model_dump(mode="json"),
        cwd=folder,
        delegated=delegated,
        memory=step.activity.memory,
        judge=check,
        call_id=call_id,
    )


def view_as_evidence(view: str) -> list[Message]:
    """What earlier steps found, for the evidence review alone: a check may have been a step of its own."""
    if not view:
        return []
    return [Message("system", untrusted(view, source="earlier steps"))]


def _without_view(message: Message, view: str) -> Message:
    if view and message.role == "user":
        return replace(message, content=message.content.replace(view, ""))
    return message


def _said_with_the_call(transcript: list[Message]) -> str:
    """The text of the last answer. The results of its earlier calls may follow it."""
    said: list[str] = []
    is_in_answer = False
    for message in reversed(transcript):
        if message.role in ("assistant", "tool_call"):
            is_in_answer = True
        elif is_in_answer or message.role == "user":
            break
        if message.role == "assistant":
            said.insert(0, message.content)
    return "\n".join(said)
