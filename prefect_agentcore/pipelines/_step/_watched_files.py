"""The digests of the files that steps watch."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from prefect_agentcore.results import MISSING, file_digest, find_files

Digests = Mapping[str, str]
"""By path."""
WatchList = tuple[str, ...]
"""One step's globs."""


def watched_files(workdir: Path, globs: WatchList) -> dict[str, str]:
    if not globs:
        return {}
    folder = os.path.join(workdir, "")
    return {path: file_digest(folder + path) for path in find_files(workdir, globs, confined=False)}


def all_watched_files(workdir: Path, watch_lists: Iterable[WatchList]) -> dict[WatchList, dict[str, str]]:
    return {globs: watched_files(workdir, globs) for globs in watch_lists}


def differences(before: Digests, after: Digests) -> dict[str, tuple[str, str]]:
    """Each file that differs, with its digest before and after."""
    pairs = {
        path: (before.get(path, MISSING), after.get(path, MISSING)) for path in sorted({*before, *after})
    }
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
