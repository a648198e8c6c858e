"""Requests and answers of any dialect in pydantic-ai's form, which `told`, `diff` and the UI read."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from prefect_agentcore.runs._dialects._parts import Part, as_list, parts_of, text_of

_INSTRUCTIONS = ("instructions", "system", "systemInstruction", "system_instruction")
_NO_SETTINGS = frozenset({"dialect", "model", "messages", "tools", "previous_response_id", *_INSTRUCTIONS})
_UNNAMED_TOOL = "(unnamed)"

Message = dict[str, Any]


class DialectReader:
    """Translates one step's exchanges, oldest first. Requests share the objects of equal messages."""

    def __init__(self) -> None:
        self._tool_names: dict[str | None, str] = {}
        self._responses: dict[str, list[Any]] = {}
        """For each answer of the Responses API, the conversation that the provider holds under its id."""
        # By the ids of the originals. Each of those is held here, so that no other object takes its id.
        self._parts: dict[int, tuple[Any, bool, list[Part]]] = {}
        self._turns: dict[tuple[int, ...], Message] = {}

    def exchange(self, request: dict[str, Any], answer: Any) -> tuple[dict[str, Any], Any]:
        dialect = request.get("dialect")
        if dialect is None:
            return request, answer
        messages = [*self._responses.get(str(request.get("previous_response_id")), ()), *request["messages"]]
        if dialect == "openai-responses" and isinstance(answer, dict) and answer.get("id"):
            self._responses[str(answer["id"])] = [*messages, *_messages_in(dialect, answer)]
        instructions = (text_of(request.get(name)) for name in _INSTRUCTIONS)
        translated = {
            "model": request["model"],
            "settings": {name: value for name, value in request.items() if name not in _NO_SETTINGS},
            "parameters": {
                "function_tools": list(_tools(request.get("tools"))),
                "instruction_parts": [{"content": str(text)} for text in instructions if text],
            },
            "messages": self._as_turns(messages),
        }
        return translated, self.answer(dialect, answer)

    def answer(self, dialect: str | None, answer: Any) -> Any:
        if dialect is None or answer is None:
            return answer
        parts = [part for message in _messages_in(dialect, answer) for part in self._read(message)[1]]
        return {"kind": "response", "parts": parts}

    def _as_turns(self, messages: list[Any]) -> list[Message]:
        """One side's messages in a row are one turn, as an answer's items or its tools' results are."""
        turns = []
        for is_the_models, group in groupby(messages, key=lambda message: self._read(message)[0]):
            members = list(group)
            key = tuple(map(id, members))
            if key not in self._turns:
                parts = [part for message in members for part in self._read(message)[1]]
                self._turns[key] = {"kind": "response" if is_the_models else "request", "parts": parts}
            turns.append(self._turns[key])
        return turns

    def _read(self, message: Any) -> tuple[bool, list[Part]]:
        if id(message) not in self._parts:
            is_the_models, parts = parts_of(message)
            for part in parts:
                if part["part_kind"] == "tool-call" and part["tool_call_id"]:
                    self._tool_names[part["tool_call_id"]] = part["tool_name"]
                elif part["part_kind"] == "tool-return" and not part["tool_name"]:
                    part["tool_name"] = self._tool_names.get(part["tool_call_id"], _UNNAMED_TOOL)
            self._parts[id(message)] = message, is_the_models, parts
        return self._parts[id(message)][1:]


def _messages_in(dialect: str, answer: Any) -> list[Any]:
    if not isinstance(answer, dict):
        return as_list(answer)
    match dialect:
        case "openai-chat":
            return [choice.get("message") for choice in _dicts(answer.get("choices"))]
        case "openai-responses":
            return as_list(answer.get("output"))
        case "openai-embeddings":
            return [{"role": "assistant", "content": f"({len(as_list(answer.get('data')))} embedding(s))"}]
        case "gemini":
            contents = _dicts([each.get("content") for each in _dicts(answer.get("candidates"))])
            return [{"role": "model", **content} for content in contents]
    return [answer]


def _tools(tools: Any) -> Iterator[dict[str, Any]]:
    for tool in _dicts(tools):
        for declared in _dicts(tool.get("functionDeclarations") or tool.get("function") or tool):
            # A tool of the provider's own has only a type, or in Gemini only a key.
            name = declared.get("name") or declared.get("type") or ", ".join(declared)
            yield {**declared, "name": str(name), "description": str(declared.get("description") or "")}


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]
