"""The ledger of plain tasks, whose graph is known only as they run, perhaps in several processes.

Each finished task takes the next free number in its run's folder. A process catches up by reading
the numbers that it has not seen, so a task costs the same few requests however many came before it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from prefect_agentcore._common import RecordError, decode, encode
from prefect_agentcore.results._history import History, Reach
from prefect_agentcore.results._ledger import Ledger, Posting, tolerating

Warn = Callable[[str], None]


@dataclass(frozen=True)
class TaskAncestry:
    """The finished tasks that a starting task follows, and what they produced."""

    parents: tuple[str, ...]
    wave: int
    history: History
    reach: Reach


def attempt_and_number(ledger: Ledger, key: str) -> tuple[str, int | None]:
    """What the key of a plain task's posting says. A pipeline's has no number."""
    attempt, _, number = key.removeprefix(ledger.prefix).removesuffix(".json").partition(".")
    return attempt, int(number) if number.isdigit() else None


class TaskLedger:
    """One process's copy of the postings of one attempt of a flow run and its subflows."""

    _everything: History

    def __init__(self, ledger: Ledger, attempt: str, postings: Iterable[Posting] = ()) -> None:
        self.ledger = ledger
        self._attempt = attempt
        self._lock = threading.Lock()
        self._next_number = 0
        self._subflow_attempts: dict[str, str] = {}
        self._forget()
        for posting in postings:
            self._add(posting)

    def enter(self, warn: Warn) -> None:
        """Load this attempt's postings, and delete earlier attempts', whose tasks are all run again."""
        with self._lock:
            for key in sorted(self.ledger.keys(warn)):
                attempt, number = attempt_and_number(self.ledger, key)
                if number is None:
                    continue  # A pipeline's.
                if attempt != self._attempt:
                    self.ledger.delete(key, warn)
                else:
                    self._next_number = number + 1
                    if posting := self.ledger.read(key, warn):
                        self._add(posting)

    def before(self, after: Sequence[str] | None, flow_run: str, attempt: str, warn: Warn) -> TaskAncestry:
        """What a task sees: the tasks named in `after` and their ancestors, or all that have finished."""
        with self._lock:
            with tolerating("read", warn):
                self._catch_up(warn)
            self._note_attempt(flow_run, attempt)
            if after is None:
                parents = tuple(self._tips)
            else:
                parents = tuple(id_ for name in after for id_ in self._by_step.get(name, ()))
                for name in after:
                    if name not in self._by_step:
                        warn(f"after= names {name!r}, but no hooked task of that name has finished yet.")
            sees_everything = self._tips.keys() <= set(parents)
            return TaskAncestry(
                parents,
                1 + max((self._postings[id_].wave for id_ in parents), default=0),
                self._everything if sees_everything else self._history_of(parents),
                Reach.after(self._reaches[id_] for id_ in parents),
            )

    def post(self, posting: Posting, warn: Warn) -> None:
        with self._lock:
            body = encode(posting)
            with tolerating("write to", warn):
                while not self.ledger.bucket.create(self._next_key(), body):
                    if not self._catch_up(warn):
                        self._next_number += 1
                self._next_number += 1
            self._add(posting)

    def everything(self) -> History:
        return self._everything

    def _next_key(self) -> str:
        return self.ledger.key(f"{self._attempt}.{self._next_number:07d}")

    def _catch_up(self, warn: Warn) -> int:
        first = self._next_number
        while True:
            key = self._next_key()
            body = self.ledger.bucket.read(key)
            if body is None:
                break
            self._next_number += 1
            try:
                self._add(decode(Posting, body, key))
            except RecordError as error:
                warn(str(error))
        return self._next_number - first

    def _note_attempt(self, flow_run: str, attempt: str) -> None:
        """A subflow that is retried starts over, so what its earlier attempt posted no longer counts."""
        if self._subflow_attempts.setdefault(flow_run, attempt) != attempt:
            self._subflow_attempts[flow_run] = attempt
            kept = [posting for posting in self._postings.values() if posting.flow_run != flow_run]
            self._forget()
            for posting in kept:
                self._add(posting)

    def _add(self, posting: Posting) -> None:
        self._note_attempt(posting.flow_run, posting.attempt)
        self._postings[posting.id] = posting
        self._by_step.setdefault(posting.step, []).append(posting.id)
        near = Reach.after(self._reaches[id_] for id_ in posting.parents if id_ in self._reaches)
        self._reaches[posting.id] = near.adding(posting.contribution)
        for parent in posting.parents:
            self._tips.pop(parent, None)
        self._tips[posting.id] = None
        self._everything = self._everything.absorb(posting.contribution.entries)

    def _history_of(self, parents: Sequence[str]) -> History:
        seen, unvisited = set(parents), list(parents)
        while unvisited:
            for parent in self._postings[unvisited.pop()].parents:
                if parent not in seen and parent in self._postings:
                    seen.add(parent)
                    unvisited.append(parent)
        return History().absorb(entry for id_ in seen for entry in self._postings[id_].contribution.entries)

    def _forget(self) -> None:
        self._postings: dict[str, Posting] = {}
        self._by_step: dict[str, list[str]] = {}
        self._reaches: dict[str, Reach] = {}
        self._tips: dict[str, None] = {}
        self._everything = History()
