"""The project's source code as this process ran it. The files may have been edited since."""

import inspect
import linecache
import os
import sys
import tokenize
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

from prefect_agentcore._sources._origins import (
    Origin,
    count_as_project,
    installed_package,
    is_project_code,
    origin_of,
)

_as_run: dict[str, str] = {}
_heard_from: dict[str, int] = {}
_cells: list[str] = []


def note_running(filename: str) -> None:
    """A module or a notebook's cell is about to run."""
    _heard_from[filename] = 0
    if os.path.isfile(filename):
        _as_run[filename] = text_on_disk(filename)
    elif filename in linecache.cache and _cells[-1:] != [filename]:
        _cells.append(filename)


def note_what_has_run() -> None:
    """Catch up with the modules and cells that ran, or began to, before anyone listened."""
    for filename in project_modules().keys() - _as_run.keys():
        _as_run[filename] = text_on_disk(filename)
    names = [name for name in list(linecache.cache) if name not in _cells]
    _cells.extend(name for name in names if is_project_code(name) and is_cell(name))
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame:
        if frame.f_code.co_name == "<module>":
            _heard_from.setdefault(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back


def adopt_package_of(function: Callable[..., Any]) -> None:
    """Count the package that defines a step as the project, though it has been installed."""
    filename = filename_of(function)
    package = installed_package(filename)
    if package and origin_of(filename) is Origin.LIBRARY:
        count_as_project(package)
        note_what_has_run()


def filename_of(function: Callable[..., Any]) -> str:
    """Of the file or the cell that defines it. Empty for what is no Python function."""
    return getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")


def was_heard(filename: str, line: int) -> bool:
    """Whether the files that a top-level statement opens are known, or will be once it has run."""
    if filename in _heard_from:
        return line > _heard_from[filename]
    return filename not in _as_run and filename not in _cells


def text_of(filename: str) -> str:
    """Of a module or a cell that has run. Empty if there is no source, as in a REPL."""
    if filename in _as_run:
        return _as_run[filename]
    return "".join(linecache.getlines(filename)) if is_cell(filename) else text_on_disk(filename)


def is_cell(filename: str) -> bool:
    return filename not in _as_run and filename in linecache.cache and not os.path.isfile(filename)


def cells() -> list[str]:
    """The names of the notebook's cells, in the order in which they ran."""
    return list(_cells)


def project_modules() -> dict[str, dict[str, Any]]:
    """The globals of each of the project's modules that has been imported, by its file."""
    found = {}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = namespace_of(module)
            filename = names.get("__file__")
            if isinstance(filename, str) and filename.endswith(".py") and is_project_code(filename):
                found[filename] = names
    return found


def namespace_of(module: object) -> dict[str, Any]:
    """Unlike `vars`, this does not wake a module that loads lazily."""
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def text_on_disk(filename: str) -> str:
    with suppress(OSError, SyntaxError, ValueError), tokenize.open(filename) as file:
        return file.read()
    return ""
