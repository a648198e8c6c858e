"""Tool calls that go through a step's call log, so that a finished one never runs again."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from prefect_agentcore._common import encode, settled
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
    if step.calls.find(key) and (earlier := await asyncio.to_thread(_replayed, step, key, tool)):
        return earlier
    await step.calls.before_call()
    with step.calls.enclosing(key) as inner, step.collecting_effects(key, tool) as effects:
        outcome = await run()
    await step.sources.store_edits()
    if durable or _is_approved(step, key):
        await asyncio.to_thread(_store, step, key, tool, replace(outcome, effects=effects), inner)
    return outcome


def call_sync_tool_once(
    step: RunningStep,
    key: str,
    run: Callable[[], ToolOutcome],
    *,
    tool: ToolSource | None,
    durable: bool = True,
) -> ToolOutcome:
    """As `call_tool_once`. `run` is called on this thread, with no event loop of ours around it."""
    if earlier := _replayed(step, key, tool):
        return earlier
    step.calls.before_sync_call()
    with step.calls.enclosing(key) as inner, step.collecting_effects(key, tool) as effects:
        outcome = run()
    settled(step.sources.store_edits())
    if durable or _is_approved(step, key):
        _store(step, key, tool, replace(outcome, effects=effects), inner)
    return outcome


def _is_approved(step: RunningStep, key: str) -> bool:
    return key in step.activity.asked.values()


def _replayed(step: RunningStep, key: str, tool: ToolSource | None) -> ToolOutcome | None:
    """An earlier attempt's outcome, with its effects repeated. None if the call must be made."""
    earlier = step.calls.find(key)
    if earlier is None:
        return None
    outcome = _OUTCOME.validate_python(earlier.answer)
    effects = outcome.effects
    if step.sources.must_call_again(effects, tool, approved=_is_approved(step, key)):
        return None
    step.calls.replay(key)
    if effects != Effects(code=effects.code, acted=effects.acted):
        step.repeat_effects(key, effects)
    return outcome


def _store(
    step: RunningStep, key: str, tool: ToolSource | None, outcome: ToolOutcome, inner: list[str]
) -> None:
    # What must not happen twice is replayed even if the step's inputs have changed.
    must_not_repeat = tool is not None and tool.idempotent is False
    step.calls.record(key, json.loads(encode(outcome)), volatile=not must_not_repeat, inner=inner)
