"""Where a turn's steps work. Without `track_files`, that is the one folder as it happens to be."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

from prefect_agentcore.pipelines._step import Point, Setup, Slot
from prefect_agentcore.runs import Checkpoint, StepRecord


class Workspace:
    """The scheduler's and the dispatcher's view of the work folder. `TrackedWorkspace` does more."""

    is_tracked = False

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    @property
    def has_outside_edits(self) -> bool:
        return False

    def edited_since(self, record: StepRecord | Checkpoint) -> Collection[str]:
        """The tracked files that have been edited from outside since the record's step began."""
        return ()

    def taken_back(self, record: StepRecord) -> Sequence[str]:
        """The files from which an outside edit has removed the step's change."""
        return ()

    def tracks(self, record: StepRecord | Checkpoint, path: str) -> bool:
        """Whether `edited_since` answers for this file, so that what is on disk says nothing."""
        return False

    async def merge(self, point: Point) -> None:
        """At a join. Raises `FileConflictError` if the branches' files do not fit together."""

    async def show(self, slot: Slot) -> None:
        """Before a group's guard or condition, which may look at the real folder."""

    @asynccontextmanager
    async def lend(self, slot: Slot) -> AsyncIterator[Setup]:
        """A setup whose work folder holds the files that the slot starts from."""
        yield self._setup

    def note(self, record: StepRecord) -> None:
        """How the step ended that has a folder on loan."""

    async def finish(self, end: Point) -> None:
        """Leave the run's result in the real folder."""
