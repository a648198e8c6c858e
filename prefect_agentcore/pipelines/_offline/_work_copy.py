"""The temporary folder that a replay works in."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError, from_setting
from prefect_agentcore._exports import RunPlayback, copy_project, moved, write_files
from prefect_agentcore.pipelines._declare import Definition
from prefect_agentcore.pipelines._state import as_values, to_json


class WorkCopy:
    """A copy of the work folder, which lasts until `stack` is closed.

    Args:
        source: What to copy, if not the pipeline's own work folder.
    """

    def __init__(
        self, declared: Definition, playback: RunPlayback, source: str | Path | None, stack: ExitStack
    ) -> None:
        if source is not None and not Path(source).is_dir():
            raise InvalidInputError(f"workdir must be a folder, and {source} is none.")
        self._temporary = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))).resolve()
        self._declared = declared.workdir
        self._playback = playback
        self._source = source
        self._stack = stack

    def enter(self, returned: object) -> Any:
        """Make the copy and go there, once the pipeline's function has said which folder is meant.

        Returns:
            The initial state, whose paths in the work folder now lead to the copy.
        """
        values = {} if returned is None else as_values(returned, "The pipeline's function")
        state = {key: to_json(value, key) for key, value in values.items()}
        named = Path(from_setting(self._declared, state) or ".").expanduser().absolute()
        self._playback.workdir = self._copy(named.resolve())
        write_files(self._playback.workdir, self._playback.export.files)
        for spelling in {named, named.resolve()}:
            state = moved(state, str(spelling), str(self._playback.workdir))
        return state

    def path(self, state: Mapping[str, Any]) -> Path:
        """Takes the place of the pipeline's `workdir`."""
        return self._playback.workdir

    def _copy(self, real: Path) -> Path:
        """Steps may reach a work folder within the current one by relative paths, so that is copied whole."""
        current = Path.cwd()
        if self._source is None and real != current and real.is_relative_to(current):
            copy_project(current, self._temporary / "project")
            self._stack.enter_context(chdir(self._temporary / "project"))
            copy = self._temporary / "project" / real.relative_to(current)
            copy.mkdir(parents=True, exist_ok=True)
            return copy

        # Private folders are named after it, and their paths may be in recorded calls.
        copy = self._temporary / (os.path.basename(os.path.abspath(self._playback.export.workdir)) or "work")
        copy.mkdir()
        source = Path(self._source or real).resolve()
        if source.is_dir():
            copy_project(source, copy)
        if real == current:
            self._stack.enter_context(chdir(copy))
        return copy
