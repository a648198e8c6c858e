"""Making a change to a tree that is not the one it was made from."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from prefect_agentcore.files._git import split_paths
from prefect_agentcore.files._lines import merge_lines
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
    repository: Repository,
    tree: str,
    before: str,
    after: str,
    *,
    tree_wins: Collection[str] = (),
    has_it_already: Collection[str] = (),
) -> Merge:
    """As `merge`, but it always gives a usable tree. Its conflicts are the paths where one side gave way.

    Args:
        tree_wins: The paths where the change gives way. Elsewhere the tree does.
        has_it_already: The paths where the tree holds a later form of the change, which must not be doubled.
    """
    attempt = merge(repository, tree, before, after)
    if not attempt.conflicts:
        return attempt
    in_tree = repository.differences(before, tree)
    entries: dict[str, Entry | None] = {}
    overlaps = []
    for path, (base, theirs) in repository.differences(before, after).items():
        entries[path] = theirs
        if path in in_tree and (ours := in_tree[path][1]) != theirs:
            sides = (theirs, ours) if path in tree_wins else (ours, theirs)
            entries[path], has_overlap = _merged_file(repository, base, *sides, path not in has_it_already)
            if has_overlap:
                overlaps.append(path)
    return Merge(repository.with_entries(tree, entries), tuple(overlaps))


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


def _merged_file(
    repository: Repository, base: Entry | None, loser: Entry | None, winner: Entry | None, keep_both: bool
) -> tuple[Entry | None, bool]:
    """Text is merged by line, and a missing file counts as empty. Of anything else the winner's stays."""
    sides = (base, loser, winner)
    texts = [repository.content(side.blob) if side else b"" for side in sides]
    if winner is None or any(side and side.is_link for side in sides) or any(b"\0" in text for text in texts):
        return winner, True
    merged, has_overlap = merge_lines(repository, *texts, keep_both=keep_both)
    mode = loser.mode if base and loser and winner.mode == base.mode else winner.mode
    return Entry(mode, repository.store(merged)), has_overlap
