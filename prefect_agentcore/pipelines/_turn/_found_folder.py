"""How a turn finds the work folder: which history it goes on with, and what has been done there since.

It only reads, so a dry run asks here too.
"""

from __future__ import annotations

import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore._common import digest
from prefect_agentcore.files import (
    Lifetime,
    OutsideEdit,
    WorkTree,
    is_all_newer,
    last_holder,
    likeliest_origin,
    merge_favouring,
    with_own_changes,
)
from prefect_agentcore.runs import Folder, FolderStart, FolderState, StoredFiles, Trail, last_sign_of_life

_MAX_CANDIDATES = 50


def place_of(folder: Path) -> str:
    return digest(socket.gethostname(), str(folder))


@dataclass(frozen=True, kw_only=True)
class KnownFolder:
    """What is stored of the folder.

    Attributes:
        sources: The runs whose packs hold its trees.
        seen_here: When its process last showed life, if it worked in this very folder.
    """

    start: FolderStart
    edits: list[OutsideEdit]
    state: FolderState
    sources: list[StoredFiles]
    seen_here: float | None

    @classmethod
    def of(cls, run: Folder, folder: Path, home: Path) -> KnownFolder | None:
        """None if the run has not tracked files so far.

        A rerun may have used the folder since. What that did is no outside edit, so its knowledge is taken.
        """
        own = StoredFiles(run)
        start = own.start()
        if start is None:
            return None
        edits = own.edits()
        state = own.state() or FolderState(place="", left=start.tree, recorded=start.tree)
        past = cls(start=start, edits=edits, state=state, sources=[own], seen_here=None)

        holder = last_holder(home, digest(start.first_run, place_of(folder)))
        if holder is None:
            return past
        latest = StoredFiles(Folder(run.bucket, holder.run_id))
        latest_state, latest_edits = latest.state(), latest.edits()
        if not latest_state or latest_state.place != place_of(folder) or latest_edits[: len(edits)] != edits:
            return past
        return cls(
            start=start,
            edits=latest_edits,
            state=latest_state,
            sources=[own, latest],
            seen_here=holder.seen_at,
        )

    def lifetime(self) -> Lifetime | None:
        """That of the last turn, if it ended while it was changing the folder."""
        if self.state.busy_since is None:
            return None
        last_sign = self.seen_here or last_sign_of_life(self.sources[0].folder, self.state.turn)
        return Lifetime(self.state.busy_since - 1, max(last_sign, self.state.at))


@dataclass(frozen=True)
class FoundFolder:
    """The folder as a turn finds it.

    Attributes:
        own: What the run had left there. The way from that to `tree` is an outside edit. It is the stored
            state in the run's own folder, the closest of the run's versions in any other, and after a kill
            that with the files which changed while the process lived.
        recorded: `tree` without what an unfinished attempt left unrecorded.
    """

    tree: str
    own: str
    recorded: str

    @classmethod
    def of(
        cls, work_tree: WorkTree, past: KnownFolder, trails: Collection[Trail], *, keep_all: bool
    ) -> FoundFolder:
        repository, state = work_tree.repository, past.state
        found = work_tree.snapshot().tree
        known, killed = state.left, past.lifetime()
        last_write = killed.latest if killed else state.at
        if found != known and past.seen_here is None:
            known = likeliest_origin(repository, found, _versions(past, trails))
        elif found != known and is_all_newer(work_tree.path, repository.paths(found), last_write):
            known = likeliest_origin(repository, found, [state.left, past.start.tree])
        recorded = state.recorded if known == state.left else known
        if keep_all:
            return cls(found, own=recorded, recorded=found)

        own = known
        if killed:
            own = with_own_changes(repository, work_tree.path, known, found, killed)
        return cls(found, own, merge_favouring(repository, recorded, own, found).tree)


def _versions(past: KnownFolder, trails: Collection[Trail]) -> Sequence[str]:
    """The trees that a copy of the folder may have been made from, the likeliest first."""
    records = sorted((record for trail in trails for record in trail.records()), key=lambda each: each.order)
    trees = [tree for record in records if record.files for tree in (record.files.before, record.files.after)]
    trees += (edit.after for edit in past.edits)
    return [past.state.left, *list(dict.fromkeys(reversed(trees)))[:_MAX_CANDIDATES], past.start.tree]
