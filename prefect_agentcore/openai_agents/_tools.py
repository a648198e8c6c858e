"""The SDK's tool calls and their results, translated for the gate and the call log."""

from __future__ import annotations

import asyncio
import copy
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from agents import (
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    HostedMCPTool,
    ImageGenerationTool,
    ProgrammaticToolCallingTool,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    WebSearchTool,
)
from agents.tool import get_function_tool_origin
from agents.tool_context import ToolContext

from prefect_agentcore._common import InvalidInputError, digest
from prefect_agentcore.agents import (
    MAX_RESULT_BYTES,
    AgentGate,
    DurableValues,
    OwnTool,
    RunningStep,
    Ticketing,
    ToolOutcome,
    ToolSource,
    among_siblings,
    as_json,
    call_tool_once,
    current_step,
    own_tools_for,
    running_a_tool,
    with_tickets,
)
from prefect_agentcore.permissions import ToolCall

RUN_BY_THE_PROVIDER = (
    *(CodeInterpreterTool, FileSearchTool, HostedMCPTool),
    *(ImageGenerationTool, ProgrammaticToolCallingTool, WebSearchTool),
)
_NO_OBJECT = "The arguments must be one JSON object."


def supported_tool(tool: FunctionTool, gate: AgentGate, *, is_final: bool) -> FunctionTool:
    """A copy for one request and its answer."""
    supported = copy.copy(tool)
    supported.on_invoke_tool = Invoker(tool, gate, is_final=is_final)
    return supported


def own_tools(step: RunningStep, others: Sequence[Tool]) -> list[FunctionTool]:
    taken = {tool.name for tool in others}
    return [
        FunctionTool(
            tool.tool_name,
            tool.description,
            tool.parameters(),
            partial(_own_answer, tool, step),
            strict_json_schema=False,
        )
        for tool in own_tools_for(step, has_tools=any(isinstance(tool, FunctionTool) for tool in others))
        if tool.tool_name not in taken
    ]


async def _own_answer(tool: type[OwnTool], step: RunningStep, context: Any, arguments: str) -> str:
    return await asyncio.to_thread(tool.answer, step, arguments)


class Invoker:
    """Takes the place of a tool's `on_invoke_tool`.

    Args:
        is_final: Whether the result may be the agent's output, which no ticket may replace.
    """

    def __init__(self, tool: FunctionTool, gate: AgentGate, *, is_final: bool) -> None:
        self._tool = tool
        self._gate = gate
        self._is_final = is_final
        self._function = getattr(tool, "__wrapped__", None)
        self._answer_id: str | None = None
        self._conversation: list[Any] | None = None

    def note_answer(self, answer_id: str, conversation: list[Any]) -> None:
        """A run that goes on from a stored `RunState` calls its first tools without this."""
        self._answer_id, self._conversation = answer_id, conversation

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        step, name = current_step.get(), self._tool.name
        key = digest(self._answer_id or arguments, context.tool_call_id, name)
        if step is None:
            return await self._denial(context, arguments, key) or await self._run(context, arguments)

        async def run() -> ToolOutcome:
            result = await self._run(context, arguments)
            ticketing = Ticketing(step, name, context.tool_call_id, MAX_RESULT_BYTES)
            return ToolOutcome("returned", await asyncio.to_thread(self._stored, result, ticketing))

        async with among_siblings(step, errors_too=True):
            if denial := await self._denial(context, arguments, key):
                return denial
            source = ToolSource(name, self._function) if self._function else None
            hints = as_json(self._tool.mcp_annotations)
            outcome = await call_tool_once(step, key, run, tool=source, name=name, annotations=hints)
            return self._restored(outcome.value)

    async def _denial(self, context: ToolContext[Any], arguments: str, key: str) -> str | None:
        try:
            call = ToolCall(self._tool.name, json.loads(arguments or "{}"), aliases=self._mcp_names())
        except (ValueError, RecursionError):
            return _NO_OBJECT if self._gate.policy else None
        conversation = self._conversation or context.turn_input
        return await self._gate.denial(call, conversation, key=key, call_id=context.tool_call_id)

    def _mcp_names(self) -> tuple[str, ...]:
        """What settings files call an MCP server's tool."""
        origin = get_function_tool_origin(self._tool)
        server = origin.mcp_server_name if origin else None
        return (f"mcp__{server}__{self._tool.name}",) if server else ()

    async def _run(self, context: ToolContext[Any], arguments: str) -> Any:
        with running_a_tool():
            return await self._tool.on_invoke_tool(context, arguments)

    def _stored(self, result: Any, ticketing: Ticketing) -> dict[str, Any]:
        """`shown` is what the model gets. An object is shown as its text, and kept too if it fits JSON."""
        if self._tool.output_json_schema is not None:
            return {"shown": as_json(result)}
        whole = as_json(result) if _is_content(result) else str(result)
        shown = whole if self._is_final else with_tickets(whole, ticketing)
        if self._function and shown is whole and not isinstance(result, str):
            with suppress(InvalidInputError):
                return {"shown": shown, "object": self._values().to_stored(result)}
        return {"shown": shown}

    def _restored(self, stored: dict[str, Any]) -> Any:
        """The same on the first run and in a replay, so that both lead to the same next request."""
        if self._function and "object" in stored:
            with suppress(InvalidInputError):
                result = self._values().from_stored(stored["object"])
                if str(result) == stored["shown"]:
                    return result
        return as_json(stored["shown"])

    def _values(self) -> DurableValues:
        assert self._function is not None
        return DurableValues(self._function, self._tool.name)


def _is_content(result: Any) -> bool:
    """Whether the SDK gives it to the model as texts, images and files."""
    parts = result if isinstance(result, list | tuple) else [result]
    return bool(parts) and all(map(_is_part, parts))


def _is_part(part: Any) -> bool:
    if isinstance(part, dict):
        fields = {"text", "image_url", "file_id", "file_data", "file_url"}
        return part.get("type") in ("text", "image", "file") and not fields.isdisjoint(part)
    return isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent)
