"""Telling what a person did to a folder since the last turn from what the run left in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore.files._changes import ChangedFile, changed_files
from prefect_agentcore.files._repository import Repository

MARGIN_SECONDS = 3
"""A change counts as a person's if it came more than this long after the process's last sign of life."""


@dataclass(frozen=True)
class Lifetime:
    """When a process that was killed in the middle of its work may have written."""

    began: float
    last_sign: float

    @property
    def latest(self) -> float:
        return self.last_sign + MARGIN_SECONDS

    def has_written(self, path: Path) -> bool:
        """A move changes only the one of these times, and `cp -a` keeps only the other."""
        status = os.lstat(path)
        return any(self.began <= moment <= self.latest for moment in (status.st_ctime, status.st_mtime))


def is_all_newer(folder: Path, paths: Iterable[str], moment: float) -> bool:
    """Whether the folder and all its files have changed since, as in a new clone or an emptied one."""
    return all(os.lstat(folder / path).st_ctime > moment for path in ("", *paths))


def likeliest_origin(repository: Repository, found: str, candidates: Sequence[str]) -> str:
    """What a folder that the run has not worked in held before anyone edited it.

    It is the version that differs in the fewest lines, the first of equals. A missing file is no edit there.
    """

    def distance(files: Sequence[ChangedFile]) -> tuple[int, int]:
        there = (file for file in files if file.change != "deleted")
        return sum(file.lines_added + file.lines_removed or 1 for file in there), len(files)

    compared = {tree: changed_files(repository, tree, found) for tree in dict.fromkeys(candidates)}
    closest = min(compared, key=lambda tree: distance(compared[tree]))
    missing = [file.path for file in compared[closest] if file.change == "deleted"]
    return repository.with_entries(closest, dict.fromkeys(missing))


def with_own_changes(repository: Repository, folder: Path, known: str, found: str, killed: Lifetime) -> str:
    """The tree `known`, with those of the changes in `found` that the killed process made."""
    differences = repository.differences(known, found)
    later = {path for path, (_, new) in differences.items() if new and not killed.has_written(folder / path)}
    touched_later = {parent for path in later for parent in (folder / path).parents}

    def was_deleted_by_it(path: str) -> bool:
        # Only the time of its folder tells, and saving another file there spoils that. Bringing a file
        # back destroys nothing, so that is done when in doubt.
        parent = next(parent for parent in (folder / path).parents if parent.is_dir())
        return killed.has_written(parent) or parent in touched_later

    own = {
        path: new
        for path, (_, new) in differences.items()
        if (path not in later if new else was_deleted_by_it(path))
    }
    return repository.with_entries(known, own)
