"""The SDK's `query`, joined to the running step."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKError, Message, ResultMessage, SystemMessage

from prefect_agentcore._common import digest
from prefect_agentcore.agents import (
    AgentGate,
    Policy,
    RunningStep,
    among_siblings,
    as_json,
    current_step,
    holds_text,
    opened_by,
    raise_if_stopped,
)
from prefect_agentcore.claude._entries import open_calls
from prefect_agentcore.claude._messages import messages_of, result_of
from prefect_agentcore.claude._options import (
    UNGATED_TOOLS,
    asked_by,
    content_of,
    decision,
    ending_with_us,
    prompt_stream,
    refuse_for_a_policy,
    refuse_for_a_step,
    with_hooks,
)
from prefect_agentcore.claude._process import Process
from prefect_agentcore.claude._session import Session
from prefect_agentcore.claude._tool_calls import replay_finished_calls
from prefect_agentcore.permissions import Judge, ToolCall


async def query(
    prompt: str | AsyncIterable[dict[str, Any]],
    options: ClaudeAgentOptions | None = None,
    policy: Policy | None = None,
    *,
    judge: Judge | None = None,
    delegated: bool | None = None,
    fresh_on_retry: bool = False,
) -> AsyncIterator[Message]:
    """As the SDK's `query`. Claude is told what earlier steps produced, and its calls are billed and gated.

    The session is kept in the run's store. A later attempt is given its messages again, and resumes it.
    Outside a step it only gates.

    Args:
        prompt: A text, or a stream of one message.
        options: `cwd` is by default the step's work folder.
        policy: A `PermissionPolicy` for every tool call. On `ask` the run waits for a person. Without one,
            Claude Code's own permissions decide.
        judge: Takes the place of the policy's model.
        delegated: Whether another agent wrote the prompt, which then has no user authority.
            By default, whether it runs inside a tool or a durable function.
        fresh_on_retry: Whether to start a new session after an attempt that raised, as when the step rejected
            an answer. It is still resumed after a kill, a cap or a question.
    """
    step, options = current_step.get(), options or ClaudeAgentOptions()
    gate = AgentGate(policy, options.cwd, judge, delegated)
    if policy is not None:
        refuse_for_a_policy(options)
    messages: Any
    if step:
        is_fresh = fresh_on_retry and step.calls.follows_failure
        messages = _in_a_step(step, await content_of(prompt), options, gate, is_fresh=is_fresh)
    elif policy is not None:
        messages = _only_gated(await content_of(prompt), options, gate)
    else:
        messages = claude_agent_sdk.query(prompt=prompt, options=options)
    async with aclosing(messages):
        async for message in messages:
            yield message


async def _in_a_step(
    step: RunningStep, prompt: Any, options: ClaudeAgentOptions, gate: AgentGate, *, is_fresh: bool
) -> AsyncGenerator[Message]:
    refuse_for_a_step(options)
    view, asked = step.view.prompt, asked_by(options)
    if view and not options.resume and not holds_text(prompt, view):
        prompt = opened_by(prompt, view)
    repeat = step.calls.next_repeat(digest("claude", prompt, asked))
    session = Session(step, repeat.key, head=_shown_options(asked))
    try:
        if not is_fresh:
            session.restore()
        if options.resume and not session.earlier:
            session.continue_from(options.resume)
        await replay_finished_calls(step, session)
        if session.init:
            yield SystemMessage("init", as_json(session.init))
        for message in messages_of(session.entries):
            yield message

        # A kill may have come between the last answer and the result. A Stop hook may want more, though.
        may_have_ended = not (options.output_format or (options.hooks or {}).get("Stop"))
        if result := session.result or (may_have_ended and result_of(session.entries)):
            await asyncio.to_thread(session.finish, result)
            step.calls.repeats.finished(repeat)
            yield ResultMessage(**as_json(result))
            return
        options = ending_with_us(replace(options, cwd=options.cwd or step.workdir))
        async with aclosing(_carry_on(step, session, prompt, options, gate)) as messages:
            async for message in messages:
                if session.result:
                    step.calls.repeats.finished(repeat)
                yield message
    except Exception:
        if session.result is None:  # If the body tries again, it resumes this session.
            step.calls.repeats.give_back(repeat)
        raise


async def _carry_on(
    step: RunningStep, session: Session, prompt: Any, options: ClaudeAgentOptions, gate: AgentGate
) -> AsyncGenerator[Message]:
    """Run Claude Code: once, or once for each call that the last answer left open."""
    step.calls.refuse_in_a_replay(
        f"sends Claude a prompt or options that the recorded run did not: {prompt!r:.2000}"
    )
    calls = open_calls(session.entries)
    if not calls:
        async with among_siblings(step):
            await step.calls.before_call()
            raise_if_stopped(step)
            step.calls.check_budget()
    stop: BaseException | None = None
    has_result = False
    for turn in range(len(calls) or 1):
        left = open_calls(session.entries)
        # This process's call first. Any before it that is still open has been held back again.
        ordered = [*calls[turn : turn + 1], *(call for call in left if call is not calls[turn])]
        process = Process(step, session, gate, ordered, stop)
        async with aclosing(process.messages(None if session.entries else prompt, options)) as messages:
            async for message in messages:
                has_result |= isinstance(message, ResultMessage)
                yield message
        stop = process.stop
    if stop:
        async with among_siblings(step):
            raise stop
    if not has_result:
        raise ClaudeSDKError(
            "Claude Code did not go on with the stored session. "
            "Use the version that wrote it, or rerun the step."
        )


def _shown_options(asked: dict[str, Any]) -> dict[str, Any]:
    """Those that `told` shows, under the names of the Messages API."""
    tools = asked.get("tools")
    shown = {"tools": [{"name": name} for name in tools]} if isinstance(tools, list) else {}
    return shown | ({"system": asked["system_prompt"]} if "system_prompt" in asked else {})


def _only_gated(prompt: Any, options: ClaudeAgentOptions, gate: AgentGate) -> AsyncIterator[Message]:
    async def before_tool(event: Any) -> dict[str, Any]:
        if event["tool_name"] in UNGATED_TOOLS:
            return {}
        callers_gate = replace(gate, delegated=True) if "agent_id" in event else gate
        call, messages = (
            ToolCall(event["tool_name"], event["tool_input"]),
            [{"role": "user", "content": prompt}],
        )
        denial = await callers_gate.denial(call, messages, key="", call_id=event["tool_use_id"])
        return decision("deny", denial) if denial else decision("allow")

    options = with_hooks(options, {"PreToolUse": before_tool}, is_gated=True)
    return claude_agent_sdk.query(prompt=prompt_stream(prompt, is_gated=True), options=options)
