"""Files that are read once for many steps: at import, by a cached function or by a template library."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from prefect_agentcore.results import file_digest

EDITED = "edited"
"""In place of the digest of a file that has changed since it was read. It equals no file's."""

Site = tuple[Literal["line", "function", "loader"], str, int]
"""Who read: a line, a function by its first line, or the definition of a template loader by its own."""
ANY_LOADER: Site = ("loader", "", 0)

_MAX_FILES_AT_A_SITE = 50_000
_IMPORTED_NS = time.time_ns()
_reads: dict[Site, dict[str, Read]] = {}
_unheard: dict[str, Read] = {}


@dataclass
class Read:
    """One opening of a file. Most are of no step's concern, so the digest waits until it is asked for."""

    path: str
    stamp: tuple[int, ...]
    digest: str | None = None

    @classmethod
    def now(cls, path: str) -> Read:
        return cls(path, _stamp(path))

    @classmethod
    def unheard(cls, path: str) -> Read:
        """One that took place before this module was imported."""
        if path not in _unheard:
            read = cls.now(path)
            if read.stamp and _IMPORTED_NS < read.stamp[0] <= time.time_ns():
                read.digest = EDITED
            _unheard[path] = read
        return _unheard[path]

    def digest_then(self) -> str:
        if self.digest is None:
            digest = file_digest(self.path)
            self.digest = digest if _stamp(self.path) == self.stamp else EDITED
        return self.digest


def keep(read: Read, sites: Iterable[Site]) -> None:
    for site in sites:
        reads = _reads.setdefault(site, {})
        if len(reads) < _MAX_FILES_AT_A_SITE:
            reads[read.path] = read


def kept_at(sites: Iterable[Site]) -> list[Read]:
    return [read for site in sites if site in _reads for read in _reads[site].copy().values()]


def forget(filename: str) -> None:
    """A module runs anew, and its caches start empty."""
    for site in list(_reads):
        if site[1] == filename:
            _reads.pop(site, None)


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
