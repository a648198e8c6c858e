"""Tool calls that go through a step's call log, so that a finished one never runs again."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from pydantic import TypeAdapter

from prefect_agentcore._common import digest, encode, settled
from prefect_agentcore.agents._interruptions import Interruption
from prefect_agentcore.agents._outer_calls import outer_call
from prefect_agentcore.agents._running_step import Effects, RunningStep, ToolSource
from prefect_agentcore.agents._tool_files import ToolEdit, TrackedFolder, in_sync_turn, in_turn, only_reads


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
    name: str = "",
    annotations: Mapping[str, Any] | None = None,
    keeps_errors: bool = False,
) -> ToolOutcome:
    """The outcome of the tool call named `key`: an earlier attempt's, or else what `run` gives.

    Args:
        tool: None if another process runs it.
        durable: False for a tool that runs in every attempt. One that a person approved is stored anyway.
        name: The tool's, as the model knows it.
        annotations: MCP's hints on what the tool does.
        keeps_errors: Whether what it raises goes on record, for a test's replay.
    """
    name, folder = _name_and_folder(step, tool, name, annotations)
    async with in_turn(folder):
        if step.calls.find(key) and (earlier := await asyncio.to_thread(_replayed, step, key, tool, folder)):
            return earlier
        _refuse_in_a_replay(step, name, durable=durable)
        await step.calls.before_call()
        if folder:
            await asyncio.to_thread(_before_call, step, folder, name)
        with _running(step, key, tool, keeps_errors=keeps_errors) as (inner, effects):
            outcome = await run()
        if folder:
            effects.edit = await asyncio.to_thread(_after_call, step, folder, key)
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
    name: str = "",
    annotations: Mapping[str, Any] | None = None,
    keeps_errors: bool = False,
) -> ToolOutcome:
    """As `call_tool_once`. `run` is called on this thread, with no event loop of ours around it."""
    name, folder = _name_and_folder(step, tool, name, annotations)
    with in_sync_turn(folder):
        if earlier := _replayed(step, key, tool, folder):
            return earlier
        _refuse_in_a_replay(step, name, durable=durable)
        step.calls.before_sync_call()
        if folder:
            _before_call(step, folder, name)
        with _running(step, key, tool, keeps_errors=keeps_errors) as (inner, effects):
            outcome = run()
        if folder:
            effects.edit = _after_call(step, folder, key)
        settled(step.sources.store_edits())
        if durable or _is_approved(step, key):
            _store(step, key, tool, replace(outcome, effects=effects), inner)
        return outcome


def start_key_of(key: str) -> str:
    """Names the note that a call which is not idempotent has begun."""
    return digest("started", key)


@contextmanager
def _running(
    step: RunningStep, key: str, tool: ToolSource | None, *, keeps_errors: bool
) -> Iterator[tuple[list[str], Effects]]:
    """Around the tool itself. Gives the keys of the calls that it makes, and its effects."""
    is_outermost = outer_call.get() is None  # A replay of an outer call skips this one.
    with step.calls.enclosing(key) as inner, step.collecting_effects(key, tool) as effects:
        try:
            yield inner, effects
        except Interruption:
            raise
        except BaseException as error:  # Also a cancellation, which the step may see as a time-out.
            if tool and keeps_errors and is_outermost:
                made_calls = any(other != start_key_of(key) for other in inner)
                did_more = bool(made_calls or effects.writes or effects.asked)
                step.calls.raised.note(key, tool.function, error, did_more=did_more)
            raise


def _name_and_folder(
    step: RunningStep, tool: ToolSource | None, name: str, annotations: Mapping[str, Any] | None
) -> tuple[str, TrackedFolder | None]:
    """The tracked folder is given only if the tool may edit it."""
    name = name or (tool.name if tool else "")
    return name, None if only_reads(name, annotations) else step.folder


def _refuse_in_a_replay(step: RunningStep, name: str, *, durable: bool) -> None:
    """A tool that runs in every attempt is in no record, so it runs there too."""
    if durable:
        step.calls.refuse_in_a_replay(
            f"calls {name}(), and the recorded run has no result for those arguments. "
            "A tool that raised has none, and arguments that hold a secret must be the recorded ones. "
            "An artifact's ref is new in each run, so pass its data"
        )


def _before_call(step: RunningStep, folder: TrackedFolder, name: str) -> None:
    with step.calls.halting_on_faults():
        folder.before_call(name)


def _after_call(step: RunningStep, folder: TrackedFolder, key: str) -> ToolEdit | None:
    with step.calls.halting_on_faults():
        return folder.after_call(key)


def _bring_edit_back(
    step: RunningStep, folder: TrackedFolder, key: str, effects: Effects, is_outdated: Callable[..., bool]
) -> bool:
    """False if the call must be made anew instead."""
    assert effects.edit is not None
    if folder.holds(key):
        return True
    # Calls that were made at once may be replayed in another order. What this one read comes first.
    pending = [other for other in effects.edit.builds_on if not folder.holds(other)]
    if pending and is_outdated(replace(effects, opened={})):
        return False
    for other in pending:
        _bring_files_back(step, folder, other)
    if is_outdated(effects, misfits=folder.misfits(effects.edit)):
        return False
    folder.repeat(key, effects.edit)
    return True


def _bring_files_back(step: RunningStep, folder: TrackedFolder, key: str) -> None:
    """Those of a stored call, after those of the calls that it builds on."""
    call = step.calls.find(key)
    edit = call and _OUTCOME.validate_python(call.answer).effects.edit
    if edit and not folder.holds(key):
        for earlier in edit.builds_on:
            _bring_files_back(step, folder, earlier)
        folder.repeat(key, edit)


def _is_approved(step: RunningStep, key: str) -> bool:
    return key in step.activity.asked.values()


def _replayed(
    step: RunningStep, key: str, tool: ToolSource | None, folder: TrackedFolder | None
) -> ToolOutcome | None:
    """An earlier attempt's outcome, with its effects repeated. None if the call must be made."""
    earlier = step.calls.find(key)
    if earlier is None:
        return None
    outcome = _OUTCOME.validate_python(earlier.answer)
    effects = outcome.effects
    is_outdated = partial(step.sources.must_call_again, tool=tool, approved=_is_approved(step, key))
    if playback := step.calls.playback:
        playback.repeat_edit(key, step.workdir)
    elif folder and effects.edit:
        with step.calls.halting_on_faults():
            if not _bring_edit_back(step, folder, key, effects, is_outdated):
                return None
    elif is_outdated(effects):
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
