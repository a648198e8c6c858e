"""The folder that one execution works in, with `track_files`, through all its attempts."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from prefect_agentcore._common import CrossLoopLock, first_names, shorten
from prefect_agentcore.agents import ToolEdit
from prefect_agentcore.files import (
    FileChange,
    Mark,
    Merge,
    Version,
    WorkTree,
    changed_files,
    merge_favouring,
    redirect_python_imports,
)
from prefect_agentcore.runs import FileHistory, FolderState

MAX_NAMED = 20
"""How many files a message names."""
_MAX_LISTED = 100
_MAX_EXCERPT_CHARS = 6000


@dataclass(frozen=True, kw_only=True)
class LentFolder:
    """A folder that holds the files which a step starts from.

    Attributes:
        edits: How many outside edits they include.
        edited_outside: The paths that those changed.
        overruled: Of those, the ones where the edit changed a step's own lines, and so holds them.
        state: The real folder's, which the step keeps up to date. None for a private folder.
    """

    history: FileHistory
    work_tree: WorkTree
    tree: str
    edits: int
    edited_outside: Collection[str]
    overruled: Collection[str]
    state: FolderState | None


@dataclass
class _OpenCall:
    """A tool call that has its turn. `start` and `last_writers` are set just before it is made."""

    number: int
    start: Mark | None = None
    last_writers: dict[str, str] = field(default_factory=dict)


def in_the_way(paths: Collection[str]) -> str:
    return f"Not written, since a file that the run does not track is there: {first_names(paths, MAX_NAMED)}."


class StepFolder:
    """Records what an execution does to its folder. It is the `TrackedFolder` that agents see."""

    def __init__(self, lent: LentFolder, label: str, warn: Callable[[str], None]) -> None:
        self.turns = CrossLoopLock()
        self._lent = lent
        self._history = lent.history
        self._repository = lent.history.repository
        self._label = label
        self._warn = warn
        self._is_used = False
        self._marks: list[Mark] = []
        self._open: list[_OpenCall] = []
        self._held: set[str] = set()
        self._last_writers: dict[str, str] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()

    def start_attempt(self, checkpoint: FileChange | None) -> None:
        """Bring the folder to the step's start, or to its checkpoint."""
        if self._lent.state is None:
            redirect_python_imports()
        if self._is_used or checkpoint:
            self._restart(checkpoint)
        self._is_used = True

    def undo(self) -> None:
        """Take back all that the step did, since the run goes on without it."""
        self._restart(None)

    @contextmanager
    def tool_call(self) -> Iterator[None]:
        open_calls = self._open  # A call that was cut off may end during the next attempt.
        open_calls.append(_OpenCall(next(self._numbers)))
        try:
            yield
        finally:
            open_calls.pop()

    def before_call(self, tool: str) -> None:
        with self._lock:
            call = self._open[-1]
            call.start = Mark(tree=self._look().tree, tool=tool, call=call.number)
            call.last_writers = dict(self._last_writers)

    def after_call(self, key: str) -> ToolEdit | None:
        with self._lock:
            call = self._open[-1]
            start, after = call.start, self._lent.work_tree.snapshot().tree
            assert start is not None
            self._held.add(key)
            if after == start.tree:
                self._mark(replace(start, tree=after))
                return None
            paths = self._end_call(replace(start, tree=after, key=key), start.tree)
            earlier = dict.fromkeys(call.last_writers[path] for path in paths if path in call.last_writers)
            return ToolEdit(tool=start.tool, before=start.tree, after=after, builds_on=tuple(earlier))

    def holds(self, key: str) -> bool:
        return key in self._held

    def misfits(self, edit: ToolEdit) -> list[str]:
        with self._lock:
            merged = self._merge(self._look().tree, edit.before, edit.after)
        return [path for path in merged.conflicts if path not in self._lent.edited_outside]

    def repeat(self, key: str, edit: ToolEdit) -> None:
        with self._lock:
            self._history.note_stored(edit.before, edit.after)
            now = self._look()
            after = self._check_out(now, self._merged(now.tree, edit.before, edit.after))
            self._held.add(key)
            self._end_call(Mark(tree=after, tool=edit.tool, call=self._open[-1].number, key=key), now.tree)

    def take(self, earlier: FileChange) -> bool:
        """Make another run's change, if each of its files is here as it was before or after that."""
        made = self._repository.differences(earlier.before, earlier.after)
        here = self._repository.differences(earlier.before, self._lent.tree)
        if any(path in here and here[path][1] != new for path, (_, new) in made.items()):
            return False
        self._restart(earlier)
        return True

    def progress(self) -> FileChange:
        """For a checkpoint. Its trees are in the store."""
        with self._lock:
            change = self._change()
            self._write_state(change.after)
            return change

    def result(self, mask: Callable[[str], str]) -> FileChange:
        """For the record, with what a page shows of it."""
        with self._lock:
            change = self._change()
        if change.before == change.after:
            return change
        files = changed_files(self._repository, change.before, change.after)
        patch = self._repository.readable_patch(change.before, change.after)
        excerpt = shorten(mask(patch), _MAX_EXCERPT_CHARS)
        return replace(change, count=len(files), listed=tuple(files[:_MAX_LISTED]), excerpt=excerpt)

    @property
    def _tree(self) -> str:
        """As it was last seen."""
        return self._marks[-1].tree if self._marks else self._lent.tree

    def _change(self) -> FileChange:
        after = self._look().tree
        self._store_marks()
        return FileChange(
            before=self._lent.tree, after=after, edits=self._lent.edits, marks=tuple(self._marks)
        )

    def _look(self) -> Version:
        """What has changed since the last look is the work of whatever is running."""
        now = self._lent.work_tree.snapshot()
        running = [call.start for call in self._open if call.start]
        self._mark(replace(running[-1], tree=now.tree) if running else Mark(tree=now.tree))
        return now

    def _mark(self, mark: Mark) -> None:
        if mark.tree != self._tree or mark.key:
            self._marks.append(mark)

    def _end_call(self, end: Mark, before: str) -> Collection[str]:
        """Gives the paths that it changed."""
        self._mark(end)
        self._store_marks()
        self._write_state(end.tree)
        paths = self._repository.differences(before, end.tree)
        self._last_writers |= dict.fromkeys(paths, end.key)
        return paths

    def _store_marks(self) -> None:
        trees = [self._lent.tree, *(mark.tree for mark in self._marks)]
        self._history.store(*trees, near=trees)

    def _write_state(self, tree: str) -> None:
        if state := self._lent.state:
            self._history.write_state(replace(state, left=tree, recorded=tree, at=time.time()))

    def _restart(self, progress: FileChange | None) -> None:
        with self._lock:
            recorded = last_recorded(self._lent.tree, self._marks)
            now = self._lent.work_tree.snapshot()
            self._marks, self._open, self._last_writers = [], [], {}
            self._numbers = itertools.count(1)
            if progress:
                before = progress.before
                for mark in progress.marks:
                    self._mark(replace(mark, tree=self._merged(self._tree, before, mark.tree)))
                    before = mark.tree
            self._held = {mark.key for mark in self._marks}

            if lost := self._repository.differences(self._tree, now.tree) if self._is_used else {}:
                how = self._history.save(now.tree, self._tree, f"A failed attempt of {self._label}")
                unrecorded = self._repository.differences(recorded, now.tree)
                names = first_names(sorted(lost, key=lambda path: path not in unrecorded), MAX_NAMED)
                self._warn(f"Rolled back what a failed attempt of {self._label} did to {names}. {how}")
            self._mark(Mark(tree=self._check_out(now, self._tree)))

    def _merged(self, tree: str, before: str, after: str) -> str:
        """Where the two do not fit, a person's lines stay. Any others give way to what was recorded."""
        outside = self._lent.edited_outside
        merged = self._merge(tree, before, after)
        if replaced := [path for path in merged.conflicts if path not in outside]:
            self._warn(
                f"A recorded edit by {self._label} replaces lines that differ from when it was made: "
                f"{first_names(replaced, MAX_NAMED)}. Rerun the step to make it anew."
            )
        if kept := [path for path in merged.conflicts if path in outside]:
            self._warn(
                f"An edit by {self._label} does not fit one made outside the run, which stays: "
                f"{first_names(kept, MAX_NAMED)}."
            )
        return merged.tree

    def _merge(self, tree: str, before: str, after: str) -> Merge:
        lent = self._lent
        return merge_favouring(
            self._repository,
            tree,
            before,
            after,
            tree_wins=lent.edited_outside,
            has_it_already=lent.overruled,
        )

    def _check_out(self, now: Version, target: str) -> str:
        tree, blocked = self._lent.work_tree.check_out(now, target)
        if blocked:
            self._warn(in_the_way(blocked))
        return tree


def last_recorded(start: str, marks: Collection[Mark]) -> str:
    """The tree after the last tool call that changed the folder."""
    return [start, *(mark.tree for mark in marks if mark.key)][-1]
