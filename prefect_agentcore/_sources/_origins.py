"""Whose code a file holds: the project's, a library's or Python's."""

import enum
import os
import sysconfig
from functools import lru_cache
from pathlib import PurePath

TEMPLATE_LIBRARIES = frozenset({"jinja2", "mako"})
"""They keep what they load, so only the first step that uses a template opens its file."""

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(sysconfig.__file__), "").removesuffix(f"sysconfig{os.sep}")
_THIS_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_HOUSEKEEPERS = (
    "linecache.py",
    "logging",
    "platform.py",
    os.path.join("ctypes", "util.py"),
    os.path.join("importlib", "metadata"),
)

_installed_projects: set[str] = set()


class Origin(enum.Enum):
    """Where code comes from, which says on whose behalf it opens a file."""

    PROJECT = enum.auto()
    LIBRARY = enum.auto()
    TEMPLATES = enum.auto()
    ENGINE = enum.auto()
    """Prefect, or this package."""
    STANDARD = enum.auto()
    HOUSEKEEPING = enum.auto()
    """The parts of Python that import modules, print tracebacks and the like."""


@lru_cache(maxsize=2**14)
def origin_of(filename: str) -> Origin:
    """Of a code object's `co_filename`, or of a module's file. A notebook's cell is the project's."""
    if filename == "<frozen importlib._bootstrap>":
        return Origin.HOUSEKEEPING
    if filename.startswith(("<frozen ", "<string>")):
        return Origin.STANDARD
    if filename.startswith(_THIS_PACKAGE):
        return Origin.ENGINE
    if package := installed_package(filename):
        if package in _installed_projects:
            return Origin.PROJECT
        if package in TEMPLATE_LIBRARIES:
            return Origin.TEMPLATES
        return Origin.ENGINE if package == "prefect" else Origin.LIBRARY
    if filename.startswith(_STANDARD_LIBRARY):
        is_housekeeper = filename.startswith(_HOUSEKEEPERS, len(_STANDARD_LIBRARY))
        return Origin.HOUSEKEEPING if is_housekeeper else Origin.STANDARD
    return Origin.PROJECT


def is_project_code(filename: str) -> bool:
    return origin_of(filename) is Origin.PROJECT


def installed_package(filename: str) -> str | None:
    """The name of the file or folder in `site-packages` that holds it."""
    parts = PurePath(filename).parts
    for index in reversed(range(len(parts) - 1)):
        if parts[index] in _PACKAGE_FOLDERS:
            return parts[index + 1]
    return None


def count_as_project(package: str) -> None:
    _installed_projects.add(package)
    origin_of.cache_clear()
