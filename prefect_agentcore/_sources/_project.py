"""The project's folders, and names for its files that still hold when it is moved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from prefect_agentcore._common import SECRET_FILES, SECRET_FOLDERS, any_of
from prefect_agentcore._sources._origins import installed_package
from prefect_agentcore.results import MISSING, file_digest

_BESIDE_THE_CODE = "project:"
_ROOT_MARKERS = ("pyproject.toml", "prefect.yaml", "setup.py", ".git")
_SYSTEM_FOLDERS = frozenset({"dev", "etc", "opt", "proc", "root", "run", "sys", "tmp", "usr", "var"})
_LEFT_OUT_IF_HOLDING = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
_LEFT_OUT_FOLDERS = any_of(
    ".git .agentcore .prefect node_modules site-packages dist-packages __pycache__ .*cache* cache"
)


class Project:
    """Where a pipeline's inputs may lie: its work folder, and the folders around its code.

    A file in the work folder is named by its path from there, as a watched one is. Any other is named by
    its path from the pipeline's own file.

    Args:
        home: The folder of the file that declares the pipeline.
        stores: Local folders that hold runs or artifacts.
        twin: Where the work folder's files are in this copy of the project, if the run began in another.
    """

    def __init__(
        self, home: str, workdir: Path, stores: Sequence[Path] = (), twin: str | None = None
    ) -> None:
        self._home = home
        self._workdir = os.path.abspath(workdir)
        self._twin = twin
        self._stores = [spelling for store in stores for spelling in _spellings(store)]
        self._folders: dict[str, tuple[str | None, bool]] = {}

    def in_folder(self, workdir: Path) -> Project:
        """The same project, as a step sees it that has a copy of the work folder."""
        return Project(self._home, workdir, [Path(store) for store in self._stores])

    def name_of(self, path: str) -> str | None:
        """Of the file at an absolute path. None if it lies outside the project."""
        folder, _, file = path.rpartition(os.sep)
        prefix, _ = self._folder(folder)
        return None if prefix is None else prefix + file

    def input_name(self, path: str) -> str | None:
        """As `name_of`, but None also for the store, packages, caches and files that hold secrets."""
        folder, _, file = path.rpartition(os.sep)
        prefix, holds_inputs = self._folder(folder)
        if prefix is None or not holds_inputs or SECRET_FILES.match(file) or file.endswith(".pyc"):
            return None
        return prefix + file

    def path_of(self, name: str) -> str:
        if name.startswith(_BESIDE_THE_CODE):
            return os.path.normpath(os.path.join(self._home, name.removeprefix(_BESIDE_THE_CODE)))
        return os.path.join(self._workdir, name)

    def from_root(self, name: str) -> str:
        """The path that a glob is matched against: from the work folder, or else from the project's root."""
        if name.startswith(_BESIDE_THE_CODE):
            return Path(os.path.relpath(self.path_of(name), root_of(self._home))).as_posix()
        return name

    def digest_of(self, name: str) -> str:
        return file_digest(self.path_of(name))

    def digests_of(self, name: str) -> set[str]:
        """What a step would read now. With a twin it may be either file. A missing one gives none."""
        digests = {self.digest_of(name)}
        if self._twin and not name.startswith(_BESIDE_THE_CODE):
            digests.add(file_digest(os.path.join(self._twin, name)))
        return digests - {MISSING}

    def _folder(self, folder: str) -> tuple[str | None, bool]:
        """What the names of its files start with, and whether they can be inputs."""
        if folder not in self._folders:
            self._folders[folder] = self._place(os.path.join(folder, ""))
        return self._folders[folder]

    def _place(self, folder: str) -> tuple[str | None, bool]:
        is_stored = folder.startswith(tuple(self._stores))
        for base in _spellings(self._workdir):
            if folder.startswith(base) and (_holds_inputs(base, folder) or not self._in_root(folder)):
                return _prefix(folder, base), _holds_inputs(base, folder) and not is_stored
        for home, root in zip(_spellings(self._home), _spellings(root_of(self._home)), strict=True):
            if folder.startswith(root):
                return _BESIDE_THE_CODE + _prefix(folder, home), _holds_inputs(root, folder) and not is_stored
        return None, False

    def _in_root(self, folder: str) -> bool:
        """Whether it belongs to a project that is installed inside the work folder."""
        root = root_of(self._home)
        return bool(installed_package(root)) and folder.startswith(_spellings(root))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_folders": {}}


def shown(name: str) -> str:
    """A file's name as a person would write it."""
    return name.removeprefix(_BESIDE_THE_CODE)


def home_of(filename: str) -> str:
    """The folder of a source file. A notebook's is the current one."""
    return os.path.dirname(os.path.abspath(filename)) if os.path.isfile(filename) else os.getcwd()


@lru_cache(maxsize=256)
def root_of(home: str) -> str:
    """The nearest folder around `home` that is marked as a project's, or else its import root."""
    folders = [Path(home), *Path(home).parents]
    if package := installed_package(os.path.join(home, "module")):
        return next((str(folder) for folder in reversed(folders) if folder.name == package), home)
    for folder in folders[:-1]:
        if folder != Path.home() and any((folder / marker).exists() for marker in _ROOT_MARKERS):
            return str(folder)
    return str(next(folder for folder in folders if not (folder / "__init__.py").exists()))


def portable(text: str, home: str) -> str:
    """`text`, unless it is an absolute path within the project. That is given from `home`."""
    if os.path.join(text, "").startswith(_spellings(root_of(home))) and "\n" not in text:
        return _BESIDE_THE_CODE + os.path.relpath(os.path.realpath(text), os.path.realpath(home))
    return text


@lru_cache(maxsize=256)
def _spellings(folder: str | Path) -> tuple[str, str]:
    """As it is given, and with its links resolved. Both end in a separator."""
    return os.path.join(os.path.abspath(folder), ""), os.path.join(os.path.realpath(folder), "")


def _prefix(folder: str, base: str) -> str:
    return "" if folder == base else Path(os.path.relpath(folder, base)).as_posix() + "/"


def _holds_inputs(base: str, folder: str) -> bool:
    inner = Path(folder).relative_to(base).parts
    if not inner:
        return True
    # A container's work folder may be `/`, and a person's may be their home.
    if Path(base) == Path(base).parent and inner[0] in _SYSTEM_FOLDERS:
        return False
    if Path(base) == Path.home() and inner[0].startswith("."):
        return False
    for depth, name in enumerate(inner, 1):
        marks = (os.path.join(base, *inner[:depth], marker) for marker in _LEFT_OUT_IF_HOLDING)
        if _LEFT_OUT_FOLDERS.match(name) or SECRET_FOLDERS.match(name) or any(map(os.path.exists, marks)):
            return False
    return True
