"""What one run's record shows of each step: what it was given, and what it made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from prefect_agentcore._common import AgentcoreError, digest
from prefect_agentcore.results import Entry, Fact, History
from prefect_agentcore.runs._conversations import calls_behind
from prefect_agentcore.runs._dialects import DialectReader
from prefect_agentcore.runs._diff._exchanges import ModelCalls
from prefect_agentcore.runs._identity import StepId
from prefect_agentcore.runs._records import UNCHECKED, Answer, StepRecord, Write
from prefect_agentcore.runs._run import Run, record_of
from prefect_agentcore.trace import ABSENT, TOTAL_VERBS, next_value


@dataclass
class Ancestry:
    """What a step could see: the commits of its ancestors, in log order."""

    commits: list[StepRecord]
    _items: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def history(self) -> History:
        return History().absorb(entry for commit in self.commits for entry in commit.results.entries)

    def writes(self, key: str) -> dict[str, Write]:
        """The writes that make up a key's value, by the label of their step."""
        writes: dict[str, Write] = {}
        for commit in self.commits:
            for write in commit.writes:
                if write.key == key:
                    if write.verb in TOTAL_VERBS:
                        writes.clear()
                    writes[commit.label] = write
        return writes

    def value(self, key: str) -> Any:
        value: Any = ABSENT
        for write in self.writes(key).values():
            value = next_value(write.verb, value, write.value)
        return value

    def item(self, record: StepRecord) -> Any:
        """The item that a member of a fan-out was given, or else its digest."""
        key = next((key for key, seen in record.reads.items() if seen == UNCHECKED), "")
        if key not in self._items:
            self._items[key] = {digest(item): item for item in self.value(key) or ()}
        return self._items[key].get(record.given, record.given)


class Evidence:
    """One run's side of a comparison."""

    def __init__(self, run: Run) -> None:
        stored = record_of(run)
        self.run = run
        self.manifest = stored.overview.manifest
        self.claim = stored.overview.turn.claim
        self.records = {record.step: record for record in stored.steps if record.status != "void"}
        self.at_the_end = Ancestry(stored.commits)
        self._folder = stored.store.folder
        self._commits = {record.token: record for record in stored.commits}
        self._tickets = {ref for record in stored.steps for ref in record.tickets}
        self._ancestries: dict[tuple[str, ...], Ancestry] = {}

    def ancestry(self, record: StepRecord) -> Ancestry:
        if record.parents not in self._ancestries:
            seen, pending = set(record.parents), list(record.parents)
            while pending:
                new = set(self._commits[pending.pop()].parents) - seen
                seen |= new
                pending += new
            ancestors = [commit for token, commit in self._commits.items() if token in seen]
            self._ancestries[record.parents] = Ancestry(ancestors)
        return self._ancestries[record.parents]

    def digest_of(self, ref: str) -> str | None:
        """The digest of an artifact that one of the run's steps put, while it can still be read."""
        with suppress(AgentcoreError):
            if ref in self._tickets and (ticket := self.run.artifacts.head(ref)):
                return ticket.digest
        return None

    def model_calls(self, step: StepId) -> ModelCalls:
        """The calls behind a step's result, from whichever run did the work."""
        record = self.records.get(step)
        if record is None:
            return ModelCalls()
        stored = calls_behind(self._folder, record)
        reader = DialectReader()
        requests = [reader.exchange(each.request, each.answer)[0] for each in stored.exchanges()]
        calls = [
            replace(call, answer=reader.answer(call.dialect, stored.answer_of(call)))
            for call in stored.calls
            if call.model
        ]
        return ModelCalls(calls, requests)

    @cached_property
    def answers(self) -> defaultdict[str, dict[str, bool | str]]:
        """What people answered last, by the step's label and the question's id."""
        answers: defaultdict[str, dict[str, bool | str]] = defaultdict(dict)
        stored = self._folder.read_all(Answer, "answers")
        for answer in sorted(stored, key=lambda answer: answer.at):
            answers[answer.question.step][answer.question.id] = answer.value
        return answers


def files_at_start(record: StepRecord, paths: Iterable[str]) -> dict[str, str]:
    """The digests of watched files before the step ran. Its own edits are results, and no inputs."""
    return {
        path: record.touched[path][0] if path in record.touched else record.watched.get(path, "")
        for path in paths
    }


def fact_json(fact: Fact) -> dict[str, Any]:
    fields = vars(fact) | {"members": list(fact.members), "attrs": dict(fact.attrs)}
    return {name: value for name, value in fields.items() if value}


def entry_json(entry: Entry) -> list[Any]:
    """All that an entry says."""
    return [[*map(fact_json, entry.facts)], entry.summary, entry.partial]


def write_json(write: Write) -> list[Any]:
    return [write.verb, write.value]
