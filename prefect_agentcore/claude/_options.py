"""What a query is given: which options are refused, which make its key, and how our hooks join them."""

from __future__ import annotations

import os
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.agents import as_json

Hook = Callable[[Any], Awaitable[dict[str, Any]]]

UNGATED_TOOLS = ("StructuredOutput", "ToolSearch")
"""One hands over the output, and the other only finds tools."""

_STOP_IF_ORPHANED = Path(__file__).with_name("stop-if-orphaned")
_HOOK_SECONDS = 3600
"""A hook waits for the rest of the answer, for a judge, and for a store that is away."""
_ASKING_OPTIONS = (
    *("model", "system_prompt", "tools", "disallowed_tools", "agents", "skills", "output_format"),
    *("thinking", "effort", "max_thinking_tokens", "cwd", "resume"),
)
_SESSION_OPTIONS = (
    *("session_store", "continue_conversation", "fork_session"),
    *("resume_session_at", "enable_file_checkpointing"),
)


def refuse_for_a_step(options: ClaudeAgentOptions) -> None:
    for name in _SESSION_OPTIONS:
        if getattr(options, name):
            raise InvalidInputError(
                f"In a step, Claude's session is kept in the run's store, so {name} cannot be set. "
                "To go on from an earlier query of the step, set resume to its session_id."
            )
    if not isinstance(options.mcp_servers, dict):
        raise InvalidInputError("In a step, give mcp_servers as a dict, so that ours can be added to it.")


def refuse_for_a_policy(options: ClaudeAgentOptions) -> None:
    for name in ("can_use_tool", "permission_prompt_tool_name"):
        if getattr(options, name):
            raise InvalidInputError(
                f"The policy takes the place of {name}, which would not be asked. Put all the rules in one."
            )
    if "bare" in options.extra_args:
        raise InvalidInputError("With --bare, Claude Code calls no hook, so the policy could not be asked.")


def asked_by(options: ClaudeAgentOptions) -> dict[str, Any]:
    """The options that decide the answers. Of a server only the name counts: it may hold credentials."""
    asked = {name: as_json(getattr(options, name)) for name in _ASKING_OPTIONS}
    servers = sorted(options.mcp_servers) if isinstance(options.mcp_servers, dict) else None
    return {
        name: value for name, value in {**asked, "mcp_servers": servers or None}.items() if value is not None
    }


async def content_of(prompt: str | AsyncIterable[dict[str, Any]]) -> Any:
    """The prompt's text, or its list of blocks."""
    if isinstance(prompt, str):
        return prompt
    if isinstance(prompt, AsyncIterable):
        messages = [message async for message in prompt]
        if len(messages) == 1:
            return messages[0]["message"]["content"]
    raise InvalidInputError(
        "query() takes a text, or a stream of one message. For a further turn, call it again with resume."
    )


async def prompt_stream(
    content: Any, *, is_gated: bool, id: str | None = None
) -> AsyncIterator[dict[str, Any]]:
    """No message at all, if `content` is None."""
    if content is None:
        return
    message = {
        "type": "user",
        "uuid": id or str(uuid.uuid4()),
        "message": {"role": "user", "content": content},
    }
    # Claude Code reads the file that an `@path` names, without a tool call. It looks in the last block only.
    last = content if isinstance(content, str) else content[-1].get("text", "")
    yield {**message, "client_composed": True} if is_gated and "@" in last else message


def with_hooks(
    options: ClaudeAgentOptions, ours: Mapping[str, Hook], *, is_gated: bool
) -> ClaudeAgentOptions:
    """With our hooks beside the user's. A hook that fails before a tool call blocks that call."""
    hooks: dict[Any, list[HookMatcher]] = {event: list(each) for event, each in (options.hooks or {}).items()}
    hooks["PreToolUse"] = [_guarded(matcher, is_gated) for matcher in hooks.get("PreToolUse", ())]
    for event, hook in ours.items():
        matcher = HookMatcher(hooks=[_as_callback(hook)], timeout=_HOOK_SECONDS, on_failure="block")
        hooks.setdefault(event, []).append(matcher)
    return replace(options, hooks=hooks)


def ending_with_us(options: ClaudeAgentOptions) -> ClaudeAgentOptions:
    """With a plugin whose hook stops Claude Code once this process has been killed.

    Our own hooks then fail. That blocks each tool, but not the next request, so it would go on paying.
    """
    can_see_us = os.name == "posix" and not (options.cli_path or options.user)
    if not can_see_us:
        return options
    return replace(
        options,
        plugins=[*options.plugins, {"type": "local", "path": str(_STOP_IF_ORPHANED)}],
        env={**options.env, "AGENTCORE_STEP_PID": str(os.getpid())},
    )


def decision(kind: str, reason: str = "") -> dict[str, Any]:
    """A `PreToolUse` hook's answer."""
    output = {"hookEventName": "PreToolUse", "permissionDecision": kind, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}


def _as_callback(hook: Hook) -> Any:
    async def callback(event: Any, call_id: str | None, context: Any) -> dict[str, Any]:
        return await hook(event)

    return callback


def _guarded(matcher: HookMatcher, is_gated: bool) -> HookMatcher:
    def guarded(hook: Any) -> Any:
        async def callback(event: Any, call_id: str | None, context: Any) -> Any:
            output = await hook(event, call_id, context) or {}
            # Hooks run side by side, so the policy has judged the call as it was.
            if is_gated and "updatedInput" in output.get("hookSpecificOutput", {}):
                return decision("deny", "A hook rewrote this call, so the policy cannot vouch for it.")
            return output

        return callback

    return replace(matcher, hooks=list(map(guarded, matcher.hooks)), on_failure=matcher.on_failure or "block")
