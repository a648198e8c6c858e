"""Where a run's documents lie in a bucket, and the reading of them."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from prefect_agentcore._common import ROOT, Document, RecordError, RunRefusedError, decode, encode
from prefect_agentcore.runs._answers import Answers
from prefect_agentcore.runs._checkpoints import Patch, decode_checkpoint
from prefect_agentcore.runs._identity import StepId, storage_name
from prefect_agentcore.runs._just_written import JustWritten
from prefect_agentcore.runs._records import (
    Answer,
    Claim,
    Ending,
    Manifest,
    Question,
    StepRecord,
    question_key,
)
from prefect_agentcore.runs._tables import TableJoiner, TablePart
from prefect_agentcore.runs._trails import Trail
from prefect_agentcore.runs._views import ViewPart, join_view
from prefect_agentcore.storage import Bucket, map_requests

RUNS = f"{ROOT}runs/"
_STEP_KEY = re.compile(
    r".*/\w+\.(?P<execution>\d+-\d+)\.(?P<kind>started|checkpoint|patch-\d+|finished)\.json"
)
_CLAIM_KEY = re.compile(r".*/(?P<turn>\d+)\.claim\.json")
_PARALLEL_READS = 32


@dataclass(frozen=True)
class TurnRecord:
    """What is stored of one turn."""

    number: int
    claim: Claim
    ending: Ending | None


@dataclass(frozen=True)
class Folder:
    """One run's documents."""

    bucket: Bucket
    run_id: str
    just_written: JustWritten = field(default_factory=JustWritten, compare=False, repr=False)

    def key(self, name: str) -> str:
        return f"{RUNS}{self.run_id}/{name}"

    def read(self, kind: type[Document], name: str) -> Document | None:
        body = self.bucket.read(self.key(name))
        if body is None:
            return None
        return decode(kind, body, self.key(name))

    def read_all(self, kind: type[Document], folder: str) -> list[Document]:
        """The documents in a folder, in the order of their keys."""
        return [decode(kind, body, key) for key, body in self.bodies(folder)]

    def bodies(self, folder: str) -> Iterator[tuple[str, bytes]]:
        """The key and the bytes of each document in a folder, in the order of the keys."""
        return self.bodies_of(self.keys(folder))

    def keys(self, folder: str) -> list[str]:
        return sorted(key for key in self.bucket.keys(self.key(f"{folder}/")) if key.endswith(".json"))

    def bodies_of(self, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Each of these documents that is still there, with its key."""
        bodies = map_requests(self.bucket, self._body, keys, width=_PARALLEL_READS)
        for key, body in zip(keys, bodies, strict=True):
            if body is not None:
                yield key, body

    def manifest(self) -> Manifest | None:
        return self.read(Manifest, "run.json")

    def last_turn(self) -> TurnRecord | None:
        vanished = 0
        while (number := self._last_claimed()) not in (0, vanished):
            if claim := self.read(Claim, turn_name(number, "claim")):
                return TurnRecord(number, claim, self.read(Ending, turn_name(number, "ending")))
            # It was given back or pruned since the listing, which does not make the run a new one.
            vanished = number
        return None

    def _last_claimed(self) -> int:
        matches = map(_CLAIM_KEY.fullmatch, self.bucket.keys(self.key("turns/")))
        return max((int(match["turn"]) for match in matches if match), default=0)

    def finished(self, step: StepId, execution: str) -> StepRecord | None:
        """How one execution of a step ended, if it did."""
        return self.record(record_name(step, execution, "finished"))

    def results_of(self, step: StepId) -> list[str]:
        """The names of a step's finished records, oldest first."""
        own = (key for key in self.keys("steps") if f"/{storage_name(step)}." in key)
        return [key.removeprefix(self.key("")) for key in own if key.endswith(".finished.json")]

    def record(self, name: str) -> StepRecord | None:
        """A step's record, with all that it shares with others."""
        record = self.read(StepRecord, name)
        return record and TableJoiner(self._table_parts).join(join_view(record, self._view_part))

    def trails(self) -> dict[StepId, Trail]:
        trails: defaultdict[StepId, Trail] = defaultdict(Trail)
        checkpoints: list[tuple[str, str, bytes]] = []
        patches: defaultdict[str, list[Patch]] = defaultdict(list)
        view_part, tables = cache(self._view_part), TableJoiner(self._table_parts)
        for key, body in self.bodies("steps"):
            match = _STEP_KEY.fullmatch(key)
            if match is None:
                raise RecordError(f"{key} is not named like a step's record. Move it out of the store.")
            if match["kind"] == "checkpoint":
                checkpoints.append((match["execution"], key, body))
            elif match["kind"].startswith("patch"):
                patches[match["execution"]].append(decode(Patch, body, key))
            else:
                record = tables.join(join_view(decode(StepRecord, body, key), view_part))
                trails[record.step].add(match["execution"], record)
        for execution, key, body in checkpoints:
            checkpoint = tables.join(decode_checkpoint(key, body, patches[execution]))
            trails[checkpoint.step].of(execution).checkpoint = checkpoint
        return dict(trails)

    def count_records(self) -> int:
        """How many executions have ended. It lists their records, and reads none."""
        return sum(key.endswith(".finished.json") for key in self.bucket.keys(self.key("steps/")))

    def answers(self) -> Answers:
        return Answers(self.read_all(Answer, "answers"))

    def store_answers(self, answers: Iterable[tuple[Question, bool | str]]) -> None:
        """Store people's answers. Anyone may, not only the run's owner, and the first answer stands."""
        for question, value in answers:
            name = f"answers/{question_key(question)}.json"
            answer = Answer(question=question, value=value, at=time.time())
            if self.bucket.create(self.key(name), encode(answer)):
                continue
            first = self.read(Answer, name)
            if first and first.value != value:
                raise RunRefusedError(f"Question {question.id!r} has just been answered: {first.value!r}.")

    def _body(self, key: str) -> bytes | None:
        return self.just_written.take(key) or self.bucket.read(key)

    def _view_part(self, name: str) -> ViewPart | None:
        return self.read(ViewPart, view_name(name))

    def _table_parts(self, names: Iterable[str]) -> list[TablePart]:
        keys = [self.key(table_name(name)) for name in names]
        return [decode(TablePart, body, key) for key, body in self.bodies_of(keys)]


def execution_name(turn: int, count: int) -> str:
    """Later executions sort higher. Turn 0 holds what a rerun took over."""
    return f"{turn:05d}-{count:07d}"


def turn_of(execution: str) -> int:
    return int(execution.partition("-")[0])


def execution_of(call_key: str) -> str:
    """The execution that stored the calls under this key."""
    return call_key.rpartition("/")[2].partition(".")[0]


def record_name(step: StepId, execution: str, kind: str) -> str:
    return f"steps/{storage_name(step)}.{execution}.{kind}.json"


def turn_name(number: int, kind: Literal["claim", "ending", "heartbeat"]) -> str:
    return f"turns/{number:05d}.{kind}.json"


def table_name(part: str) -> str:
    return f"digests/{part}.json"


def view_name(part: str) -> str:
    return f"views/{part}.json"
