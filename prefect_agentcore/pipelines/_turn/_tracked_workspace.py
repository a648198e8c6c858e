"""The folders that a turn lends to its steps, with `track_files`."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache

from prefect_agentcore._common import AgentcoreError, first_names
from prefect_agentcore.files import Layer, PrivateFolders, Timeline, WorkTree
from prefect_agentcore.pipelines._declare import Definition
from prefect_agentcore.pipelines._step import MAX_NAMED, LentFolder, Point, Setup, Slot, last_recorded
from prefect_agentcore.pipelines._turn._real_folder import RealFolder
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.runs import INPUT, Checkpoint, FileHistory, StepId, StepRecord, path_of, storage_name


class FoldedWorkspace(Workspace):
    """Judges records by the run's timeline. It changes nothing, so a dry run has one too.

    Args:
        found: The real folder as the turn found it.
    """

    is_tracked = True

    def __init__(self, setup: Setup, timeline: Timeline, found: str) -> None:
        super().__init__(setup)
        self.timeline = timeline
        self.found = found
        self._paths = cache(lambda tree: frozenset(timeline.repository.paths(tree)))
        self._changed = cache(lambda tree: timeline.repository.differences(found, tree).keys())

    @property
    def has_outside_edits(self) -> bool:
        return bool(self.timeline.edits)

    def edited_since(self, record: StepRecord | Checkpoint) -> Collection[str]:
        return self.timeline.edited_since(record.files.edits) if record.files else ()

    def taken_back(self, record: StepRecord) -> Sequence[str]:
        return self.timeline.taken_back(record.files) if record.files else ()

    def tracks(self, record: StepRecord | Checkpoint, path: str) -> bool:
        if record.files is None:
            return False
        trees = record.files.before, record.files.after
        return path in self._paths(self.found) or any(path in self._changed(tree) for tree in trees)


class TrackedWorkspace(FoldedWorkspace):
    """A step that can run beside another gets a private folder, and any other the real one."""

    def __init__(
        self,
        setup: Setup,
        definition: Definition,
        history: FileHistory,
        timeline: Timeline,
        real: RealFolder,
        private: PrivateFolders,
    ) -> None:
        super().__init__(setup, timeline, real.state.left)
        self._history = history
        self._real = real
        self._private = private
        self._beside_others = definition.parallel_paths()
        self._records: dict[StepId, StepRecord] = {}
        self._overruled: set[str] = set()
        self._lock = threading.Lock()

    async def merge(self, point: Point) -> None:
        if len(point.edits) > 1:
            await asyncio.to_thread(self._layers, point)

    async def show(self, slot: Slot) -> None:
        if path_of(slot.id) not in self._beside_others:
            await asyncio.to_thread(self._set_real, slot.start, f"for {slot.label} to start from")

    @asynccontextmanager
    async def lend(self, slot: Slot) -> AsyncIterator[Setup]:
        is_item = any(part.item is not None for part in slot.id)
        is_private = is_item or path_of(slot.id).removesuffix(f"/{INPUT}") in self._beside_others
        lent = await asyncio.to_thread(self._open_private if is_private else self._open_real, slot)
        workdir = lent.work_tree.path if is_private else self._setup.workdir
        try:
            yield replace(self._setup, workdir=workdir, files=self._setup.files.in_folder(workdir), lent=lent)
        finally:
            record = self._records.pop(slot.id, None)
            # After a fault of the store the folder stays as it is, and the next turn deals with it.
            with suppress(AgentcoreError):
                await asyncio.to_thread(
                    self._close_private if is_private else self._close_real, slot, lent, record
                )

    def note(self, record: StepRecord) -> None:
        self._records[record.step] = record
        if record.files:
            self._history.note_stored(record.files.before, record.files.after)

    async def finish(self, end: Point) -> None:
        await asyncio.to_thread(self._set_real, end, "to the run's result")

    def clear_left_behind(self) -> None:
        """Take away the private folders of steps that were killed."""
        for folder, loan in self._private.left_behind():
            self._history.note_stored(loan.tree)
            self._set_aside(loan.label, folder, loan.tree)
            self._keep_outputs(loan.label, folder, reusable=False)

    def _layers(self, point: Point) -> list[Layer]:
        with self._lock:  # The items of a fan-out all ask for the same merges.
            layers = self.timeline.layers(point.edits)
            overruled = {path for layer in layers for path in layer.overruled} - self._overruled
            self._overruled |= overruled
        if overruled:
            self._setup.reporter.warn(
                f"The outside edit of {first_names(sorted(overruled), MAX_NAMED)} changes lines of a step "
                "that is not before this point. The edit stays, with those lines: check that none is doubled."
            )
        return layers

    def _set_real(self, point: Point, purpose: str) -> str:
        now = self._real.take_edits()
        return self._real.bring_to(now, self._layers(point), purpose)

    def _open_real(self, slot: Slot) -> LentFolder:
        tree = self._set_real(slot.start, f"for {slot.label} to start from")
        return replace(self._lent(self._real.work_tree, tree, slot), state=self._real.state)

    def _open_private(self, slot: Slot) -> LentFolder:
        self._real.rest()
        trees = [self.timeline.start, *(layer.tree for layer in self._layers(slot.start))]
        with self._lock:
            self._history.store(trees[-1], near=[*trees, *(edit.files.after for edit in slot.start.edits)])
        work_tree = self._private.open(storage_name(slot.id), slot.label, trees[-1], self._real.untracked())
        return self._lent(work_tree, trees[-1], slot)

    def _lent(self, work_tree: WorkTree, tree: str, slot: Slot) -> LentFolder:
        return LentFolder(
            history=self._history,
            work_tree=work_tree,
            tree=tree,
            edits=len(self.timeline.edits),
            edited_outside=self.timeline.edited_since(0),
            overruled={path for layer in self._layers(slot.start) for path in layer.overruled},
            state=None,
        )

    def _close_real(self, slot: Slot, lent: LentFolder, record: StepRecord | None) -> None:
        files = record.files if record else None
        if files is None:
            left = lent.work_tree.snapshot().tree
            self._history.store(left, near=[lent.tree])
            self._real.note_left(left, lent.tree)
        elif record and record.complete:
            self._real.note_left(files.after, files.after)
        else:
            self._real.note_left(files.after, last_recorded(files.before, files.marks))

    def _close_private(self, slot: Slot, lent: LentFolder, record: StepRecord | None) -> None:
        is_complete = record is not None and record.complete
        if not is_complete:
            self._set_aside(slot.label, lent.work_tree, lent.tree)
        # A step that was cut off may still have a process at work in its folder.
        self._keep_outputs(slot.label, lent.work_tree, reusable=is_complete)
        self._real.report_changes_during(slot.label)

    def _set_aside(self, label: str, folder: WorkTree, start: str) -> None:
        left = folder.snapshot().tree
        if changed := self.timeline.repository.differences(start, left):
            how = self._history.save(left, start, f"What {label} had done when it ended unfinished")
            names = first_names(changed, MAX_NAMED)
            self._setup.reporter.warn(f"{label} is unfinished, so what it did to {names} is set aside. {how}")

    def _keep_outputs(self, label: str, folder: WorkTree, *, reusable: bool) -> None:
        outputs = self._private.give_back(folder, reusable=reusable)
        if outputs.paths:
            self._setup.reporter.warn(
                f"Later steps do not get the untracked files that {label} made: "
                f"{first_names(sorted(outputs.paths), MAX_NAMED)}. They are kept in {outputs.kept_in}."
            )
