"""A bare git repository of ours. A version of a folder is a tree in it, named by its id."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore.files._git import git, join_paths, require_git, split_paths

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

_LINK_MODE = "120000"
_EXECUTABLE_MODE = "100755"
_NO_MODE = "000000"
_NO_BLOB = "0" * 40
_MAX_LOOSE_PACK_BYTES = 2**18
"""A smaller pack is taken apart, since git slows down when it has thousands."""
_CONFIG = """
[core]
    fsync = none
    looseCompression = 1
    quotePath = false
    excludesFile =
    attributesFile =
[merge]
    directoryRenames = false
[pack]
    threads = 1
"""
# These outrank a project's `.gitattributes`, so every byte is stored and merged as it is.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !merge !diff !conflict-marker-size\n"


@dataclass(frozen=True)
class Entry:
    """A file or a link in a tree."""

    mode: str
    blob: str

    @property
    def is_link(self) -> bool:
        return self.mode == _LINK_MODE

    @property
    def is_executable(self) -> bool:
        return self.mode == _EXECUTABLE_MODE


Difference = tuple[Entry | None, Entry | None]
"""What a path was, and what it is. None where there is nothing."""


@dataclass(frozen=True)
class Repository:
    """Threads and processes may share one."""

    path: Path

    @classmethod
    def create(cls, path: Path) -> Repository:
        require_git()
        (path / "info").mkdir(parents=True)
        repository = cls(path)
        repository.run("init", "--bare", "--quiet", "--template=")
        with (path / "config").open("a") as config:
            config.write(_CONFIG)
        (path / "info" / "attributes").write_text(_ATTRIBUTES)
        return repository

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        index: Path | None = None,
        exit_codes: Collection[int] = (0,),
    ) -> bytes:
        variables = {"GIT_DIR": str(self.path)}
        if index:
            variables["GIT_INDEX_FILE"] = str(index)
        return git(arguments, cwd=self.path, variables=variables, stdin=stdin, exit_codes=exit_codes)

    def ignore(self, rules: bytes) -> None:
        """For every folder, besides its own `.gitignore` files."""
        (self.path / "info" / "exclude").write_bytes(rules)

    def unused_name(self) -> Path:
        """For an index or another passing file."""
        return self.path / f"scratch-{uuid.uuid4().hex}"

    def paths(self, tree: str) -> list[str]:
        return split_paths(self.run("ls-tree", "-r", "-z", "--name-only", tree))

    def content(self, name: str) -> bytes:
        """Of a blob, given its id or `TREE:PATH`."""
        return self.run("cat-file", "blob", name)

    def store(self, content: bytes) -> str:
        """Gives the blob's id."""
        return self.run("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def differences(self, before: str, after: str) -> dict[str, Difference]:
        """By path. A rename is a deletion and an addition."""
        if before == after:
            return {}
        fields = split_paths(self.run("diff-tree", "-r", "-z", "--no-renames", before, after))
        found = {}
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = summary.removeprefix(":").split()
            found[path] = _entry(old_mode, old_blob), _entry(new_mode, new_blob)
        return found

    def patch(self, before: str, after: str) -> bytes:
        """As `git apply` takes it."""
        return self.run("diff-tree", "--patch", "--binary", "--find-renames", before, after)

    def readable_patch(self, before: str, after: str) -> str:
        return self.run("diff-tree", "--patch", "--find-renames", before, after).decode(errors="replace")

    def with_entries(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """The tree with these paths set or removed."""
        if not entries:
            return tree
        removed = [f"0 {_NO_BLOB}\t{path}" for path, entry in entries.items() if entry is None]
        added = [f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items() if entry]
        index = self.unused_name()
        self.run("read-tree", tree, index=index)
        self.run("update-index", "-z", "--index-info", stdin=join_paths(removed + added), index=index)
        changed = self.run("write-tree", index=index).decode().strip()
        index.unlink()
        return changed

    def commit(self, tree: str, parents: Iterable[str] = (), message: str = "") -> str:
        """Git merges, packs and blames commits, so trees are wrapped in one when it is asked to."""
        options = [option for parent in parents for option in ("-p", parent)]
        return self.run("commit-tree", *options, tree, stdin=message.encode()).decode().strip()

    def pack(self, trees: Iterable[str], known: Iterable[str]) -> bytes:
        """What `trees` hold beyond the `known` ones, as differences from those."""
        parents = [self.commit(tree) for tree in known]
        revisions = [self.commit(tree, parents, "new") for tree in trees] + [f"^{each}" for each in parents]
        options = ("--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet")
        return self.run("pack-objects", *options, stdin="".join(f"{each}\n" for each in revisions).encode())

    def unpack(self, pack: bytes) -> None:
        """Take a pack in. Those of the trees that it was made against must come first."""
        if len(pack) <= _MAX_LOOSE_PACK_BYTES:
            self.run("unpack-objects", "-q", stdin=pack)
        else:
            self.run("index-pack", "--stdin", "--fix-thin", stdin=pack)


def _entry(mode: str, blob: str) -> Entry | None:
    return None if mode == _NO_MODE else Entry(mode, blob)
