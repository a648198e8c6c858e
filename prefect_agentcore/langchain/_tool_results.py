"""A tool's result, to the form that is stored and back. It is a message, or commands that may hold some.

The agent is given the stored form also on the first run, so that a replay leads to the same next request.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, messages_from_dict
from langgraph.types import Command, Overwrite, Send
from pydantic import PydanticUserError, TypeAdapter

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.agents import Ticketing, as_json, with_tickets


@dataclass(frozen=True)
class ToolResults:
    """Converts the results of one tool. Each value is stored as a pair of its kind and its JSON.

    Attributes:
        ticketing: None if large texts must stay whole.
        home: The globals of the tool's module. A script has another name when a resume loads it.
    """

    tool: str
    ticketing: Ticketing | None
    home: Mapping[str, Any]

    def stored(self, value: Any) -> list[Any]:
        if value is None or type(value) in (str, int, float, bool):
            return ["json", value]
        if isinstance(value, BaseMessage):
            return ["message", self._stored_message(value)]
        if isinstance(value, Command):
            parts = {"graph": value.graph, "update": value.update, "resume": value.resume, "goto": value.goto}
            return ["command", self.stored(parts)]
        if isinstance(value, Send):
            return ["send", self.stored([value.node, value.arg])]
        if isinstance(value, Overwrite):
            return ["overwrite", self.stored(value.value)]
        if isinstance(value, dict):
            return ["dict", [[self.stored(name), self.stored(item)] for name, item in value.items()]]
        if type(value) in (list, tuple):
            return [type(value).__name__, [self.stored(item) for item in value]]
        return ["object", self._stored_object(value)]

    def restored(self, stored: list[Any]) -> Any:
        kind, value = stored
        match kind:
            case "message":
                return self._restored_message(value)
            case "command":
                return Command(**self.restored(value))
            case "send":
                return Send(*self.restored(value))
            case "overwrite":
                return Overwrite(self.restored(value))
            case "dict":
                return {self.restored(name): self.restored(item) for name, item in value}
            case "list":
                return [self.restored(item) for item in value]
            case "tuple":
                return tuple(self.restored(item) for item in value)
            case "object":
                return self._restored_object(*value)
        return value

    def _stored_message(self, message: BaseMessage) -> dict[str, Any]:
        fields: dict[str, Any] = as_json(message.model_dump(exclude={"artifact"}))
        if isinstance(message, ToolMessage):
            fields["artifact"] = self.stored(message.artifact)
            if self.ticketing:
                fields["content"] = with_tickets(fields["content"], self.ticketing)
        return fields

    def _restored_message(self, stored: dict[str, Any]) -> BaseMessage:
        fields = as_json(stored)
        if "artifact" in fields:
            fields["artifact"] = self.restored(fields["artifact"])
        return messages_from_dict([{"type": fields["type"], "data": fields}])[0]

    def _stored_object(self, value: object) -> list[str]:
        """Its class by name, and its JSON. A replay must not put something else into the agent's state."""
        kind = type(value)
        with suppress(PydanticUserError, ValueError):
            body = TypeAdapter(kind).dump_json(value, by_alias=True, round_trip=True).decode()
            if self._restored_object(kind.__module__, kind.__name__, body) == value:
                return [kind.__module__, kind.__name__, body]
        raise InvalidInputError(
            f"The tool {self.tool!r} has run, but the {kind.__name__} in its artifact or its command cannot "
            "be stored. Use JSON, or a dataclass or a pydantic model that is defined at the top of a module."
        )

    def _restored_object(self, module: str, name: str, body: str) -> Any:
        """It looks only in modules that are loaded, so a record never causes an import."""
        kind = getattr(sys.modules.get(module), name, None) or self.home.get(name)
        if not isinstance(kind, type):
            raise InvalidInputError(
                f"The stored result of {self.tool!r} holds a {name}, which {module} does not define now. "
                "Define it there again, or rerun the step to make the call anew."
            )
        return TypeAdapter(kind).validate_json(body)
