"""What one piece of work does with the project's files: an attempt, a tool call, or the making of `deps`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from prefect_agentcore._sources._code import Code
from prefect_agentcore._sources._kept_reads import ANY_LOADER, Read, Site, kept_at
from prefect_agentcore._sources._project import Project
from prefect_agentcore.results import file_digest

current: ContextVar[Recording | None] = ContextVar("agentcore_recording", default=None)
running: set[Recording] = set()


class Recording:
    """The files that some code reads while it runs. A recording around it hears of them too.

    Args:
        before_write: Called with a file's name just before the code writes, moves or deletes it.
        before_process: Called just before the code starts a process.
    """

    def __init__(
        self,
        project: Project,
        code: Code,
        *,
        before_write: Callable[[str], None] | None = None,
        before_process: Callable[[], None] | None = None,
    ) -> None:
        self.codes = [code]
        self._project = project
        self._before_write = before_write
        self._before_process = before_process
        self._read: dict[str, str] = {}
        self._written: set[str] = set()
        self._outer: Recording | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._outer = current.get()
        token = current.set(self)
        running.add(self)
        try:
            yield
        finally:
            running.discard(self)
            current.reset(token)

    def and_outer(self) -> list[Recording]:
        return [self, *self._outer.and_outer()] if self._outer else [self]

    def has_read(self, name: str) -> bool:
        return name in self._read

    def names_read(self) -> list[str]:
        return list(self._read)

    def uses(self, site: Site) -> bool:
        return any(site in code.functions for code in self.codes)

    def add(self, files: Mapping[str, str]) -> None:
        """Count files that were read on its behalf, as by a tool call that is replayed."""
        for recording in self.and_outer():
            recording.note_files(files)

    def note_files(self, files: Mapping[str, str]) -> None:
        for name, digest in files.items():
            if name not in self._written:
                self._read.setdefault(name, digest)

    def note_read(self, path: str) -> None:
        """It is digested at once, since a later look could not tell what was read."""
        name = self._project.input_name(path)
        if name is not None and name not in self._read and name not in self._written:
            self._read[name] = file_digest(path)

    def note_write(self, path: str) -> None:
        name = self._project.name_of(path)
        if name is not None:
            if self._before_write:
                self._before_write(name)
            self._written.add(name)

    def note_process(self) -> None:
        if self._before_process:
            self._before_process()

    def files(self) -> dict[str, str]:
        """By name, the digest of each file that it has read, or that its code had read and kept."""
        named = [Read.now(path) for code in self.codes for path in code.named]
        kept: list[Read] = []
        for code in self.codes:
            kept += code.read_at_import.values()
            kept += kept_at([*code.imported_later, *code.caches, *code.loaders])
            if code.loaders:
                kept += kept_at([ANY_LOADER])
        return self._by_name(named) | self._read | self._by_name(kept)

    def _by_name(self, reads: list[Read]) -> dict[str, str]:
        names = ((self._project.input_name(read.path), read) for read in reads)
        return {name: read.digest_then() for name, read in names if name and name not in self._written}
