"""Reading a repository. No command here writes to it, or runs its hooks or filters."""

import io
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from prefect_agentcore.errors import InvalidInputError

_COMMITS_BACK = 20
_NOT_THE_PROJECT = ("pyvenv.cfg", "CACHEDIR.TAG")
# Git sets these for its hooks, and they would override the folder that we name.
_OVERRIDES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(InvalidInputError):
    """Git is missing, or refused a command."""


def find_root(folder: str) -> str:
    """The top of the working tree that holds `folder`."""
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise InvalidInputError(f"{folder} is not a folder. Give the path of a git checkout.")
    try:
        return _line(path, "rev-parse", "--show-toplevel")
    except GitError as error:
        raise InvalidInputError(
            f"Cannot review {path.resolve()}, which must be a git checkout. {error}"
        ) from None


def find_base(root: Path, since: str | None) -> dict[str, str | None]:
    """What to compare with: `since`, the latest tag before HEAD, an earlier commit, or else nothing."""
    ref = since or _latest_tag(root) or _earlier_commit(root)
    if ref is None:
        return {"since": None, "commit": None}
    try:
        commit = _line(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitError:
        shallow = _line(root, "rev-parse", "--is-shallow-repository") == "true"
        advice = "The clone is shallow: run `git fetch --unshallow --tags`." if shallow else "Check the name."
        raise InvalidInputError(f"{root} has no tag, branch or commit {ref!r}. {advice}") from None
    return {"since": ref, "commit": commit}


@dataclass(frozen=True)
class Comparison:
    """The working tree at `root`, and the commit that it is compared with."""

    root: Path
    commit: str | None

    def old_files(self, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        """The content, at the commit, of each file whose name has one of these endings."""
        blobs = {path: blob for path, blob in self._blobs.items() if path.endswith(suffixes)}
        request = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        answer = io.BytesIO(_git(self.root, "cat-file", "--batch", stdin=request))
        files = {}
        for path in blobs:
            size = answer.readline().split()[-1]
            if not size.isdigit():
                raise GitError(f"This clone lacks the content of {path} at {self.commit}. Use a full clone.")
            files[path] = answer.read(int(size) + 1)[:-1]
        return files

    def new_files(self, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        """The same for the working tree, with files that are not yet added and without ignored ones."""
        paths = (path for path in self._working_paths if path.endswith(suffixes))
        files = {path: self.root / path for path in paths}
        try:
            return {path: f.read_bytes() for path, f in files.items() if f.is_file() and not f.is_symlink()}
        except OSError as error:
            raise InvalidInputError(f"Cannot read {error.filename}: {error.strerror}.") from None

    @cached_property
    def paths(self) -> frozenset[str]:
        """Every path on either side."""
        return frozenset([*self._blobs, *self._working_paths])

    @cached_property
    def _blobs(self) -> dict[str, str]:
        listing = _names(self.root, "ls-tree", "-r", "-z", self.commit) if self.commit else []
        entries = (entry.split("\t", 1) for entry in listing)
        # Regular files have a mode that starts with 100; links and submodules do not.
        blobs = {path: details.split()[2] for details, path in entries if details.startswith("100")}
        return {path: blobs[path] for path in _own(list(blobs))}

    @cached_property
    def _working_paths(self) -> list[str]:
        return _own(_names(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))


def _own(paths: list[str]) -> list[str]:
    """Leave out environments and caches that nobody told git to ignore."""
    splits = (path.rpartition("/") for path in paths)
    foreign = tuple(f"{folder}/" for folder, _, name in splits if name in _NOT_THE_PROJECT)
    return sorted({path for path in paths if not path.startswith(foreign) and "node_modules/" not in path})


def _latest_tag(root: Path) -> str | None:
    try:
        at_head = [f"--exclude={tag}" for tag in _line(root, "tag", "--points-at", "HEAD").split()]
        return _line(root, "describe", "--tags", "--abbrev=0", *at_head, "HEAD")
    except GitError:
        return None


def _earlier_commit(root: Path) -> str | None:
    try:
        listing = _line(
            root, "rev-list", "--first-parent", "--abbrev-commit", f"-{_COMMITS_BACK + 1}", "HEAD", "--"
        )
    except GitError:
        return None
    earlier = listing.split()[1:]
    return earlier[-1] if earlier else None


def _line(root: Path, *arguments: str) -> str:
    return os.fsdecode(_git(root, *arguments)).removesuffix("\n")


def _names(root: Path, *arguments: str) -> list[str]:
    # A name that is not UTF-8 cannot be imported, and could not be stored as JSON.
    names = _git(root, *arguments).decode(errors="replace").split("\0")[:-1]
    return [name for name in names if "\ufffd" not in name]


def _git(root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["git", "-C", str(root), "-c", "core.fsmonitor=false", *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, check=False)
    except FileNotFoundError:
        raise GitError("Git is not installed, or is not on PATH.") from None
    if done.returncode:
        raise GitError(f"Git says: {done.stderr.decode(errors='replace').strip().removeprefix('fatal: ')}")
    return done.stdout
