"""Taking hold of the work folder for a turn, with `track_files`, and letting go of it."""

from __future__ import annotations

import shutil
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prefect_agentcore._common import AgentcoreError, RunRefusedError, digest, first_names
from prefect_agentcore._settings import work_home
from prefect_agentcore._sources import filename_of
from prefect_agentcore.files import (
    FileChange,
    OutsideEdit,
    PrivateFolders,
    Repository,
    Timeline,
    WorkTree,
    holding,
    ignore_rules,
    showing_life,
)
from prefect_agentcore.pipelines._step import MAX_NAMED, Setup
from prefect_agentcore.pipelines._turn._found_folder import FoundFolder, KnownFolder, place_of
from prefect_agentcore.pipelines._turn._opening import Opening
from prefect_agentcore.pipelines._turn._real_folder import RealFolder, add_edit
from prefect_agentcore.pipelines._turn._tracked_workspace import FoldedWorkspace, TrackedWorkspace
from prefect_agentcore.pipelines._turn._workspace import Workspace
from prefect_agentcore.runs import FileHistory, Folder, FolderStart, FolderState, Trail


@contextmanager
def workspace_of(
    opening: Opening, setup: Setup, trails: Collection[Trail], *, keep_all: bool
) -> Iterator[Workspace]:
    """The turn's workspace. The local repository is made anew from the store, so no kill can damage it."""
    if not opening.definition.tracks_files():
        if not opening.source and any(record.files for trail in trails for record in trail.records()):
            raise RunRefusedError(
                "The run tracks its files, and the pipeline no longer does. Set track_files=True."
            )
        yield Workspace(setup)
        return

    folder, home = setup.workdir.resolve(), work_home() / setup.manifest.id
    folder.mkdir(parents=True, exist_ok=True)
    with holding(folder), _repository_in(home) as repository:
        repository.ignore(_rules(opening, setup, folder))
        history = FileHistory(setup.journal, repository, opening.command("files"))
        past = setup.journal.outages.hold(lambda: _past(opening, folder))
        if past:
            start = past.start
            timeline, real = _go_on(past, history, folder, setup, trails, keep_all)
        else:
            start, timeline, real = _begin(history, folder, setup)
        real.take_edits()

        private = PrivateFolders(repository, home, folder)
        workspace = TrackedWorkspace(setup, opening.definition, history, timeline, real, private)
        with showing_life(home, digest(start.first_run, real.state.place)):
            workspace.clear_left_behind()
            try:
                yield workspace
            finally:
                private.remove_spares()
                if not setup.journal.outages.fault:
                    with suppress(AgentcoreError):
                        real.rest()


@contextmanager
def planned_workspace(opening: Opening, setup: Setup, trails: Collection[Trail]) -> Iterator[Workspace]:
    """For a dry run, which stores nothing and leaves the folder alone."""
    folder = setup.workdir.resolve()
    past = _past(opening, folder) if opening.definition.tracks_files() else None
    if past is None:
        yield Workspace(setup)
        return
    with tempfile.TemporaryDirectory() as empty, _repository_in(Path(empty, "scratch")) as repository:
        if not folder.is_dir():
            folder = Path(tempfile.mkdtemp(dir=empty))
        repository.ignore(_rules(opening, setup, folder))
        for source in past.sources:
            source.load_into(repository)
        work_tree = WorkTree.open(repository, folder, past.state.left).leaving_alone(past.start.ignored)
        found = FoundFolder.of(work_tree, past, trails, keep_all=False)
        edits = [OutsideEdit(before=found.own, after=found.tree)] if found.own != found.tree else []
        yield FoldedWorkspace(setup, Timeline(repository, past.start.tree, past.edits + edits), found.tree)


def _rules(opening: Opening, setup: Setup, folder: Path) -> bytes:
    """The pipeline's own file is left alone: a person may be fixing it while a step runs."""
    own_file = Path(filename_of(opening.definition.function))
    return ignore_rules(folder, [work_home(), own_file, *setup.local_stores])


def _past(opening: Opening, folder: Path) -> KnownFolder | None:
    run = Folder(opening.folder.bucket, opening.source.manifest.id) if opening.source else opening.folder
    return KnownFolder.of(run, folder, work_home())


def _begin(history: FileHistory, folder: Path, setup: Setup) -> tuple[FolderStart, Timeline, RealFolder]:
    history.take_over([])
    work_tree = WorkTree.open(history.repository, folder)
    tree = work_tree.snapshot().tree
    start = FolderStart(tree=tree, first_run=setup.manifest.id, ignored=tuple(work_tree.ignored()))
    state = FolderState(
        place=place_of(folder), left=tree, recorded=tree, turn=setup.journal.turn, at=time.time()
    )
    history.store(tree)
    history.write_state(state)
    history.write_start(start)
    timeline = Timeline(history.repository, tree)
    work_tree = work_tree.leaving_alone(start.ignored)
    return start, timeline, RealFolder(history, timeline, work_tree, state, tree, setup.reporter)


def _go_on(
    past: KnownFolder,
    history: FileHistory,
    folder: Path,
    setup: Setup,
    trails: Collection[Trail],
    keep_all: bool,
) -> tuple[Timeline, RealFolder]:
    others = [source for source in past.sources if source.folder.run_id != setup.manifest.id]
    history.take_over(others)
    changes: list[FileChange | OutsideEdit] = [*past.edits]
    changes += (record.files for trail in trails for record in trail.records() if record.files)
    history.note_stored(past.start.tree, past.state.left, past.state.recorded)
    history.note_stored(*(tree for each in changes for tree in (each.before, each.after)))
    if others:
        history.write_start(past.start)
        for number, edit in enumerate(past.edits, 1):
            history.write_edit(number, edit)

    timeline = Timeline(history.repository, past.start.tree, past.edits)
    work_tree = WorkTree.open(history.repository, folder, past.state.left).leaving_alone(past.start.ignored)
    found = FoundFolder.of(work_tree, past, trails, keep_all=keep_all)
    history.store(found.own, found.tree, found.recorded, near=[past.start.tree, past.state.left])
    if found.own != found.tree:
        add_edit(history, timeline, OutsideEdit(before=found.own, after=found.tree), setup.reporter)
        if past.lifetime() and not keep_all:
            names = first_names(history.repository.differences(found.own, found.tree), MAX_NAMED)
            setup.reporter.warn(
                f"{names} changed after the run's process was killed, so that counts as a person's edit and "
                "stays. Check it: a program that the step started may have written it, or half of it."
            )
    state = FolderState(
        place=place_of(folder),
        left=found.tree,
        recorded=found.recorded,
        edits=len(timeline.edits),
        turn=setup.journal.turn,
        at=time.time(),
    )
    history.write_state(state)
    return timeline, RealFolder(history, timeline, work_tree, state, found.own, setup.reporter)


@contextmanager
def _repository_in(home: Path) -> Iterator[Repository]:
    """Each turn's has a new name, since a killed turn's git may still be at work in the last."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for old in home.glob("*.git"):
        shutil.rmtree(old, ignore_errors=True)
    path = home / f"{uuid.uuid4().hex}.git"
    try:
        yield Repository.create(path)
    finally:
        shutil.rmtree(path, ignore_errors=True)
