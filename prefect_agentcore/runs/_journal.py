"""Where a run's documents lie in a bucket, and the reading and writing of them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from prefect_agentcore._common import ROOT, Document, RecordError, RunRefusedError, decode, encode
from prefect_agentcore.runs._identity import StepId, storage_name
from prefect_agentcore.runs._records import (
    Answer,
    Claim,
    Ending,
    Manifest,
    Question,
    StepRecord,
    question_key,
)
from prefect_agentcore.storage import Bucket, LocalBucket

RUNS = f"{ROOT}runs/"
_STEP_KEY = re.compile(r".*/\w+\.(?P<execution>\d+-\d+)\.(started|checkpoint|finished)\.json")
_CLAIM_KEY = re.compile(r".*/(?P<turn>\d+)\.claim\.json")
_PARALLEL_READS = 16

Kind = Literal["started", "checkpoint", "finished"]


def kind_of(record: StepRecord) -> Kind:
    return record.status if record.status in ("started", "checkpoint") else "finished"


@dataclass
class Trail:
    """All the records of one step, by execution."""

    executions: dict[str, dict[Kind, StepRecord]] = field(default_factory=dict)

    def add(self, execution: str, record: StepRecord) -> None:
        self.executions.setdefault(execution, {})[kind_of(record)] = record

    def newest_first(self) -> list[dict[Kind, StepRecord]]:
        return [self.executions[execution] for execution in sorted(self.executions, reverse=True)]

    @property
    def current(self) -> StepRecord | None:
        """How its newest execution ended, or only that it started."""
        ended = (records.get("finished") or records.get("started") for records in self.newest_first())
        return next(filter(None, ended), None)

    @property
    def checkpoint(self) -> StepRecord | None:
        """The progress that its next attempt may start from."""
        for records in self.newest_first():
            if "finished" in records and records["finished"].status not in ("failed", "waiting", "stopped"):
                return None
            if "checkpoint" in records:
                return records["checkpoint"]
        return None

    @property
    def may_have_acted(self) -> bool:
        """Whether a non-idempotent step has run before, other than to ask a question."""
        return any(
            "started" in records and not ("finished" in records and records["finished"].status == "waiting")
            for records in self.executions.values()
        )


@dataclass(frozen=True)
class Turn:
    number: int
    claim: Claim
    ending: Ending | None


@dataclass(frozen=True)
class Folder:
    """One run's documents."""

    bucket: Bucket
    run_id: str

    def key(self, name: str) -> str:
        return f"{RUNS}{self.run_id}/{name}"

    def read(self, kind: type[Document], name: str) -> Document | None:
        body = self.bucket.read(self.key(name))
        return None if body is None else decode(kind, body, self.key(name))

    def read_all(self, kind: type[Document], folder: str) -> Iterator[tuple[str, Document]]:
        """Each document in a folder, with its key, in the order of the keys."""
        keys = sorted(key for key in self.bucket.keys(self.key(f"{folder}/")) if key.endswith(".json"))
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            local = isinstance(self.bucket, LocalBucket)
            bodies = map(self.bucket.read, keys) if local else pool.map(self.bucket.read, keys)
            for key, body in zip(keys, bodies, strict=True):
                if body is not None:
                    yield key, decode(kind, body, key)

    def manifest(self) -> Manifest | None:
        return self.read(Manifest, "run.json")

    def last_turn(self) -> Turn | None:
        matches = map(_CLAIM_KEY.fullmatch, self.bucket.keys(self.key("turns/")))
        number = max((int(match["turn"]) for match in matches if match), default=0)
        claim = self.read(Claim, turn_name(number, "claim")) if number else None
        return Turn(number, claim, self.read(Ending, turn_name(number, "ending"))) if claim else None

    def trails(self) -> dict[StepId, Trail]:
        trails: dict[StepId, Trail] = {}
        for key, record in self.read_all(StepRecord, "steps"):
            if not (match := _STEP_KEY.fullmatch(key)):
                raise RecordError(f"{key} is not named like a step's record. Move it out of the store.")
            trails.setdefault(record.step, Trail()).add(match["execution"], record)
        return trails

    def answers(self) -> dict[str, bool | str]:
        return {question_key(answer.question): answer.value for _, answer in self.read_all(Answer, "answers")}

    def store_answers(self, answers: Iterable[tuple[Question, bool | str]]) -> None:
        """Anyone may answer, not only the run's owner. The first answer stands."""
        for question, value in answers:
            name = f"answers/{question_key(question)}.json"
            answer = Answer(question=question, value=value, at=time.time())
            first = answer if self.bucket.create(self.key(name), encode(answer)) else self.read(Answer, name)
            if first and first.value != value:
                raise RunRefusedError(f"Question {question.id!r} has just been answered: {first.value!r}.")


@dataclass(frozen=True)
class Journal:
    """One turn's right to write to a run. It travels to wherever a step runs."""

    folder: Folder
    turn: int

    def check_owner(self) -> None:
        if self.folder.bucket.read(self.folder.key(turn_name(self.turn + 1, "claim"))) is not None:
            raise RunRefusedError(
                f"Another process has taken over run {self.folder.run_id}, so this one may not write."
            )

    def write(self, name: str, document: object) -> None:
        # A write that slips past this check is harmless: the new owner's executions are numbered higher.
        self.check_owner()
        self.folder.bucket.write(self.folder.key(name), encode(document))

    def record(self, execution: str, record: StepRecord) -> None:
        self.write(record_name(record.step, execution, kind_of(record)), record)


def execution_name(turn: int, count: int) -> str:
    """Later executions sort higher. Turn 0 holds what a rerun took over."""
    return f"{turn:05d}-{count:07d}"


def record_name(step: StepId, execution: str, kind: Kind) -> str:
    return f"steps/{storage_name(step)}.{execution}.{kind}.json"


def turn_name(number: int, kind: Literal["claim", "ending", "heartbeat"]) -> str:
    return f"turns/{number:05d}.{kind}.json"
