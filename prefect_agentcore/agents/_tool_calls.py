"""Tool calls that go through a step's call log, so that a finished one never runs again."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from prefect_agentcore._common import encode
from prefect_agentcore.agents._running_step import Effects, RunningStep, ToolSource


@dataclass(frozen=True)
class ToolOutcome:
    """How a tool call ended, as it is stored."""

    kind: Literal["returned", "retry", "failed"]
    value: Any
    """The result, in the SDK's own JSON, or the text of the error."""
    reveals: list[str] | None = None
    """The tools that the result makes available."""
    not_files: list[list[str | int]] = field(default_factory=list)
    """The paths of the dicts in the result that only look like files."""
    effects: Effects = field(default_factory=Effects)


_OUTCOME = TypeAdapter(ToolOutcome)


async def call_tool_once(
    step: RunningStep,
    key: str,
    run: Callable[[], Awaitable[ToolOutcome]],
    *,
    tool: ToolSource | None,
    durable: bool = True,
) -> ToolOutcome:
    """The outcome of the tool call named `key`: an earlier attempt's, or else what `run` gives.

    Args:
        tool: None if another process runs it.
        durable: False for a tool that runs in every attempt. One that a person approved is stored anyway.
    """
    was_approved = key in step.activity.asked.values()
    if earlier := step.calls.find(key):
        outcome = _OUTCOME.validate_python(earlier.answer)
        effects = outcome.effects
        if not await asyncio.to_thread(step.sources.must_call_again, effects, tool, approved=was_approved):
            step.calls.replay(key)
            if effects != Effects(code=effects.code, acted=effects.acted):
                await asyncio.to_thread(step.repeat_effects, key, effects)
            return outcome

    await step.calls.before_call()
    with step.calls.enclosing(key) as inner, step.collecting_effects(key, tool) as effects:
        outcome = await run()
    await step.sources.store_edits()
    if durable or key in step.activity.asked.values():
        answer = json.loads(encode(replace(outcome, effects=effects)))
        await asyncio.to_thread(step.calls.record, key, answer, volatile=True, inner=inner)
    return outcome
