"""What a turn knows of the project's files. Its steps share it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore._sources import Project
from prefect_agentcore.pipelines._step._own_edits import OwnEdits
from prefect_agentcore.pipelines._step._watched_files import Digests, WatchList, watched_files
from prefect_agentcore.results import MISSING
from prefect_agentcore.runs import Checkpoint, StepRecord

_SHARED_FOR_SCANS = 20
"""A scan serves others for as long as this many would take, which bounds the share of scanning."""


@dataclass(frozen=True)
class _Scan:
    files: dict[str, str]
    ancestors: tuple[str, ...]
    edits: int
    good_until: float


class RunFiles:
    """The files that the run's steps have read, and what the steps have done to them.

    Attributes:
        opened: The names of the files that any step has opened for reading.
        edits: How often a step in this process may have changed a file.
    """

    def __init__(self, project: Project, workdir: Path, watch_lists: frozenset[WatchList]) -> None:
        self.project = project
        self.watch_lists = watch_lists
        self.own_edits = OwnEdits()
        self.opened: set[str] = set()
        self.edits = 0
        self._workdir = workdir
        self._scans: dict[WatchList, _Scan] = {}
        self._scan_lock = threading.Lock()

    def in_folder(self, workdir: Path) -> RunFiles:
        """For one step whose folder has just been set up, so that no earlier scan holds."""
        project = self.project if workdir == self._workdir else self.project.in_folder(workdir)
        files = RunFiles(project, workdir, self.watch_lists)
        files.own_edits, files.opened = self.own_edits, self.opened
        return files

    def learn(self, records: Iterable[StepRecord | Checkpoint]) -> None:
        for record in records:
            self.opened.update(record.opened)
            self.own_edits.add(record.touched)

    def watched(self, globs: WatchList) -> dict[str, str]:
        return watched_files(self._workdir, globs)

    def watched_after(self, ancestors: tuple[str, ...], globs: WatchList) -> dict[str, str]:
        """As `watched`, but steps with the same ancestors, as a fan-out's items are, may share a recent scan.

        An edit that such a scan misses makes the step stale, so nothing stale passes as fresh.
        """
        if not globs:
            return {}
        with self._scan_lock:
            scan, edits, started = self._scans.get(globs), self.edits, time.monotonic()
            if scan and (scan.ancestors, scan.edits) == (ancestors, edits) and started < scan.good_until:
                return scan.files
            files = self.watched(globs)
            seconds = time.monotonic() - started
            self._scans[globs] = _Scan(files, ancestors, edits, started + _SHARED_FOR_SCANS * seconds)
            return files

    def edited_from_outside(self, opened: Digests, now: Mapping[str, set[str]]) -> list[str]:
        """The files that differ from `opened`, other than by the run's own edits.

        Args:
            now: By name, as `Project.digests_of` gives it.
        """
        return [
            name
            for name, seen in opened.items()
            if not all(self.own_edits.lead_to(name, seen, digest) for digest in now.get(name, ()))
        ]

    def missing(self, opened: Digests, now: Mapping[str, set[str]]) -> list[str]:
        """The files of `opened` that are not here, though no step has deleted them."""
        gone = (name for name in opened if not now.get(name))
        return [name for name in gone if not self.own_edits.lead_to(name, opened[name], MISSING)]

    def digests_now(self, names: Iterable[str]) -> dict[str, set[str]]:
        return {name: self.project.digests_of(name) for name in names}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "opened": self.opened.copy(), "_scans": {}, "_scan_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _scan_lock=threading.Lock())
