"""Files on their way into an export, and out of it into a replay's folder."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._exports._documents import ExportedFile, Files, as_bytes, as_text
from prefect_agentcore.files import NOT_PROJECT_FILES, Repository

_MAX_COPIED_FILES = 50_000
_MAX_COPIED_BYTES = 2**30


def changed_files(repository: Repository, before: str, after: str) -> Files:
    """The files that differ between two trees, as the second has them."""
    files: Files = {}
    for path, (_, entry) in repository.differences(before, after).items():
        if entry is None:
            files[path] = None
            continue
        content = as_text(repository.content(entry.blob))
        if entry.is_link:
            files[path] = ExportedFile(content=content, kind="link")
        else:
            files[path] = ExportedFile(content=content, kind="executable" if entry.is_executable else "file")
    return files


def write_files(folder: Path, files: Files) -> None:
    """Deletions come first, since a file may take a folder's place."""
    for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
        target = folder / path
        if target.name == ".." or not target.parent.resolve().is_relative_to(folder.resolve()):
            raise InvalidInputError(f"The export names a file outside the work folder: {path!r}.")
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        elif os.path.lexists(target):
            target.unlink()
        if file is None:
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.kind == "link":
            target.symlink_to(file.content)
        else:
            target.write_bytes(as_bytes(file.content))
            target.chmod(0o755 if file.kind == "executable" else 0o644)


def copy_project(source: Path, target: Path) -> None:
    """Copy a work folder, without git's own folder, installed packages, caches and stores."""
    count = size = 0
    for folder, folders, names in os.walk(source):
        folders[:] = set(folders) - _left_out(folder, folders)
        count += len(names)
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
        if count > _MAX_COPIED_FILES or size > _MAX_COPIED_BYTES:
            raise InvalidInputError(
                f"A replay works in a copy of {source}, and that holds over {_MAX_COPIED_FILES:,} files or "
                f"{_MAX_COPIED_BYTES // 2**30} GiB. Give workdir= a folder with just what the steps read."
            )

    def left_out(folder: str, names: list[str]) -> set[str]:
        # The copy itself lies inside a work folder such as /tmp.
        return _left_out(folder, names) | {name for name in names if Path(folder, name) == target.parent}

    shutil.copytree(source, target, symlinks=True, ignore=left_out, dirs_exist_ok=True)


def _left_out(folder: str, names: Collection[str]) -> set[str]:
    return {
        name
        for name in names
        if name == ".git" or NOT_PROJECT_FILES.match(name) or _is_special(Path(folder, name))
    }


def _is_special(path: Path) -> bool:
    return not (path.is_symlink() or path.is_file() or path.is_dir())
