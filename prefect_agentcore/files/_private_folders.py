"""The copies of the work folder in which steps run that can run beside another."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import any_of, decode, encode
from prefect_agentcore.files._installed import lend
from prefect_agentcore.files._left_out import CACHE
from prefect_agentcore.files._repository import Repository
from prefect_agentcore.files._work_tree import Version, WorkTree, files_in

_LOAN = "loan.json"
_ORIGIN_LINK = "copy-of"
"""`_startup/sitecustomize.py` looks for it."""
_BUILD_OUTPUT = any_of("build dist out target htmlcov coverage .coverage .next .tox .nox .agentcore *.log")
"""Steps that shared these would overwrite each other's."""


@dataclass(frozen=True, kw_only=True)
class Loan:
    """Who has a folder, and what it was given. It lies beside the folder, for the turn after a kill.

    Attributes:
        stand_ins: The time of each file or link that stands in for one of the real folder's.
    """

    label: str
    tree: str
    stand_ins: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Outputs:
    """What a step left in its folder that is not recorded, and where that has been moved to."""

    paths: list[str]
    kept_in: Path


class PrivateFolders:
    """A run's private folders. One that is given back is renamed for the next step, which spares a copy.

    Args:
        home: Where they lie, and what is kept of them.
        real: The work folder.
    """

    def __init__(self, repository: Repository, home: Path, real: Path) -> None:
        self._repository = repository
        self._home = home
        self._real = real
        self._spare: list[tuple[WorkTree, Version]] = []

    def open(self, name: str, label: str, tree: str, shared: Collection[str]) -> WorkTree:
        """The folder of this name, with `tree` and the real folder's untracked files that are `shared`."""
        path = self._home / "steps" / name / self._real.name
        path.parent.mkdir(parents=True)
        (path.parent / _ORIGIN_LINK).symlink_to(self._real)
        try:
            spare, now = self._spare.pop()
        except IndexError:
            path.mkdir()
            folder = WorkTree.open(self._repository, path)
            now = folder.snapshot()
        else:
            spare.path.rename(path)
            folder = replace(spare, path=path, left_alone=frozenset())
        folder.check_out(now, tree)

        lent = [each for each in shared if self._can_lend(each, path)]
        for each in lent:
            (path / each).parent.mkdir(parents=True, exist_ok=True)
            lend(each, self._real, path)
        files = (file for each in lent for file in _files_at(path, each))
        stand_ins = {file: (path / file).lstat().st_mtime_ns for file in files}
        folder.give_own_repository(tree, lent)
        loan = Loan(label=label, tree=tree, stand_ins=stand_ins)
        (path.parent / "loan.new").write_bytes(encode(loan))
        (path.parent / "loan.new").rename(path.parent / _LOAN)
        return folder.leaving_alone(lent)

    def left_behind(self) -> list[tuple[WorkTree, Loan]]:
        """The folders of steps that were killed. Give them back before any is opened."""
        found = []
        for place in list(self._home.glob("steps/*")):
            paths = [path for path in place.iterdir() if path.is_dir() and not path.is_symlink()]
            if paths and (place / _LOAN).exists():
                loan = _loan_of(paths[0])
                folder = WorkTree.open(self._repository, paths[0], loan.tree)
                found.append((folder.leaving_alone(loan.stand_ins), loan))
            else:  # No step had begun there.
                shutil.rmtree(place)
        self.remove_spares()
        return found

    def give_back(self, folder: WorkTree, *, reusable: bool) -> Outputs:
        """Take away a folder whose tracked files have been stored."""
        now = folder.snapshot()
        tracked = set(self._repository.paths(now.tree)) - now.left_out.keys()
        lent = _loan_of(folder.path).stand_ins
        shutil.rmtree(folder.path / ".git", ignore_errors=True)
        untracked = [path for path in files_in(folder.path) if path not in tracked]
        outputs = Outputs([], self._home / "kept" / f"{folder.path.parent.name}-{uuid.uuid4().hex[:6]}")
        for path in untracked:
            place = folder.path / path
            if any(map(CACHE.match, path.split("/"))) or lent.get(path) == place.lstat().st_mtime_ns:
                place.unlink()
            else:
                outputs.paths.append(path)
                (outputs.kept_in / path).parent.mkdir(parents=True, exist_ok=True)
                place.rename(outputs.kept_in / path)

        if reusable and not now.left_out:
            _remove_empty_folders(folder.path)
            spare = self._home / "spare" / uuid.uuid4().hex
            spare.parent.mkdir(exist_ok=True)
            self._spare.append((replace(folder, path=folder.path.rename(spare)), now))
        shutil.rmtree(folder.path.parent)
        return outputs

    def remove_spares(self) -> None:
        self._spare.clear()
        shutil.rmtree(self._home / "spare", ignore_errors=True)

    def _can_lend(self, path: str, copy: Path) -> bool:
        name, parents = PurePosixPath(path).name, PurePosixPath(path).parents
        if CACHE.match(name) or _BUILD_OUTPUT.match(name) or self._home.is_relative_to(self._real / path):
            return False
        places = (copy / parent for parent in parents)
        is_blocked = any(place.is_symlink() or place.is_file() for place in places)
        return os.path.lexists(self._real / path) and not (is_blocked or os.path.lexists(copy / path))


def _loan_of(folder: Path) -> Loan:
    return decode(Loan, (folder.parent / _LOAN).read_bytes(), str(folder.parent / _LOAN))


def _files_at(folder: Path, path: str) -> list[str]:
    if (folder / path).is_symlink():
        return [path]
    return [f"{path}/{inner}" for inner in files_in(folder / path)]


def _remove_empty_folders(top: Path) -> None:
    for folder, _, files in os.walk(top, topdown=False):
        if not files and folder != str(top) and not os.listdir(folder):
            os.rmdir(folder)
