"""One process of Claude Code, and the hooks through which a step governs it."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any, cast

import claude_agent_sdk
from claude_agent_sdk import (
    AssistantMessage,
    ClaudeAgentOptions,
    Message,
    ResultMessage,
    SessionKey,
    SessionStore,
    SystemMessage,
    ToolResultBlock,
    UserMessage,
)

from prefect_agentcore.agents import AgentGate, Interruption, RunningStep, ToolOutcome, raise_if_stopped
from prefect_agentcore.claude._entries import MADE_UP_MODEL, Block, as_api_messages, for_resuming, result_ids
from prefect_agentcore.claude._options import UNGATED_TOOLS, decision, prompt_stream, with_hooks
from prefect_agentcore.claude._servers import OWN_TOOL_NAMES, servers_for
from prefect_agentcore.claude._session import Session, StartedCall
from prefect_agentcore.claude._tool_calls import RunningCall
from prefect_agentcore.permissions import ToolCall

_ENVIRONMENT = {
    # What runs in the background could be neither recorded nor stopped.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # A large result must reach our hook whole, to become a ticket.
    "MAX_MCP_OUTPUT_TOKENS": "100000000",
}
_MAX_LINE_BYTES = 2**28
_HELD = "The run has stopped here. It will go on later."


class Process:
    """Takes a session on from where it is. To the SDK it is the session's store.

    Args:
        open_calls: Calls that have no result. It makes the first. If there are others, it then ends, since a
            resumed session makes only one.
        stop: What has already stopped the query, and so keeps this process from any request.
    """

    def __init__(
        self,
        step: RunningStep,
        session: Session,
        gate: AgentGate,
        open_calls: Sequence[Block] = (),
        stop: BaseException | None = None,
    ) -> None:
        self.stop = stop
        """An `Interruption`, or an error in a hook. The SDK would swallow either, so the query raises it."""
        self._step = step
        self._session = session
        self._gate = gate
        self._first_call = open_calls[0] if open_calls else None
        self._is_last = len(open_calls) <= 1
        self._has_halted = False
        self._held: set[str] = {call["id"] for call in open_calls[1:]}
        """The calls that a later process will make. What Claude Code says of them is dropped."""
        self._running: dict[str, RunningCall] = {}
        self._in_order: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        """With tracked files calls take turns, and a call's end may be told only after the one before it."""

    async def messages(self, prompt: Any, options: ClaudeAgentOptions) -> AsyncGenerator[Message]:
        """Run it. `prompt` is None if the session holds it already."""
        stream = prompt_stream(prompt, is_gated=self._gate.policy is not None, id=self._session.prompt_id)
        messages: Any = claude_agent_sdk.query(prompt=stream, options=self._options(options, prompt is None))
        try:
            async for message in messages:
                if isinstance(message, ResultMessage):
                    await asyncio.to_thread(self._conclude, message)
                if self._is_for_the_caller(message):
                    yield message
        except Exception:
            if self.stop is None:
                raise
        finally:
            await messages.aclose()
            await self._abandon(list(self._running))

    def _options(self, options: ClaudeAgentOptions, goes_on: bool) -> ClaudeAgentOptions:
        hooks = {
            "UserPromptSubmit": self._before_prompt,
            "PreToolUse": self._before_tool,
            "PostToolUse": self._after_tool,
            "PostToolUseFailure": self._after_tool,
            "PostToolBatch": self._after_tools,
        }
        resuming = {"CLAUDE_CODE_RESUME_INTERRUPTED_TURN": "1"} if goes_on else {}
        return replace(
            with_hooks(options, hooks, is_gated=self._gate.policy is not None),
            env={**_ENVIRONMENT, **options.env, **resuming},
            mcp_servers=servers_for(self._step, options, self._around_tool),
            max_buffer_size=options.max_buffer_size or _MAX_LINE_BYTES,
            resume=self._session.id,
            session_id=None if self._session.id else options.session_id,
            session_store=cast(SessionStore, self),  # Its other methods are optional.
            session_store_flush="eager",
        )

    def _conclude(self, result: ResultMessage) -> None:
        self._session.bill.process_ended(result.model_usage or {})
        if not (self._has_halted or self.stop or result.is_error or result.deferred_tool_use):
            self._session.finish(asdict(result))

    def _is_for_the_caller(self, message: Message) -> bool:
        if isinstance(message, SystemMessage) and message.subtype == "init":
            is_first, self._session.init = self._session.init is None, message.data
            return is_first
        if isinstance(message, UserMessage) and isinstance(message.content, list):
            results = [block for block in message.content if isinstance(block, ToolResultBlock)]
            return not any(result.tool_use_id in self._held for result in results)
        if isinstance(message, AssistantMessage):
            return message.model != MADE_UP_MODEL or message.error is not None
        return not (self._has_halted or self.stop)

    # The session's store.

    async def load(self, key: SessionKey) -> Any:
        return for_resuming(self._session.conversation(None), self._first_call)

    async def append(self, key: SessionKey, entries: Any) -> None:
        agent = key["subpath"].rpartition("/agent-")[2] if "subpath" in key else None
        kept = [entry for entry in entries if self._held.isdisjoint(result_ids([entry]))]
        with self._noting_stop():
            await asyncio.to_thread(self._session.take, agent, kept)
        # No hook tells of a call that Claude Code itself has refused after we had let it through.
        await self._abandon(list(result_ids(entries)))

    # The hooks.

    async def _before_prompt(self, event: Any) -> dict[str, Any]:
        if self._is_last and await self._may_pay():
            return {}
        self._has_halted = True
        return {"decision": "block", "reason": _HELD}

    async def _before_tool(self, event: Any) -> dict[str, Any]:
        if event["tool_name"] in OWN_TOOL_NAMES:
            return decision("allow")
        if event["tool_name"] in UNGATED_TOOLS:
            return {}
        with self._noting_stop():
            async with self._in_order[event.get("agent_id")] if self._step.folder else nullcontext():
                return await self._gate_and_begin(event)
        self._hold(event)
        return decision("deny", _HELD)

    async def _gate_and_begin(self, event: Any) -> dict[str, Any]:
        session, agent, call_id = self._session, event.get("agent_id"), event["tool_use_id"]
        key = await session.call_key(agent, call_id)
        gate = replace(self._gate, delegated=True) if agent else self._gate
        call = ToolCall(event["tool_name"], event["tool_input"])
        messages = as_api_messages(session.conversation(agent))
        if denial := await gate.denial(call, messages, key=key, call_id=call_id):
            return decision("deny", denial)

        parent = session.parent_calls.get(agent)
        started = StartedCall(
            key=key, id=call_id, tool=call.tool, arguments=event["tool_input"], parent=parent
        )
        await asyncio.to_thread(session.note_start, started)
        self._running[call_id] = RunningCall(self._step, started, self._running.get(parent or ""))
        await self._running[call_id].begin()
        # Without a policy, Claude Code's own permissions decide.
        return decision("allow") if gate.policy else {}

    async def _around_tool(self, call_id: str, start: Callable[[], Any]) -> Any:
        running = self._running.get(call_id)
        try:
            return await asyncio.create_task(start(), context=running.context() if running else None)
        except Interruption as interruption:
            self.stop = self.stop or interruption
            self._held.add(call_id)
            raise RuntimeError(_HELD) from None

    async def _after_tool(self, event: Any) -> dict[str, Any]:
        call_id = event["tool_use_id"]
        if call_id in self._held or call_id not in self._running:
            await self._abandon([call_id])
            return {}
        with self._noting_stop():
            if "error" in event:
                await self._running[call_id].end(ToolOutcome("failed", event["error"]))
                return {}
            result = await self._running[call_id].end(ToolOutcome("returned", event["tool_response"]))
            if result == event["tool_response"]:
                return {}
            return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": result}}
        self._hold(event)
        return {}

    async def _after_tools(self, event: Any) -> dict[str, Any]:
        """Claude Code calls it between an answer's last tool and the next request."""
        call_ids = [call["tool_use_id"] for call in event["tool_calls"]]
        await self._abandon(call_ids)
        if "agent_id" not in event:
            await self._session.await_results(set(call_ids) - self._held)
        if await self._may_pay():
            return {}
        self._has_halted = True
        self._hold(event)
        return {"continue_": False, "stopReason": _HELD}

    async def _may_pay(self) -> bool:
        if self.stop is None:
            with self._noting_stop():
                await self._step.calls.before_model_call()
                raise_if_stopped(self._step)
                self._step.calls.check_budget()
        return self.stop is None

    def _hold(self, event: Any) -> None:
        """Leave the event's call to a later process. If it is a sub-agent's, that has not finished either."""
        parent = self._session.parent_calls.get(event.get("agent_id", ""))
        self._held.update(filter(None, (event.get("tool_use_id"), parent)))

    async def _abandon(self, call_ids: Sequence[str]) -> None:
        for call_id in call_ids:
            if running := self._running.pop(call_id, None):
                await running.abandon()

    @contextmanager
    def _noting_stop(self) -> Iterator[None]:
        try:
            yield
        except (Exception, Interruption) as stop:
            self.stop = self.stop or stop
