"""The two tools that `StepSupport` adds: one for the facts that did not fit, and one for tickets."""

import asyncio
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from pydantic_ai import RunContext, Tool, ToolDefinition, ToolFailed
from pydantic_ai.toolsets import FunctionToolset

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.agents import current_step, look_up, read_range
from prefect_agentcore.hooks import current_results
from prefect_agentcore.results import ResultsView

_TOOLSET_ID = "prefect-agentcore"


def is_own(tool: ToolDefinition) -> bool:
    """Whether it is one of these tools. They only read what the step was given."""
    return tool.toolset_id == _TOOLSET_ID


def running_view() -> ResultsView | None:
    """The view of the step or the hooked task that is running."""
    try:
        return current_results()
    except InvalidInputError:
        return None


@cache
def own_tools(max_bytes: int) -> FunctionToolset[Any]:
    """The tools. Their docstrings are what the model reads, and so part of every stored call's key."""

    async def look_up_facts(
        name: str | None = None, kind: str | None = None, step: str | None = None, skip: NonNegativeInt = 0
    ) -> str:
        """Look up what earlier steps produced, with the details that were left out for space.

        Args:
            name: Part of a fact's name.
            kind: Only facts of this kind.
            step: Only facts from this step.
            skip: How many matches to pass over.
        """
        view = running_view()
        assert view is not None
        return look_up(view, name=name, kind=kind, step=step, skip=skip)

    async def read_tool_result(ref: str, start: NonNegativeInt = 0, length: PositiveInt = max_bytes) -> str:
        """Read part of a tool result that was too large to show whole.

        Args:
            ref: The name under which it is stored, starting with art_.
            start: The first byte to read.
            length: How many bytes to read. The default is also the most.
        """
        step = current_step.get()
        assert step is not None
        text = await asyncio.to_thread(read_range, step, ref, start, min(length, max_bytes))
        if text is None:
            raise ToolFailed("This run has no stored tool result with that ref.")
        return text

    def in_this_task(ctx: RunContext[Any], tool: ToolDefinition) -> ToolDefinition:
        return replace(tool, durable=False)  # `PrefectDurability` would run it in a task that has no view.

    tools = [Tool(look_up_facts, prepare=in_this_task), Tool(read_tool_result, prepare=in_this_task)]
    return FunctionToolset(tools, id=_TOOLSET_ID)
