"""The digests of the files that steps watch."""

import os
from collections.abc import Mapping
from pathlib import Path

from prefect_agentcore._sources import Project
from prefect_agentcore.results import MISSING, file_digest, find_files, matches

Digests = Mapping[str, str]
"""By path."""
WatchList = tuple[str, ...]
"""One step's globs."""


def watched_files(workdir: Path, globs: WatchList) -> dict[str, str]:
    if not globs:
        return {}
    folder = os.path.join(workdir, "")
    return {path: file_digest(folder + path) for path in find_files(workdir, globs, confined=False)}


def unmatched(globs: WatchList, files: Digests) -> list[str]:
    """The globs that name none of the files."""
    wanted = (glob for glob in globs if not glob.startswith("!"))
    return [glob for glob in wanted if not any(matches(path, [glob]) for path in files)]


def without_left_out(opened: Digests, globs: WatchList, project: Project) -> dict[str, str]:
    """The files that no `!` glob names."""
    left_out = [glob[1:] for glob in globs if glob.startswith("!")]
    if not left_out:
        return dict(opened)
    return {name: seen for name, seen in opened.items() if not matches(project.from_root(name), left_out)}


def differences(before: Digests, after: Digests) -> dict[str, tuple[str, str]]:
    """Each file that differs, with its digest before and after."""
    pairs = {
        path: (before.get(path, MISSING), after.get(path, MISSING)) for path in sorted({*before, *after})
    }
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
