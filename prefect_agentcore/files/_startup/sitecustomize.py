"""Makes a Python that works in a step's private folder import the project from there.

An editable install names the real folder. Python runs this file as it starts, since its folder is on
`PYTHONPATH` or a private folder's virtual environment names it. It may be any Python 3, without our package.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

ORIGIN_LINK = "copy-of"
"""It lies beside a private folder, and points to the real one."""


class CopyFinder:
    """Finds a top-level module as usual, and gives the copy's if it is one of the real folder's."""

    def __init__(self, real: str, copy: str) -> None:
        self.real = os.path.join(real, "")
        self.copy = copy

    def moved(self, path: str) -> str:
        resolved = os.path.join(os.path.realpath(path), "")
        is_installed = "-packages" + os.sep in resolved or resolved.startswith(
            os.path.join(sys.base_prefix, "lib")
        )
        if is_installed or not resolved.startswith(self.real):
            return path
        return os.path.normpath(os.path.join(self.copy, resolved[len(self.real) :]))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if path is not None:  # A package's modules are looked for where the package is.
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        others = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec and spec.has_location and spec.origin and self.moved(spec.origin) != spec.origin:
            return spec_from_file_location(name, self.moved(spec.origin))
        if spec and spec.submodule_search_locations and not spec.has_location:
            moved = [self.moved(place) for place in spec.submodule_search_locations]
            if moved != list(spec.submodule_search_locations):
                spec.submodule_search_locations = moved
        return spec


def find_copy() -> CopyFinder | None:
    """For the private folder around the current folder, the interpreter or an argument."""
    for path in (".", *getattr(sys, "orig_argv", [sys.executable])):
        folder = os.path.abspath(path)
        while folder != os.path.dirname(folder):
            link = os.path.join(os.path.dirname(folder), ORIGIN_LINK)
            if os.path.islink(link) and os.path.basename(os.readlink(link)) == os.path.basename(folder):
                return CopyFinder(os.readlink(link), folder)
            folder = os.path.dirname(folder)
    return None


def run_the_hidden_one() -> None:
    """The system or the project may have a `sitecustomize` of its own."""
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if finder := find_copy():
    sys.path[:] = map(finder.moved, sys.path)
    sys.meta_path.insert(0, finder)
if __name__ == "sitecustomize":
    run_the_hidden_one()
