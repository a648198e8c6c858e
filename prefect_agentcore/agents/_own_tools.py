"""The two tools that an adapter adds to an agent: one for the facts that did not fit, and one for tickets.

They only read what the step was given, so no gate judges them and no call of theirs is stored. A model
reads their descriptions, which are therefore part of every stored call's key.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, Field, ValidationError

from prefect_agentcore.agents._facts import hides_facts, look_up
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.agents._tickets import read_range

MAX_RESULT_BYTES = 32_000
"""A larger tool result becomes a ticket."""


class OwnTool(BaseModel):
    """A subclass is a tool, and an instance is one call of it."""

    tool_name: ClassVar[str]
    description: ClassVar[str]

    @classmethod
    def parameters(cls) -> dict[str, Any]:
        """The JSON schema of its arguments."""
        schema = cls.model_json_schema()
        return {"type": "object", "properties": schema["properties"], "required": schema.get("required", [])}

    @classmethod
    def answer(cls, step: RunningStep, arguments: str | Mapping[str, Any]) -> str:
        """What the model is told, also of a mistake. It may wait for the store."""
        try:
            if isinstance(arguments, str):
                call = cls.model_validate_json(arguments or "{}")
            else:
                call = cls.model_validate(arguments)
        except ValidationError as error:
            faults = [" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()]
            return f"The arguments are wrong: {'; '.join(faults)}."
        return call.run(step)

    def run(self, step: RunningStep) -> str:
        raise NotImplementedError


class _LookUpFacts(OwnTool):
    tool_name = "look_up_facts"
    description = "Look up what earlier steps produced, with the details that were left out for space."

    name: str | None = Field(None, description="Part of a fact's name.")
    kind: str | None = Field(None, description="Only facts of this kind.")
    step: str | None = Field(None, description="Only facts from this step.")
    skip: int = Field(0, ge=0, description="How many matches to pass over.")

    def run(self, step: RunningStep) -> str:
        return look_up(step.view, name=self.name, kind=self.kind, step=self.step, skip=self.skip)


class _ReadToolResult(OwnTool):
    tool_name = "read_tool_result"
    description = "Read part of a tool result that was too large to show whole."

    ref: str = Field(description="The name under which it is stored, starting with art_.")
    start: int = Field(0, ge=0, description="The first byte to read.")
    length: int = Field(MAX_RESULT_BYTES, gt=0, description="How many bytes. The default is also the most.")

    def run(self, step: RunningStep) -> str:
        text = read_range(step, self.ref, self.start, min(self.length, MAX_RESULT_BYTES))
        return text or "This run has no stored tool result with that ref."


OWN_TOOLS: Mapping[str, type[OwnTool]] = {tool.tool_name: tool for tool in (_LookUpFacts, _ReadToolResult)}


def own_tools_for(step: RunningStep, *, has_tools: bool) -> list[type[OwnTool]]:
    """Those that an agent has a use for. That stays the same during a step, so a provider's cache holds."""
    tools: list[type[OwnTool]] = []
    if hides_facts(step.view):
        tools.append(_LookUpFacts)
    if has_tools:
        tools.append(_ReadToolResult)
    return tools
