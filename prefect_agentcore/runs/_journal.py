"""Writing to a run's record, which only the owner of its newest turn may do."""

from __future__ import annotations

import threading
from typing import Any

from prefect_agentcore._common import RunRefusedError, encode
from prefect_agentcore.runs._checkpoints import Checkpoint, CheckpointEncoder
from prefect_agentcore.runs._folder import Folder, record_name, turn_name, view_name
from prefect_agentcore.runs._records import StepRecord
from prefect_agentcore.runs._views import split_view


class Journal:
    """One turn's right to write to a run. It travels to wherever a step runs."""

    def __init__(self, folder: Folder, turn: int) -> None:
        self.folder = folder
        self.turn = turn
        self._stored_views: set[str] = set()
        self._views_lock = threading.Lock()

    def check_owner(self) -> None:
        """Raise `RunRefusedError` if a later turn has been claimed."""
        if self.folder.bucket.read(self.folder.key(turn_name(self.turn + 1, "claim"))) is not None:
            raise RunRefusedError(
                f"Another process has taken over run {self.folder.run_id}, so this one may not write."
            )

    def write(self, name: str, document: object) -> None:
        self.check_owner()
        self.put(name, encode(document))

    def put(self, name: str, body: bytes) -> None:
        """Write, for a caller that has checked the owner lately.

        A write that slips past that check is harmless: the new owner's executions are numbered higher.
        """
        self.folder.bucket.write(self.folder.key(name), body)

    def record(self, execution: str, record: StepRecord) -> None:
        """Store that an execution started, or how it ended."""
        self.check_owner()
        record, parts = split_view(record)
        if not self._stored_views.issuperset(parts):
            with self._views_lock:  # The items of a fan-out all come with the same parts.
                for name, part in parts.items():
                    if name not in self._stored_views:
                        self.folder.bucket.create(self.folder.key(view_name(name)), encode(part))
                        self._stored_views.add(name)
        kind = "started" if record.status == "started" else "finished"
        self.put(record_name(record.step, execution, kind), encode(record))

    def checkpoint(self, execution: str, checkpoint: Checkpoint, encoder: CheckpointEncoder) -> None:
        """Store an execution's progress. All its checkpoints go through one encoder, one at a time."""

        def name(patch: int) -> str:
            return record_name(checkpoint.step, execution, f"patch-{patch:07d}" if patch else "checkpoint")

        self.check_owner()
        number, body = encoder.encode(checkpoint)
        self.put(name(number), body)
        outdated = range(1, encoder.patches + 1) if number == 0 else ()
        encoder.stored(number)
        for patch in outdated:
            self.folder.bucket.delete(self.folder.key(name(patch)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.turn)
