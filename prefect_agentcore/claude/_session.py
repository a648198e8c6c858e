"""One query's session, kept in the step's call log so that a later attempt resumes it."""

from __future__ import annotations

import asyncio
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import InvalidInputError, digest
from prefect_agentcore.agents import RunningStep
from prefect_agentcore.claude._bill import SessionBill
from prefect_agentcore.claude._entries import (
    IS_PROMPT,
    Entry,
    answers_in,
    as_api_messages,
    belongs_to_conversation,
    blocks_of,
    request_of,
    result_ids,
    whole_answer,
)

_POLL_SECONDS = 0.01
_RESULT_SECONDS = 2
_SILENCE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class StartedCall:
    """A tool call that was let through. It has finished if an outcome is stored under its key."""

    key: str
    id: str
    tool: str
    arguments: dict[str, Any]
    parent: str | None
    """For a sub-agent's call, the id of the call that started the sub-agent."""


class Session:
    """The transcript and the tool calls of one query.

    It is stored as a chain of pieces. Each piece's key follows from the one before, so a piece of an
    abandoned line is never read. A sub-agent's transcript is billed, but not kept.

    Args:
        key: Names the query in every attempt.
        head: What `told` shows beside the messages.
    """

    def __init__(self, step: RunningStep, key: str, head: dict[str, Any]) -> None:
        self.earlier: list[Entry] = []
        """The entries of the queries that this one continues."""
        self.entries: list[Entry] = []
        self.started: dict[str, StartedCall] = {}
        self.init: dict[str, Any] | None = None
        self.result: dict[str, Any] | None = None
        self.prompt_id = str(uuid.uuid4())
        self.bill = SessionBill(step, head)
        self.parent_calls: dict[str, str] = {}
        """For each sub-agent, the id of the call that started it."""
        self.has_heard = False
        """Whether Claude Code has mirrored anything."""
        self._calls = step.calls
        self._key = self._next_key = key
        self._delegated: dict[str, list[Entry]] = {}
        self._unstored: list[Entry] = []
        self._lock = threading.RLock()

    @property
    def id(self) -> str | None:
        """None until there is something to resume."""
        entries = self.entries or self.earlier
        return entries[-1]["sessionId"] if entries else None

    def restore(self) -> None:
        """Read what earlier attempts stored, and bill their answers as reused."""
        for key, piece in self._pieces(self._key):
            self._calls.replay(key)
            self._next_key = digest(key, piece["link"])
            self.earlier += piece.get("earlier", ())
            self.entries += piece.get("entries", ())
            self.init = piece.get("init", self.init)
            self.result = piece.get("result", self.result)
            if "started" in piece:
                self.started[piece["started"]["id"]] = StartedCall(**piece["started"])

    def continue_from(self, session_id: str) -> None:
        """Begin with the transcript of an earlier query of the step."""
        index = self._calls.find(_index_key(session_id))
        if index is None:
            raise InvalidInputError(
                f"No query of this step has ended in the session {session_id!r}, so it cannot be resumed. "
                "Hand work from one step to the next through the state."
            )
        for _, piece in self._pieces(index.answer):
            self.earlier += [*piece.get("earlier", ()), *piece.get("entries", ())]
        self._add({"earlier": self.earlier})

    def take(self, agent: str | None, entries: Sequence[Entry]) -> None:
        """Store and bill what Claude Code has written. This waits for the store.

        Args:
            agent: The sub-agent whose entries they are.
        """
        with self._lock:
            self.has_heard = True
            new, seen = [], {entry["uuid"] for entry in (*self.conversation(agent), *self._unstored)}
            for entry in entries:
                if agent and entry.get("toolUseId") and entry["type"] == "agent_metadata":
                    self.parent_calls[agent] = entry["toolUseId"]
                elif belongs_to_conversation(entry) and entry["uuid"] not in seen:
                    opens_a_delegation = agent and entry.get("parentUuid") is None
                    if entry["uuid"] == self.prompt_id or opens_a_delegation:
                        entry = {**entry, IS_PROMPT: True}
                    new.append(entry)
            if agent:
                self._take_delegated(agent, new)
            else:
                self._take_own(new)

    def note_start(self, call: StartedCall) -> None:
        """It is stored along with the call's outcome, at the latest."""
        self.started[call.id] = call
        self._add({"started": vars(call)})

    def finish(self, result: dict[str, Any]) -> None:
        """This waits for the store."""
        if self.result is None:
            self.result = result
            self._add({"init": self.init, "result": result}, urgent=True)
        self._calls.record(_index_key(result["session_id"]), self._key, volatile=True, urgent=False)

    def calls_under(self, call_id: str) -> Iterator[StartedCall]:
        """Those of the sub-agent that the call started, and of its own sub-agents."""
        for call in self.started.values():
            if call.parent == call_id:
                yield call
                yield from self.calls_under(call.id)

    def conversation(self, agent: str | None) -> list[Entry]:
        return self._delegated.get(agent, []) if agent else [*self.earlier, *self.entries]

    async def call_key(self, agent: str | None, call_id: str) -> str:
        """Names a tool call in every attempt. It waits until the answer that makes the call is stored."""
        waited = 0.0
        while True:
            for entry in reversed(self.conversation(agent)):
                if any(call["id"] == call_id for call in blocks_of(entry, "tool_use")):
                    return digest("claude", entry["uuid"], call_id)
            if not self.has_heard and waited > _SILENCE_SECONDS:
                raise InvalidInputError(
                    "Claude Code writes no transcript, so its session cannot be stored. "
                    "Remove the setting or the argument that turns off its session persistence."
                )
            await asyncio.sleep(_POLL_SECONDS)
            waited += _POLL_SECONDS

    async def await_results(self, call_ids: set[str]) -> None:
        """Give them a moment to be stored as the model sees them. Their outcomes are stored already."""
        for _ in range(int(_RESULT_SECONDS / _POLL_SECONDS)):
            if call_ids <= result_ids(self.entries):
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _take_own(self, entries: list[Entry]) -> None:
        """Until there is an answer nothing is stored, so a query that got none starts anew."""
        entries = self._unstored = [*self._unstored, *entries]
        answers = self._bill_answers(self.conversation(None), entries)
        if answers or result_ids(entries):
            self._unstored = []
            self._add({"entries": entries}, inner=answers, urgent=True)
            self.entries = [*self.entries, *entries]

    def _take_delegated(self, agent: str, entries: list[Entry]) -> None:
        if answers := self._bill_answers(self.conversation(agent), entries):
            self._add({}, inner=answers, urgent=True)
        self._delegated[agent] = [*self.conversation(agent), *entries]

    def _bill_answers(self, before: list[Entry], entries: list[Entry]) -> list[str]:
        keys = []
        for answer in answers_in(entries):
            asked = as_api_messages([*before, *entries[: entries.index(answer[0])]])
            keys.append(self.bill.answered(request_of(answer[0]), asked, whole_answer(answer)))
        return keys

    def _add(self, piece: dict[str, Any], *, inner: Sequence[str] = (), urgent: bool = False) -> None:
        # Masked, since a piece with a secret would not be stored, and all that follows would be done again.
        piece = {**self._calls.secrets.mask_json(piece), "link": uuid.uuid4().hex}
        with self._lock:
            key, self._next_key = self._next_key, digest(self._next_key, piece["link"])
            self._calls.record(key, piece, volatile=True, inner=inner, urgent=urgent)

    def _pieces(self, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
        while stored := self._calls.find(key):
            yield key, stored.answer
            key = digest(key, stored.answer["link"])


def _index_key(session_id: str) -> str:
    """That of the call which names the last query to have ended in the session."""
    return digest("claude-session", session_id)
