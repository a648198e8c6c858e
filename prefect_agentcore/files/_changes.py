"""What a step or a person did to the work folder. These are stored: see docs/formats.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from prefect_agentcore.files._git import split_paths
from prefect_agentcore.files._repository import Repository


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A version of the folder within a step, and what led to it.

    Attributes:
        tool: The tool that was running. Empty for the step's own code.
        call: The number of that call, from 1, among the step's that may edit files.
        key: That of the call, if it ended here.
    """

    tree: str
    tool: str = ""
    call: int = 0
    key: str = ""


@dataclass(frozen=True, kw_only=True)
class ChangedFile:
    """One file that differs between two trees. A binary one has no lines."""

    path: str
    change: Literal["added", "changed", "deleted"]
    lines_added: int = 0
    lines_removed: int = 0
    blob: str = ""
    """Names its content."""

    @property
    def lines(self) -> str:
        """As in `+3 -1`."""
        return f"+{self.lines_added} -{self.lines_removed}" if self.lines_added or self.lines_removed else ""


@dataclass(frozen=True, kw_only=True)
class FileChange:
    """What one execution of a step did.

    Attributes:
        edits: How many outside edits there had been when it began.
        count: How many files differ.
        listed: The first of those, and `excerpt` the start of their patch. Pages need no git for them.
    """

    before: str
    after: str
    edits: int = 0
    marks: tuple[Mark, ...] = ()
    count: int = 0
    listed: tuple[ChangedFile, ...] = ()
    excerpt: str = ""


@dataclass(frozen=True, kw_only=True)
class OutsideEdit:
    """What was done to the real folder while no step worked in it."""

    before: str
    after: str


def changed_files(repository: Repository, before: str, after: str) -> list[ChangedFile]:
    differences = repository.differences(before, after)
    if not differences:
        return []
    files = []
    for line in split_paths(
        repository.run("diff-tree", "-r", "-z", "--numstat", "--no-renames", before, after)
    ):
        added, removed, path = line.split("\t", 2)
        old, new = differences[path]
        change: Literal["added", "changed", "deleted"] = "changed"
        if old is None:
            change = "added"
        elif new is None:
            change = "deleted"
        files.append(
            ChangedFile(
                path=path,
                change=change,
                lines_added=0 if added == "-" else int(added),
                lines_removed=0 if removed == "-" else int(removed),
                blob=new.blob if new else "",
            )
        )
    return files
