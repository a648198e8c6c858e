"""Writing to a run's record, which only the owner of its newest turn may do."""

from __future__ import annotations

import asyncio
import math
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from prefect_agentcore._common import AgentcoreError, PerProcess, RunRefusedError, StorageError, encode
from prefect_agentcore.runs._checkpoints import Checkpoint, CheckpointEncoder
from prefect_agentcore.runs._folder import Folder, record_name, table_name, turn_name, view_name
from prefect_agentcore.runs._outages import Outages
from prefect_agentcore.runs._records import Edits, StepRecord
from prefect_agentcore.runs._tables import TableSplitter
from prefect_agentcore.runs._views import split_view
from prefect_agentcore.storage import map_requests

_TRUST_SECONDS = 5
"""For this long after a check, the run is taken to be ours. A takeover needs a longer silence."""
_PRUNABLE_SECONDS = 15
_POLL_SECONDS = 0.05


class Journal:
    """One turn's right to write to a run. It travels to wherever a step runs."""

    def __init__(self, folder: Folder, turn: int) -> None:
        self.folder = folder
        self.turn = turn
        self.outages = Outages()
        self._token = uuid.uuid4().hex
        self._checked_at = -math.inf
        self._tables = TableSplitter()
        self._stored_parts: set[str] = set()
        self._parts_lock = threading.Lock()

    def check_owner(self) -> None:
        """Raise `RunRefusedError` if the run is no longer ours. No more work starts after that."""
        asked_at = time.time()  # A monotonic clock would stand still while the machine sleeps.
        # A prune takes the later claim away again, with the run. That needs a long silence of ours.
        may_be_pruned = asked_at - self._checked_at > _PRUNABLE_SECONDS
        if self._is_claimed(self.turn + 1) or (may_be_pruned and not self._is_claimed(self.turn)):
            self.outages.fault = RunRefusedError(
                f"Another process has taken over run {self.folder.run_id}, so this one may not write."
            )
            raise self.outages.fault
        self._checked_at = asked_at

    def write(self, name: str, document: object) -> None:
        """Try once to store a document."""
        self.check_owner()
        self.folder.bucket.write(self.folder.key(name), encode(document))

    def put(self, name: str, body: bytes, *, paid: bool = False, trusting: bool = False) -> None:
        """Store a document, riding out an outage.

        A write that slips past the check of the owner is harmless: the new owner's executions are
        numbered higher.

        Args:
            paid: As for `Outages.hold`.
            trusting: Whether a recent check of the owner will do for the first try.
        """

        def write() -> None:
            nonlocal trusting
            if not (trusting and self._was_checked_lately()):
                self.check_owner()
            trusting = False
            self.folder.bucket.write(self.folder.key(name), body)

        self.outages.hold(write, paid=paid)

    def record(self, execution: str, record: StepRecord) -> None:
        """Store that an execution started, or how it ended."""
        paid = record.complete and not record.structural
        record, views = split_view(record)
        record, tables = self._tables.split(record)
        self._share({view_name(name): part for name, part in views.items()}, paid=paid)
        self._share({table_name(name): part for name, part in tables.items()}, paid=paid)
        kind = "started" if record.status == "started" else "finished"
        self.put(record_name(record.step, execution, kind), encode(record), paid=paid)

    def checkpoint(self, execution: str, checkpoint: Checkpoint, encoder: CheckpointEncoder) -> None:
        """Store an execution's progress. All its checkpoints go through one encoder, one at a time."""

        def name(patch: int) -> str:
            return record_name(checkpoint.step, execution, f"patch-{patch:07d}" if patch else "checkpoint")

        checkpoint, tables = self._tables.split(checkpoint)
        self._share({table_name(name): part for name, part in tables.items()}, paid=True)
        number, body = encoder.encode(checkpoint)
        self.put(name(number), body, paid=True)
        outdated = range(1, encoder.patches + 1) if number == 0 else ()
        encoder.stored(number)
        with suppress(StorageError):  # A patch that is left behind is never applied.
            for patch in outdated:
                self.folder.bucket.delete(self.folder.key(name(patch)))

    def edits(self, edits: Edits) -> None:
        self.put(f"edits/{edits.execution}.{edits.number:07d}.json", encode(edits), trusting=True)

    def wait_until_writable(self) -> AgentcoreError | None:
        """Wait out an outage before paying for anything. Gives the reason if nothing may start."""
        while self.outages.is_holding and not self.outages.fault:
            time.sleep(_POLL_SECONDS)
        if not (self.outages.fault or self._was_checked_lately()):
            with suppress(AgentcoreError):  # It is the fault now.
                self.outages.hold(self.check_owner)
        return self.outages.fault

    async def writable(self) -> AgentcoreError | None:
        """As `wait_until_writable`, without blocking the loop."""
        while self.outages.is_holding and not self.outages.fault:
            await asyncio.sleep(_POLL_SECONDS)
        if self.outages.fault or self._was_checked_lately():
            return self.outages.fault
        return await asyncio.to_thread(self.wait_until_writable)

    def _is_claimed(self, turn: int) -> bool:
        return self.folder.bucket.read(self.folder.key(turn_name(turn, "claim"))) is not None

    def _was_checked_lately(self) -> bool:
        return not self.outages.fault and 0 <= time.time() - self._checked_at < _TRUST_SECONDS

    def _share(self, parts: Mapping[str, object], *, paid: bool) -> None:
        """Store documents that are named by their content, unless that has been done."""

        def create(name: str) -> None:
            self.folder.bucket.create(self.folder.key(name), encode(parts[name]))
            self._stored_parts.add(name)

        def create_the_new() -> None:
            with self._parts_lock:  # The items of a fan-out all come with the same parts.
                if new := [name for name in parts if name not in self._stored_parts]:
                    self.check_owner()
                    list(map_requests(self.folder.bucket, create, new))

        if not self._stored_parts.issuperset(parts):
            self.outages.hold(create_the_new, paid=paid)

    def __reduce__(self) -> tuple[Any, ...]:
        outages = self.outages
        return _journal_of_this_process, (
            self._token,
            self.folder,
            self.turn,
            outages.hold_seconds,
            outages.warn,
        )


_unpickled: PerProcess[Journal] = PerProcess()


def _journal_of_this_process(
    token: str, folder: Folder, turn: int, hold_seconds: float, warn: Callable[[str], None]
) -> Journal:
    """The steps in one worker share a journal, so that each knows of an outage that another has met."""
    journal = Journal(folder, turn)
    journal.outages = Outages(hold_seconds, warn)
    return _unpickled.first(token, journal)
