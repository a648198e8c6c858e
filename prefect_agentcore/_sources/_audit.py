"""Hearing which files the project's code opens, through Python's audit events."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from types import FrameType
from typing import Any

from prefect_agentcore._sources._kept_reads import ANY_LOADER, Read, Site, forget, keep
from prefect_agentcore._sources._origins import Origin, is_project_code, origin_of
from prefect_agentcore._sources._recordings import Recording, current, running
from prefect_agentcore._sources._texts import note_running, note_what_has_run

_WRITING = os.O_WRONLY | os.O_RDWR
_REPLACING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_NO_FOLDER_HANDLE = (-1, None)
_POOL_WORKER = os.path.join("concurrent", "futures", "thread.py")


@cache
def listen() -> None:
    """From now on. Python cannot take a hook away, so it does next to nothing for other events."""
    note_what_has_run()
    handlers = _HANDLERS

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            try:  # noqa: SIM105 (the modules may be gone, while Python exits)
                handlers[event](sys._getframe(1), *arguments)  # noqa: SLF001
            except Exception:  # What it raised would fail the program's own call.
                pass

    sys.addaudithook(hook)


@dataclass(slots=True)
class _Caller:
    """On whose behalf a file is opened.

    Attributes:
        frames: The project's, innermost first, as far as the top of a module or the start of the step.
        importing: The file of the module whose top level is running.
        through_templates: Whether a template library opens it.
        is_whole_thread: Whether the thread runs nothing else: no module's top level, and not the engine.
        is_in_pool: Whether the thread is a `ThreadPoolExecutor`'s.
    """

    frames: list[FrameType] = field(default_factory=list)
    importing: str | None = None
    through_templates: bool = False
    is_whole_thread: bool = False
    is_in_pool: bool = False

    @property
    def functions(self) -> list[Site]:
        return [("function", frame.f_code.co_filename, frame.f_code.co_firstlineno) for frame in self.frames]

    @property
    def lines(self) -> list[Site]:
        return [("line", frame.f_code.co_filename, frame.f_lineno) for frame in self.frames]


def _caller_of(frame: FrameType | None) -> _Caller | None:
    """None if it is Python's own housekeeping, or Prefect's or ours."""
    if frame and origin_of(frame.f_code.co_filename) is Origin.ENGINE:  # As for each digest that we take.
        return None
    caller, is_library = _Caller(), False
    while frame:
        code = frame.f_code
        origin = origin_of(code.co_filename)
        if origin is Origin.PROJECT:
            caller.frames.append(frame)
            if code.co_name == "<module>":
                caller.importing = code.co_filename
                return caller
        elif origin is Origin.ENGINE:
            return caller if caller.frames or is_library else None
        elif origin is Origin.HOUSEKEEPING and not caller.frames:
            return None
        elif origin is Origin.STANDARD:
            caller.is_in_pool |= code.co_filename.endswith(_POOL_WORKER)
        else:
            is_library = True
            caller.through_templates |= origin is Origin.TEMPLATES
        frame = frame.f_back
    caller.is_whole_thread = True
    return caller


def _listeners(caller: _Caller) -> list[Recording]:
    """The recordings that an event in this thread belongs to."""
    if recording := current.get():
        return recording.and_outer()
    if not caller.is_whole_thread:
        return []
    # A thread that a step starts does not inherit its context. Its code may tell whose it is.
    candidates = running.copy()
    found = [each for each in candidates if any(map(each.uses, caller.functions))]
    if not caller.frames and caller.is_in_pool:
        pooling = [each for each in candidates if any(code.uses_a_pool for code in each.codes)]
        found = pooling or list(candidates)
    return [recording for each in found for recording in each.and_outer()]


def _on_open(frame: FrameType, file: object, mode: str | None, flags: int) -> None:
    if isinstance(file, int) or (caller := _caller_of(frame)) is None:
        return
    path = _absolute(file)
    listeners = _listeners(caller)
    # `os.open` gives no mode. It also opens folders, and names within them.
    if not flags & _REPLACING and (mode or os.path.isfile(path)):
        _note_read(path, caller, listeners)
    if flags & _WRITING:
        for recording in listeners:
            recording.note_write(path)


def _note_read(path: str, caller: _Caller, listeners: list[Recording]) -> None:
    codes = [code for recording in listeners for code in recording.codes]
    module = caller.importing
    if module or not listeners:
        sites = [*caller.lines, *caller.functions]
        if caller.through_templates:
            sites.append(ANY_LOADER)
    else:
        sites = [site for code in codes if code.caches for site in caller.functions if site in code.caches]
        if caller.through_templates:
            sites += [site for code in codes for site in code.loaders]
    if sites:
        keep(Read.now(path), sites)
    # A module that a step imports counts definition by definition, if the step's code leads there.
    if not (module and any(module in code.files for code in codes)):
        for recording in listeners:
            recording.note_read(path)


def _on_exec(frame: FrameType, code: Any) -> None:
    filename = code.co_filename
    if not is_project_code(filename) or not code.co_name.startswith(("<module>", "<cell")):
        return
    is_file = os.path.isfile(filename)
    if is_file and not filename.endswith(".py"):  # A compiled template has its file's name.
        return
    note_running(filename)
    if not is_file:
        return
    forget(filename)
    recording = current.get()
    listeners = recording.and_outer() if recording else []
    if listeners and not any(filename in code.files for each in listeners for code in each.codes):
        # It is imported by a name that is known only now, so all of its text counts.
        while frame.f_back and not is_project_code(frame.f_code.co_filename):
            frame = frame.f_back
        importer = _caller_of(frame)
        if importer and not importer.importing:
            _note_read(os.path.abspath(filename), importer, listeners)


def _on_change(frame: FrameType, *paths: object) -> None:
    """Of files or folders that are about to be moved, replaced or deleted."""
    if not running or (caller := _caller_of(frame)) is None:
        return
    listeners = _listeners(caller)
    for path in map(_absolute, paths if listeners else ()):
        inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
        for recording in listeners:
            for each in inside or [path]:
                recording.note_write(each)


def _on_rename(frame: FrameType, source: object, target: object, *handles: object) -> None:
    if running and all(handle in _NO_FOLDER_HANDLE for handle in handles):
        old, new = _absolute(source), _absolute(target)
        moved = [os.path.join(folder, name) for folder, _, names in os.walk(old) for name in names]
        _on_change(frame, old, new, *(new + path.removeprefix(old) for path in moved))


def _on_remove(frame: FrameType, path: object, handle: object) -> None:
    if handle in _NO_FOLDER_HANDLE:
        _on_change(frame, path)


def _on_truncate(frame: FrameType, file: object, length: int) -> None:
    if not isinstance(file, int):
        _on_change(frame, file)


def _on_process(frame: FrameType, *_: object) -> None:
    if running and (caller := _caller_of(frame)):
        for recording in _listeners(caller):
            recording.note_process()


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "exec": _on_exec,
    "os.rename": _on_rename,
    "os.remove": _on_remove,
    "os.truncate": _on_truncate,
    "shutil.rmtree": _on_remove,
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"), _on_process),
}
