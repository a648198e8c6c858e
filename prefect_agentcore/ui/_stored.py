"""The parts of a run's record that a turn does not hold in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from prefect_agentcore._common import AgentcoreError, StorageError
from prefect_agentcore.artifacts import Ticket
from prefect_agentcore.runs import (
    Answer,
    Claim,
    RunRecord,
    RunStore,
    StepCalls,
    StepId,
    StepRecord,
    Totals,
    VerdictNote,
    calls_behind,
    complete_totals,
    turn_name,
)

_Part = TypeVar("_Part")


class Stored:
    """Reads what pages need from the store, and remembers what the next update will need again.

    A page is most needed when the store has failed. So what cannot be read is left out, and noted.

    Attributes:
        fault: Why something was left out, since this was last cleared.
    """

    def __init__(self, store: RunStore) -> None:
        self.fault: AgentcoreError | None = None
        self._folder = store.folder
        self._open_box = store.open_box
        self._remembered: dict[Hashable, Any] = {}

    def totals(self, record: RunRecord) -> Totals:
        """Those of the calls of each execution that has ended, or was killed."""
        overview = record.overview
        if overview.alive and overview.turn.number == 1:
            return record.call_totals
        stored = self._once(
            ("totals", overview.alive), lambda: complete_totals(self._folder, record.call_totals)
        )
        if overview.alive:
            return {**(stored or {}), **record.call_totals}
        return record.call_totals if stored is None else stored

    def calls(self, record: StepRecord, read: Callable[[StepCalls], _Part]) -> _Part | None:
        """Something of the calls behind a record. Its verdicts are kept, to spare the report a read."""
        calls = self._attempt(lambda: calls_behind(self._folder, record))
        if calls is None:
            return None
        verdicts = calls.verdicts()
        self._remembered["verdicts", record.step, len(verdicts)] = verdicts
        return self._attempt(lambda: read(calls))

    def verdicts(self, step: StepId, count: int) -> list[VerdictNote]:
        """A step's verdicts, now that it has `count` of them."""
        key = ("verdicts", step, count)
        return self._once(key, lambda: StepCalls.stored(self._folder, step).verdicts()) or []

    def answers(self, count: int) -> list[Answer]:
        answers = self._once(("answers", count), lambda: self._folder.read_all(Answer, "answers"))
        return sorted(answers or [], key=lambda answer: answer.at)

    def claim(self, turn: int) -> Claim | None:
        return self._once(("claim", turn), lambda: self._folder.read(Claim, turn_name(turn, "claim")))

    def ticket(self, ref: str) -> Ticket | None:
        return self._once(("ticket", ref), lambda: self._open_box().head(ref))

    def body(self, ticket: Ticket) -> bytes | None:
        return self._attempt(lambda: b"".join(self._open_box().get_stream(ticket.ref) or ()))

    def _once(self, key: Hashable, read: Callable[[], _Part]) -> _Part | None:
        if key not in self._remembered:
            self._attempt(lambda: self._remembered.setdefault(key, read()))
        return self._remembered.get(key)

    def _attempt(self, read: Callable[[], _Part]) -> _Part | None:
        if isinstance(self.fault, StorageError):  # Each further read could take as long to fail.
            return None
        try:
            return read()
        except AgentcoreError as error:
            self.fault = error
            return None
