"""Making a change to a tree that is not the one it was made from."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from prefect_agentcore.files._git import split_paths
from prefect_agentcore.files._repository import Entry, Repository

_MARKED = re.compile(r"^<{7} \w{40}.*?\n(.*?)^={7}\r?\n(.*?)^>{7} \w{40}.*?\n", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Merge:
    """A tree, and the paths that both sides changed in ways that do not fit together."""

    tree: str
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Clash:
    """Lines that both sides changed. `line` is where they start in the tree that the change was made to."""

    line: int
    in_tree: str
    in_change: str


def merge(repository: Repository, tree: str, before: str, after: str) -> Merge:
    """`tree` with the change from `before` to `after`. Conflicts are left marked, as git marks them."""
    if tree == before:
        return Merge(after)
    if after in (before, tree):
        return Merge(tree)
    base = repository.commit(before)
    sides = repository.commit(tree, [base]), repository.commit(after, [base])
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    merged, *conflicts = split_paths(repository.run("merge-tree", *options, *sides, exit_codes=(0, 1)))
    # Where a file and a folder want one name, git calls the file NAME~COMMIT.
    paths = (path.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for path in conflicts)
    return Merge(merged, tuple(dict.fromkeys(paths)))


def merge_favouring(
    repository: Repository, tree: str, before: str, after: str, change_wins: Callable[[str], bool]
) -> Merge:
    """As `merge`, but each conflict goes to one side: line by line in text, and otherwise as a whole."""
    attempt = merge(repository, tree, before, after)
    if not attempt.conflicts:
        return attempt
    in_tree = repository.differences(before, tree)
    entries: dict[str, Entry | None] = {}
    for path, (base, theirs) in repository.differences(before, after).items():
        if path not in in_tree:
            entries[path] = theirs
            continue
        ours = in_tree[path][1]
        winner = theirs if change_wins(path) else ours
        if base and ours and theirs and winner and not (base.is_link or ours.is_link or theirs.is_link):
            blob = _merged_lines(repository, (ours, base, theirs), change_wins(path))
            winner = Entry(theirs.mode if ours.mode == base.mode else ours.mode, blob or winner.blob)
        entries[path] = winner
    return Merge(repository.with_entries(tree, entries), attempt.conflicts)


def clashes(repository: Repository, marked: str, path: str) -> list[Clash]:
    """Those in a file of a tree that `merge` gave. There are none if it is no text, or was deleted."""
    if path not in repository.paths(marked):
        return []
    text = repository.content(f"{marked}:{path}").decode(errors="replace")
    found, line, position = [], 1, 0
    for match in _MARKED.finditer(text):
        line += text.count("\n", position, match.start())
        found.append(Clash(line, match[1], match[2]))
        line, position = line + match[1].count("\n"), match.end()
    return found


def _merged_lines(repository: Repository, sides: tuple[Entry, Entry, Entry], theirs_win: bool) -> str | None:
    """The blob's id. None if a side is no text."""
    contents = [repository.content(side.blob) for side in sides]
    if any(b"\0" in content for content in contents):
        return None
    files = [repository.unused_name() for _ in sides]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    merged = repository.run(
        "merge-file", "--stdout", "--theirs" if theirs_win else "--ours", *map(str, files)
    )
    for file in files:
        file.unlink()
    return repository.store(merged)
