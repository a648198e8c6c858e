"""LangChain's tool calls and their results, translated for the gate and the call log."""

from __future__ import annotations

import inspect
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from prefect_agentcore._common import digest
from prefect_agentcore.agents import (
    MAX_RESULT_BYTES,
    OWN_TOOLS,
    AgentGate,
    RunningStep,
    Ticketing,
    ToolOutcome,
    ToolSource,
)
from prefect_agentcore.langchain._messages import ANSWER_ID
from prefect_agentcore.langchain._tool_results import ToolResults
from prefect_agentcore.permissions import ToolCall

ToolResult = ToolMessage | Command[Any]


class PendingCall:
    """A tool call that is about to run."""

    def __init__(self, request: ToolCallRequest) -> None:
        self._tool = request.tool
        self._name = request.tool_call["name"]
        self._id = request.tool_call["id"] or ""
        self._arguments = request.tool_call["args"]
        self._messages = _up_to_the_call(request.state["messages"], self._id)
        answer = self._messages[-1] if self._messages else AIMessage("")
        self.key = digest(answer.response_metadata.get(ANSWER_ID, answer.id), self._id, self._name)
        self.is_for_our_tool = self._tool is None and self._name in OWN_TOOLS
        self.annotations = self._tool.metadata if self._tool else None
        """A tool of an MCP server has the server's hints there."""

    def own_answer(self, step: RunningStep) -> ToolMessage:
        text = OWN_TOOLS[self._name].answer(step, self._arguments)
        return ToolMessage(text, tool_call_id=self._id, name=self._name)

    async def denial(self, gate: AgentGate) -> ToolMessage | None:
        if self._tool is None:  # Nothing will run, and the agent tells the model which tools there are.
            return None
        call = ToolCall(self._name, self._arguments)
        text = await gate.denial(call, self._messages, key=self.key, call_id=self._id)
        if text is None:
            return None
        return ToolMessage(text, tool_call_id=self._id, name=self._name, status="error")

    def source(self) -> ToolSource | None:
        """The Python function behind the tool."""
        functions = (getattr(self._tool, name, None) for name in ("func", "coroutine", "_run"))
        function = next(filter(None, functions), None)
        return ToolSource(self._name, function) if function else None

    def outcome_of(self, step: RunningStep, result: Any) -> ToolOutcome:
        """What is stored of the result. Large texts become tickets, so this may wait for the store."""
        return ToolOutcome("returned", self._results(step).stored(result))

    def delivered(self, step: RunningStep, outcome: ToolOutcome) -> ToolResult:
        result: ToolResult = self._results(step).restored(outcome.value)
        return result

    def _results(self, step: RunningStep) -> ToolResults:
        ticketing: Ticketing | None = Ticketing(step, self._name, self._id, MAX_RESULT_BYTES)
        if self._tool and self._tool.return_direct:  # It goes to the caller, and not to the model.
            ticketing = None
        source = self.source()
        home = getattr(inspect.unwrap(source.function), "__globals__", {}) if source else {}
        return ToolResults(self._name, ticketing, home)


def _up_to_the_call(messages: list[BaseMessage], call_id: str) -> list[BaseMessage]:
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls):
            return messages[: index + 1]
    return messages
