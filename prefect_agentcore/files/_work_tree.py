"""A folder on disk, and its versions in a repository: taking one, and bringing one back."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.files._git import git, join_paths, split_paths
from prefect_agentcore.files._left_out import lies_within, rule_for, why_left_out
from prefect_agentcore.files._repository import EMPTY_TREE, Difference, Repository

MAX_NEW_FILES = 200_000
MAX_NEW_BYTES = 2**30

_PLACEHOLDER = ".agentcore-placeholder"


@dataclass(frozen=True)
class Version:
    """A folder as it was found.

    Attributes:
        left_out: By path, why a file that no rule ignores is not in the tree as it is.
    """

    tree: str
    left_out: Mapping[str, str]


@dataclass(frozen=True)
class WorkTree:
    """A folder, with an index of ours that remembers its last version. One thread uses it at a time.

    Attributes:
        left_alone: Files and folders that stay ignored, whatever becomes of the rules.
    """

    repository: Repository
    path: Path
    index: Path
    left_alone: frozenset[str] = frozenset()

    @classmethod
    def open(cls, repository: Repository, path: Path, like: str = EMPTY_TREE) -> WorkTree:
        """The files of the tree `like` stay tracked, even if a rule has come to ignore them."""
        work_tree = cls(repository, path, repository.unused_name())
        repository.run("read-tree", like, index=work_tree.index)
        return work_tree

    def leaving_alone(self, paths: Collection[str]) -> WorkTree:
        return replace(self, left_alone=frozenset(paths))

    def snapshot(self) -> Version:
        fields = split_paths(self._run("diff-files", "-z", "--name-status"))
        statuses = dict(zip(fields[1::2], fields[::2], strict=True))
        self._forget([path for path, status in statuses.items() if status == "D"])
        changed = [path for path, status in statuses.items() if status != "D"]
        changed += (path for path in self._new_files() if not lies_within(path, self.left_alone))

        left_out = {path: reason for path in changed if (reason := why_left_out(self.path, path))}
        if recorded := [path for path in changed if path not in left_out]:
            self._check_size(recorded)
            self._run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=recorded)
        return Version(self._run("write-tree").decode().strip(), left_out)

    def check_out(self, now: Version, target: str) -> tuple[str, list[str]]:
        """Turn the folder into `target`. `now` is its last snapshot, and an edit since then is refused.

        Gives the tree that it holds, and the paths that stay as they were since an untracked file is there.
        """
        differences = self.repository.differences(now.tree, target)
        blocked = [path for path in differences if path in now.left_out or self._is_taken(path, differences)]
        target = self.repository.with_entries(target, {path: differences[path][0] for path in blocked})
        if target != now.tree:
            # Git takes a link away before it writes below it, so this never writes outside the folder.
            self._run("read-tree", "-m", "-u", now.tree, target)
        return target, blocked

    def ignored(self) -> list[str]:
        """The files and folders that a rule names. What is inside such a folder is not listed."""
        listing = self._run("status", "--porcelain", "-z", "--ignored=matching", "--no-renames", "-uall")
        return [line[3:].removesuffix("/") for line in split_paths(listing) if line.startswith("!! ")]

    def give_own_repository(self, tree: str, hidden: Collection[str]) -> None:
        """A `.git` whose one commit is the folder as it is, so that `git status` works there."""
        own = self.path / ".git"
        for part in ("objects/info", "refs/heads", "info"):
            (own / part).mkdir(parents=True)
        (own / "objects/info/alternates").write_bytes(bytes(self.repository.path / "objects"))
        (own / "HEAD").write_text("ref: refs/heads/main\n")
        (own / "refs/heads/main").write_text(self.repository.commit(tree, message="The step's start") + "\n")
        shutil.copytree(self.repository.path / "info", own / "info", dirs_exist_ok=True)
        with (own / "info/exclude").open("ab") as rules:
            rules.writelines(os.fsencode(f"{rule_for(path)}\n") for path in hidden)
        shutil.copy2(self.index, own / "index")

    def _new_files(self) -> list[str]:
        """Git lists a nested repository by its folder alone, until the index has something inside it."""
        placeholders: list[str] = []
        while True:
            found = split_paths(self._run("ls-files", "-z", "--others", "--exclude-standard"))
            nested = [path + _PLACEHOLDER for path in found if path.endswith("/")]
            if set(nested) <= set(placeholders):
                self._forget(placeholders)
                return [path for path in found if not path.endswith("/")]
            blob = self.repository.store(b"")
            self._run("update-index", "-z", "--index-info", paths=[f"100644 {blob}\t{p}" for p in nested])
            placeholders += nested

    def _forget(self, paths: list[str]) -> None:
        if paths:
            self._run("update-index", "--force-remove", "-z", "--stdin", paths=paths)

    def _is_taken(self, path: str, differences: Mapping[str, Difference]) -> bool:
        """Whether writing this path would replace something that has no copy in the history."""
        old, new = differences[path]
        if old or not new:
            return False
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            place = self.path / parent
            if place.is_symlink() or not place.is_dir():
                return os.path.lexists(place) and str(parent) not in differences
        place = self.path / path
        if place.is_symlink() or not place.is_dir():
            return os.path.lexists(place)
        return any(f"{path}/{inner}" not in differences for inner in files_in(place))

    def _check_size(self, paths: list[str]) -> None:
        places = (os.path.join(self.path, path) for path in paths)
        sizes = (os.lstat(place).st_size for place in places if os.path.lexists(place))
        if len(paths) > MAX_NEW_FILES or sum(sizes) > MAX_NEW_BYTES:
            raise InvalidInputError(
                f"track_files records at most {MAX_NEW_FILES:,} files and {MAX_NEW_BYTES // 2**30} GB at "
                f"once, and {self.path} has more. Name what is no source in a .gitignore."
            )

    def _run(self, *arguments: str, paths: Collection[str] = ()) -> bytes:
        variables = {
            "GIT_DIR": str(self.repository.path),
            "GIT_WORK_TREE": str(self.path),
            "GIT_INDEX_FILE": str(self.index),
        }
        return git(arguments, cwd=self.path, variables=variables, stdin=join_paths(paths))


def files_in(folder: Path) -> list[str]:
    """The paths of all but the folders, at any depth. Links are listed, and not followed."""
    found, pending = [], [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    found.append(prefix + entry.name)
    return found
