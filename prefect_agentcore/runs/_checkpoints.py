"""A step's progress. The first checkpoint of an execution is stored whole, and later ones as patches."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from prefect_agentcore._common import RecordError, decode, encode, stored_fields
from prefect_agentcore.files import FileChange
from prefect_agentcore.results import Recorded
from prefect_agentcore.runs._identity import StepId
from prefect_agentcore.runs._patches import Edit, apply_edits, edits_between
from prefect_agentcore.runs._records import Write

_SMALL_BYTES = 2**16


@dataclass(frozen=True, kw_only=True)
class Rounds:
    """How often a step had made one request when it took a checkpoint."""

    count: int = 0
    checkpoints: int = 0
    """How many checkpoints followed a new repeat of it. More than one shows a loop."""


@dataclass(frozen=True, kw_only=True)
class Asked:
    """The questions that a step had been given answers to when it took a checkpoint."""

    counts: dict[str, int] = field(default_factory=dict)
    """How many repeats of each, by the key of the first."""
    last: str = ""
    written_since: tuple[str, ...] = ()
    """The keys that were written after the last answer."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What a later attempt of a step starts from. Fields that a `StepRecord` has too mean the same there."""

    step: StepId
    parents: tuple[str, ...] = ()
    code: str = ""
    given: str = ""
    reads: dict[str, str] = field(default_factory=dict)
    watched: dict[str, str] = field(default_factory=dict)
    touched: dict[str, tuple[str, str]] = field(default_factory=dict)
    uses: dict[str, str] = field(default_factory=dict)
    opened: dict[str, str] = field(default_factory=dict)
    tables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    overridden: bool = False
    files: FileChange | None = None

    writes: tuple[Write, ...] = ()
    recorded: Recorded = field(default_factory=Recorded)
    """What it had recorded for the ledger."""
    tickets: tuple[str, ...] = ()
    answered: bool = False
    tool_writes: dict[str, int] = field(default_factory=dict)
    """How many writes of each tool call it holds, which a replay must not repeat."""
    requests: dict[str, Rounds] = field(default_factory=dict)
    """The requests that had been answered, by their digests."""
    last_request: str = ""
    written_last: tuple[str, ...] = ()
    """The keys that were written after the last request was answered."""
    asked: Asked = field(default_factory=Asked)


@dataclass(frozen=True, kw_only=True)
class Patch:
    """What one checkpoint changes in the one before it."""

    token: str
    """That of the whole checkpoint which this one follows."""
    number: int
    edits: tuple[Edit, ...] = ()


class CheckpointEncoder:
    """Turns one execution's checkpoints into documents. Call `stored` once a document has been written."""

    def __init__(self) -> None:
        self.patches = 0
        """How many patches follow the whole checkpoint that is stored."""
        self._token = ""
        self._last: dict[str, Any] | None = None
        self._stored_bytes = 0
        self._next_review = _SMALL_BYTES
        self._pending: tuple[str, dict[str, Any], int] | None = None

    def encode(self, checkpoint: Checkpoint) -> tuple[int, bytes]:
        """The number of the patch, or 0 for a whole checkpoint, and the document."""
        fields = _as_json(checkpoint, self._last or {})
        if self._last is not None and not self._mostly_outdated(fields):
            number = self.patches + 1
            edits = tuple(edits_between(self._last, fields))
            body = encode(Patch(token=self._token, number=number, edits=edits))
            self._pending = (self._token, fields, self._stored_bytes + len(body))
            return number, body
        token = uuid.uuid4().hex
        body = encode({"token": token, **fields})
        # A write that fails may have landed all the same, so until one succeeds there is nothing to patch.
        self._last = None
        self._pending = (token, fields, len(body))
        self._next_review = 2 * len(body) + _SMALL_BYTES
        return 0, body

    def stored(self, number: int) -> None:
        assert self._pending is not None
        self._token, self._last, self._stored_bytes = self._pending
        self.patches = number

    def _mostly_outdated(self, fields: dict[str, Any]) -> bool:
        """Whether values were replaced so often that a whole checkpoint would halve what is stored."""
        if self._stored_bytes < self._next_review:
            return False
        self._next_review = 2 * self._stored_bytes
        return 2 * len(encode(fields)) < self._stored_bytes


def decode_checkpoint(key: str, whole: bytes, patches: Iterable[Patch]) -> Checkpoint:
    """A whole checkpoint, with the unbroken run of patches that follows it."""
    fields = decode(dict[str, Any], whole, key)
    following = {patch.number: patch for patch in patches if patch.token == fields.get("token")}
    header = {name: fields.pop(name, None) for name in ("format", "token")}
    number = 1
    try:
        while number in following:
            fields = apply_edits(fields, following[number].edits)
            number += 1
    except (LookupError, TypeError):
        raise RecordError(f"Patch {number} of {key} is corrupt. Delete it, or restore it.") from None
    return decode(Checkpoint, json.dumps({**header, **fields}).encode(), key)


def _as_json(checkpoint: Checkpoint, last: dict[str, Any]) -> dict[str, Any]:
    """State values are not copied, so that the ones which have not changed are known by their identity."""
    facts = json.loads(json.dumps(checkpoint.recorded.facts, default=stored_fields))
    return {
        **vars(checkpoint),
        "step": [stored_fields(part) for part in checkpoint.step],
        "watched": _new_keys_last(checkpoint.watched, last.get("watched", {})),
        "touched": _new_keys_last(checkpoint.touched, last.get("touched", {})),
        "opened": _new_keys_last(checkpoint.opened, last.get("opened", {})),
        "files": checkpoint.files and json.loads(json.dumps(checkpoint.files, default=stored_fields)),
        "writes": [vars(write) for write in checkpoint.writes],
        "recorded": {"files": checkpoint.recorded.files, "facts": facts},
        "requests": {name: vars(rounds) for name, rounds in checkpoint.requests.items()},
        "asked": stored_fields(checkpoint.asked),
    }


def _new_keys_last(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """In the order that makes the smallest patch."""
    return {name: now[name] for name in (*before, *now) if name in now}
