"""What one execution does with files: which it reads, which it watches and which it edits."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TypedDict

from prefect_agentcore._common import AgentcoreError
from prefect_agentcore._sources import Code, Recording, is_being_read, shown
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._watched_files import Digests, WatchList, differences, without_left_out
from prefect_agentcore.results import matches
from prefect_agentcore.runs import UNFINISHED_EDIT, Edits

_MAX_ANNOUNCED = 100
"""Each costs a write to the store. Without one, an edit that a kill cuts short counts as someone else's."""


class FileFields(TypedDict):
    """The fields of a record or a checkpoint that are about files."""

    watched: dict[str, str]
    opened: dict[str, str]
    touched: dict[str, tuple[str, str]]


class StepFiles:
    """The files of one execution, through all its attempts.

    An edit is the step's own if it wrote the file, or if it had started a process by then.
    """

    def __init__(self, setup: Setup, execution: str, watch: WatchList, ancestors: tuple[str, ...]) -> None:
        self._run = setup.files
        self._journal = setup.journal
        self._execution = execution
        self._watch = watch
        self._ancestors = ancestors
        self._at_start: dict[str, str] | None = None
        self._at_end: dict[str, str] | None = None
        self._latest: tuple[int, dict[str, str]] | None = None
        self._recording: Recording | None = None
        self._before: dict[str, str] = {}
        self._before_process: dict[WatchList, dict[str, str]] | None = None
        self._last_stored: dict[str, str] = {}
        self._announced = 0
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()

    def start(self) -> dict[str, str]:
        """The watched files as the step finds them."""
        if self._at_start is None:
            edits = self._run.edits
            self._at_start = self._run.watched_after(self._ancestors, self._watch)
            self._latest = edits, self._at_start
        return self._at_start

    def new_recording(self, code: Code) -> Recording:
        """For an attempt. What a failed one read is no input of the next."""
        self._recording = Recording(
            self._run.project, code, before_write=self._note_write, before_process=self.note_process
        )
        return self._recording

    def watched_now(self) -> dict[str, str]:
        """It scans again only after an edit by the run, so the same dict means the same files."""
        with self._lock:
            if self._at_end is not None:
                return self._at_end
            edits = self._run.edits
            if self._latest is None or (self._watch and self._latest[0] != edits):
                self._latest = edits, self._run.watched(self._watch)
            return self._latest[1]

    def edited_from_outside(self, opened: Digests) -> list[str]:
        """Those of the files that someone other than the run has edited since they were read."""
        return [*map(shown, self._run.edited_from_outside(opened, self._run.digests_now(opened)))]

    def note_process(self) -> None:
        """From now on, any change may be the step's own."""
        with self._lock:
            self._run.edits += 1
            if self._before_process is None:
                self._before_process = {globs: self._run.watched(globs) for globs in self._run.watch_lists}
            for name in self._inputs() - self._before.keys():
                self._before[name] = self._run.project.digest_of(name)

    @property
    def has_edited(self) -> bool:
        return bool(self._before) or self._before_process is not None

    def store_edits(self) -> None:
        """After a tool call: what it did to any step's inputs must be known after a kill."""
        with self._lock:
            self._run.edits += 1
            edits = {}
            for name in self._inputs() & self._before.keys():
                before, now = (
                    self._last_stored.get(name, self._before[name]),
                    self._run.project.digest_of(name),
                )
                if before != now:
                    edits[name], self._last_stored[name] = (before, now), now
            if edits:
                self._run.own_edits.add(edits)
                self._store(edits)

    def fields(self, *, final: bool) -> FileFields:
        """As they stand. The watched files are as the step found them, but for its own edits."""
        with self._lock:
            at_start, touched = self.start(), self._touched()
            own = {name: after for name, (_, after) in touched.items() if self._is_watched(name, at_start)}
            watched = at_start
            if own:
                watched = {name: digest for name, digest in sorted((at_start | own).items()) if digest}
            if self.has_edited:
                self._run.edits += 1
            if final:
                self._at_end = watched
        opened = (
            without_left_out(self._recording.files(), self._watch, self._run.project)
            if self._recording
            else {}
        )
        return {"watched": watched, "opened": opened, "touched": touched}

    def _note_write(self, name: str) -> None:
        with self._lock:
            self._run.edits += 1
            is_first = name not in self._before
            if is_first:
                self._before[name] = self._run.project.digest_of(name)
            # Another step may have read it between two writes of this one.
            if self._announced < _MAX_ANNOUNCED and (name in self._run.opened or is_being_read(name)):
                self._announced += 1
                before = self._before[name] if is_first else self._run.project.digest_of(name)
                self._store({name: (before, UNFINISHED_EDIT)})

    def _inputs(self) -> set[str]:
        return self._run.opened.union(self._recording.names_read() if self._recording else ())

    def _store(self, touched: dict[str, tuple[str, str]]) -> None:
        edits = Edits(execution=self._execution, number=next(self._numbers), touched=touched)
        with suppress(AgentcoreError):  # The journal has noted the fault, and the step will stop for it.
            self._journal.edits(edits)

    def _touched(self) -> dict[str, tuple[str, str]]:
        touched: dict[str, tuple[str, str]] = {}
        for globs, before in (self._before_process or {}).items():
            touched |= differences(before, self._run.watched(globs))
        for name in self._of_interest(self._before):
            touched[name] = self._before[name], self._run.project.digest_of(name)
        return {name: (before, after) for name, (before, after) in touched.items() if before != after}

    def _of_interest(self, names: Iterable[str]) -> list[str]:
        """Those that some step watches, or may read."""
        project, watch_lists = self._run.project, self._run.watch_lists
        return [
            name
            for name in names
            if project.input_name(project.path_of(name)) or any(matches(name, globs) for globs in watch_lists)
        ]

    def _is_watched(self, name: str, at_start: Digests) -> bool:
        is_in_workdir = shown(name) == name
        return name in at_start or (is_in_workdir and matches(name, self._watch))
