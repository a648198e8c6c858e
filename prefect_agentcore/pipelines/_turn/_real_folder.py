"""The user's own work folder during one turn: what others did to it, and bringing it to a version."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from prefect_agentcore._common import first_names
from prefect_agentcore.files import Layer, OutsideEdit, Timeline, Version, WorkTree
from prefect_agentcore.pipelines._step import MAX_NAMED, Reporter, in_the_way
from prefect_agentcore.runs import FileHistory, FolderState


class RealFolder:
    """Keeps the stored `FolderState` true, so that the next turn can tell whose each change is.

    Args:
        state: As it is stored.
        own: What the run had left in the folder, before anyone else's edits.
    """

    def __init__(
        self,
        history: FileHistory,
        timeline: Timeline,
        work_tree: WorkTree,
        state: FolderState,
        own: str,
        reporter: Reporter,
    ) -> None:
        self.state = state
        self.work_tree = work_tree
        self._history = history
        self._timeline = timeline
        self._repository = timeline.repository
        self._own = own
        self._reporter = reporter
        self._began = time.time()
        self._said: set[tuple[str, str]] = set()
        self._last_seen = state.left
        self._untracked: list[str] | None = None
        self._lock = threading.RLock()

    def take_edits(self) -> Version:
        """Look at the folder. No step works there now, so what has changed is an outside edit."""
        with self._lock:
            now = self._look()
            if now.tree != self.state.left:
                edit = OutsideEdit(before=self.state.left, after=now.tree)
                add_edit(self._history, self._timeline, edit, self._reporter)
                self._update(left=now.tree, recorded=now.tree, edits=len(self._timeline.edits))
            return now

    def bring_to(self, now: Version, layers: list[Layer], purpose: str) -> str:
        """Make the folder the fold's result. Gives what it then holds."""
        with self._lock:
            target = layers[-1].tree if layers else self._timeline.start
            self._update(busy_since=self._began)
            if target != now.tree:
                self._history.store(target, near=[now.tree, *(layer.tree for layer in layers)])
                if not self._only_adds(layers):
                    self._save(now.tree, target, purpose)
                target, blocked = self.work_tree.check_out(now, target)
                self._history.store(target, near=[now.tree])
                if blocked := self._unsaid("blocked", blocked):
                    self._reporter.warn(in_the_way(blocked))
            self.note_left(target, target)
            return target

    def note_left(self, left: str, recorded: str) -> None:
        """What a step has left in the folder, and how much of that is on record."""
        with self._lock:
            self._own = self._last_seen = left
            self._untracked = None
            self._update(left=left, recorded=recorded)

    def rest(self) -> None:
        """From now on the run does not change the folder."""
        with self._lock:
            self._update(busy_since=None)

    def untracked(self) -> list[str]:
        """The ignored and left-out files and folders."""
        with self._lock:
            if self._untracked is None:
                self._untracked = [*self.work_tree.ignored(), *self._look().left_out]
            return self._untracked

    def report_changes_during(self, label: str) -> None:
        """After a step that had a private folder. A change is taken in when the folder is next needed."""
        with self._lock:
            before, self._last_seen = self._last_seen, self._look().tree
            if changed := self._repository.differences(before, self._last_seen):
                self._reporter.warn(
                    f"The real work folder changed while {label} ran in a private one: "
                    f"{first_names(changed, MAX_NAMED)}. That counts as an outside edit. "
                    "If a step made it, build its paths from ctx.workdir."
                )

    def _look(self) -> Version:
        now = self.work_tree.snapshot()
        if new := self._unsaid("left out", now.left_out):
            names = first_names((f"{path} ({now.left_out[path]})" for path in new), MAX_NAMED)
            self._reporter.warn(f"Left out of the run's files, so never stored or rolled back: {names}.")
        return now

    def _only_adds(self, layers: list[Layer]) -> bool:
        """Whether the folder is at an earlier point of the same fold, so that no work leaves it."""
        passed = {self._timeline.start, *(layer.tree for layer in layers)}
        passed.update(layer.step.files.before for layer in layers if layer.step)
        return self._own in passed

    def _save(self, now: str, target: str, purpose: str) -> None:
        differences = self._repository.differences(target, now)
        unrecorded = self._repository.differences(self.state.recorded, now)
        if rolled_back := [path for path in differences if path in unrecorded]:
            how = self._history.save(now, target, "What an unfinished attempt had left")
            names = first_names(rolled_back, MAX_NAMED)
            self._reporter.warn(f"Rolled back what an unfinished attempt did to {names}. {how}")
        elif any(in_folder for _, in_folder in differences.values()):
            how = self._history.save(now, target, f"The folder before it was rolled back {purpose}")
            self._reporter.log(f"Rolled back {first_names(differences, MAX_NAMED)} {purpose}. {how}")
        else:
            self._reporter.log(f"Restored {first_names(differences, MAX_NAMED)} from the run's record.")

    def _unsaid(self, topic: str, paths: Collection[str]) -> list[str]:
        new = [path for path in paths if (topic, path) not in self._said]
        self._said.update((topic, path) for path in new)
        return new

    def _update(self, **fields: Any) -> None:
        state = replace(self.state, **fields)
        if state != self.state:
            self.state = replace(state, at=time.time())
            self._history.write_state(self.state)


def add_edit(history: FileHistory, timeline: Timeline, edit: OutsideEdit, reporter: Reporter) -> None:
    """Store an outside edit. It counts once a state with the new number of edits has been written."""
    history.store(edit.before, edit.after, near=[timeline.start, edit.before])
    history.save(edit.after, edit.before, "The folder with an outside edit")
    timeline.edits.append(edit)
    history.write_edit(len(timeline.edits), edit)
    names = first_names(timeline.repository.differences(edit.before, edit.after), MAX_NAMED)
    reporter.log(f"Changed outside the run, and kept: {names}.")
