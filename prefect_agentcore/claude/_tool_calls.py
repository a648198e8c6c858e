"""A tool call that Claude Code makes between two of our hooks, as one call in the step's call log."""

from __future__ import annotations

import asyncio
import contextvars
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect_agentcore._common import MASK, first_chars
from prefect_agentcore.agents import (
    MAX_RESULT_BYTES,
    RunningStep,
    Ticketing,
    ToolOutcome,
    call_tool_once,
    running_a_tool,
    with_tickets,
)
from prefect_agentcore.claude._entries import Block, open_calls, result_entry
from prefect_agentcore.claude._session import Session, StartedCall

_MAX_LISTED_CHARS = 300
_MAX_BASH_BYTES = 30_000
"""Claude Code cuts a longer output."""


class RunningCall:
    """From the hook before the call to the hook after it."""

    def __init__(self, step: RunningStep, call: StartedCall, parent: RunningCall | None) -> None:
        self._context = contextvars.Context()
        self._ticketing = Ticketing(step, call.tool, call.id, MAX_RESULT_BYTES)
        self._has_begun = asyncio.Event()
        self._ending: asyncio.Future[ToolOutcome] = asyncio.get_running_loop().create_future()
        once = call_tool_once(step, call.key, self._run, tool=None, name=call.tool)
        self._task = asyncio.create_task(once, context=parent.context() if parent else None)
        self._task.add_done_callback(lambda _: self._has_begun.set())

    def context(self) -> contextvars.Context:
        """What runs in it counts as part of this call: a tool in this process, or a sub-agent's call."""
        return self._context.copy()

    async def begin(self) -> None:
        """Wait until its result could be recorded. Raises an `Interruption` if it could not."""
        await self._has_begun.wait()
        if self._task.done():
            self._task.result()

    async def end(self, outcome: ToolOutcome) -> Any:
        """Store it. Gives the result, in which large texts have become tickets."""
        self._ending.set_result(outcome)
        return (await self._task).value

    async def abandon(self) -> None:
        """It never ran, or was cut off."""
        if not self._ending.done():
            self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _run(self) -> ToolOutcome:
        with running_a_tool():
            self._context = contextvars.copy_context()
        self._has_begun.set()
        outcome = await self._ending
        if outcome.kind == "failed":
            return outcome
        return ToolOutcome("returned", await asyncio.to_thread(_shrunk, outcome.value, self._ticketing))


async def replay_finished_calls(step: RunningStep, session: Session) -> None:
    """Repeat the effects that they had on the step, and give a result to each that must not run again."""

    async def must_not_run() -> ToolOutcome:
        raise AssertionError("A call that another process made is always replayed.")

    finished = {call.id: call for call in session.started.values() if step.calls.find(call.key)}
    outcomes = {}
    for call in finished.values():
        if call.parent not in finished:  # A parent's effects include its sub-agent's.
            outcomes[call.id] = await call_tool_once(step, call.key, must_not_run, tool=None, name=call.tool)
    for open_call in open_calls(session.entries):
        outcome = outcomes.get(open_call["id"]) or _in_place_of(open_call, step, session)
        if outcome:
            await asyncio.to_thread(_add_result, step, session, open_call, outcome)


def _in_place_of(call: Block, step: RunningStep, session: Session) -> ToolOutcome | None:
    """What the model is told of a call that did not finish, if it cannot simply be made again."""
    done = [
        f"- {each.tool} {first_chars(json.dumps(each.arguments), _MAX_LISTED_CHARS)}"
        for each in session.calls_under(call["id"])
        if step.calls.find(each.key)
    ]
    if done:
        opening = (
            "The sub-agent was interrupted. Start it again for what is left. It had finished these calls:"
        )
        return ToolOutcome("failed", "\n".join([opening, *done]))
    if step.calls.secrets.values and MASK in json.dumps(call["input"]):
        return ToolOutcome("failed", "This call was interrupted, and held a secret that was not kept.")
    return None


def _add_result(step: RunningStep, session: Session, call: Block, outcome: ToolOutcome) -> None:
    """The model gets the tool's own data, since only Claude Code knows how it would have put it."""
    text = outcome.value if isinstance(outcome.value, str) else json.dumps(outcome.value, ensure_ascii=False)
    text = Ticketing(step, call["name"], call["id"], MAX_RESULT_BYTES).text(text)
    session.take(
        None, [result_entry(session.entries[-1], call["id"], text, is_error=outcome.kind == "failed")]
    )


def _shrunk(result: Any, ticketing: Ticketing) -> Any:
    """Claude Code's other tools keep their results small by themselves."""
    if ticketing.tool.startswith("mcp__"):
        return with_tickets(result, ticketing)
    if ticketing.tool == "Bash" and (path := result.get("persistedOutputPath")):
        # Claude Code has put the whole output in a file, which a later attempt would not find.
        whole = Path(path).read_text(errors="replace")
        rest = {name: value for name, value in result.items() if not name.startswith("persistedOutput")}
        return {**rest, "stdout": replace(ticketing, max_bytes=_MAX_BASH_BYTES).text(whole)}
    return result
