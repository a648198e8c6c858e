"""Where names are looked up: in the project's modules, a notebook's cells and the functions around a step."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prefect_agentcore._sources._origins import is_project_code
from prefect_agentcore._sources._references import Import
from prefect_agentcore._sources._scopes import Scope, scope_of
from prefect_agentcore._sources._texts import (
    cells,
    is_cell,
    namespace_of,
    project_modules,
    text_of,
    text_on_disk,
)

_INIT = "__init__.py"


@dataclass(eq=False)
class Place:
    """A scope in a file.

    Attributes:
        module: What a person calls the file. It is empty for a cell.
        namespace: Its globals, if it has run. A function's body has none.
        outer: The scope around a function's body, or the cell that ran before this one.
        notebook: All the cells, oldest first, if it is one of them.
    """

    filename: str
    scope: Scope
    module: str = ""
    namespace: dict[str, Any] = field(default_factory=dict)
    outer: Place | None = None
    notebook: list[Place] = field(default_factory=list)

    @property
    def when_called(self) -> Place:
        """Where its functions find their globals. In a notebook, a later cell may have defined them anew."""
        return self.notebook[-1] if self.notebook else self


class Places:
    """The project's modules as they are at one moment. Finding one never imports it."""

    def __init__(self) -> None:
        self._by_file: dict[str, Place] = {}
        self._notebooks: dict[int, list[Place]] = {}
        self._packages: dict[tuple[str, str], list[str]] = {}
        self._bodies: dict[tuple[Place, Scope], Place] = {}

    @cached_property
    def imported(self) -> dict[str, dict[str, Any]]:
        return project_modules()

    def of_file(self, filename: str, namespace: dict[str, Any] | None = None) -> Place:
        """Of a module or a cell. `namespace` is its globals, where the caller knows them."""
        if namespace is not None and is_cell(filename):
            return self._cell(filename, namespace)
        if filename not in self._by_file:
            names = self.imported.get(filename, {}) if namespace is None else namespace
            text = text_of(filename) if names else text_on_disk(filename)
            self._by_file[filename] = Place(filename, scope_of(text), _module_name(filename), names)
        return self._by_file[filename]

    def inside(self, outer: Place, body: Scope) -> Place:
        """Of the body of a function that `outer` defines."""
        place = Place(outer.filename, body, outer.module, outer=outer.when_called)
        return self._bodies.setdefault((outer, body), place)

    def starting_points(self, imported: Import, place: Place) -> tuple[list[Place], tuple[str, ...]]:
        """The project's modules that an import starts from, and the names that lead on from there."""
        folder = os.path.dirname(place.filename)
        if imported.level:
            package = os.path.normpath(os.path.join(folder, *[os.pardir] * (imported.level - 1)))
            return [self.of_file(os.path.join(package, _INIT))], imported.path
        key = imported.path[0], folder
        if key not in self._packages:
            self._packages[key] = [name for name in _files_of(*key) if is_project_code(name)]
        return [self.of_file(name) for name in self._packages[key]], imported.path[1:]

    def submodule(self, package: Place, name: str) -> Place | None:
        folder, file = os.path.split(package.filename)
        if file != _INIT:
            return None
        path = os.path.join(folder, name)
        if os.path.isfile(f"{path}.py"):
            return self.of_file(f"{path}.py")
        return self.of_file(os.path.join(path, _INIT)) if os.path.isdir(path) else None

    def _cell(self, filename: str, namespace: dict[str, Any]) -> Place:
        notebook = self._notebooks.setdefault(id(namespace), [])
        if not notebook:
            for name in cells():
                _add_cell(notebook, name, namespace)
        for cell in reversed(notebook):
            if cell.filename == filename:
                return cell
        return _add_cell(notebook, filename, namespace)


def _add_cell(notebook: list[Place], filename: str, namespace: dict[str, Any]) -> Place:
    before = notebook[-1] if notebook else None
    notebook.append(Place(filename, scope_of(text_of(filename)), "", namespace, before, notebook))
    return notebook[-1]


def _files_of(package: str, near: str) -> list[str]:
    """A top-level module's file. A namespace package has one for each folder, though none exists."""
    if package in sys.modules:
        names = namespace_of(sys.modules[package]) if sys.modules[package] else {}
        file, folders = names.get("__file__"), names.get("__path__")
    else:
        spec = None
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(package)
        # A script's folder may be on the path only while it is loaded, or while it runs.
        spec = spec or importlib.machinery.PathFinder.find_spec(package, [near])
        file, folders = (spec.origin, spec.submodule_search_locations) if spec else (None, None)
    if isinstance(file, str):
        return [file] if file.endswith(".py") else []
    return [os.path.join(folder, _INIT) for folder in folders or ()]


def _module_name(filename: str) -> str:
    """From the file alone, so that it is the same whether it is imported, loaded by Prefect or run."""
    folder, file = os.path.split(filename)
    parts = [] if file == _INIT else [file.removesuffix(".py")]
    while os.path.basename(folder) and (not parts or os.path.isfile(os.path.join(folder, _INIT))):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts)
