"""From a run's name to its record, in whichever of the default stores it is."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

from prefect_agentcore._locations._cancellations import with_cancellations
from prefect_agentcore._locations._stores import Store, loaded, location_of, resolve_bucket, resolve_shelf
from prefect_agentcore._settings import fallback_folders
from prefect_agentcore.runs import (
    Folder,
    Manifest,
    Overview,
    Run,
    RunRecord,
    RunStore,
    find_run,
    read_running,
)

if TYPE_CHECKING:
    from prefect_agentcore.artifacts import ArtifactBox
    from prefect_agentcore.blocks import ArtifactStore


def open_run(id: str | UUID, store: Store = None) -> Run:
    """Read a run's record.

    Args:
        id: The run's id, the start of it, the name of one of its Prefect flow runs, or `last`.
        store: A store block, its slug, a folder, `s3://…` or `gs://…`. By default, the default store.

    Raises:
        RunNotFoundError: No run, or more than one, goes by `id`.
        RecordError: The record is corrupt, or in a newer format.
    """
    return Run(current_record(*locate_run(str(id), store)))


def current_record(folder: Folder, store: Store) -> RunRecord:
    """The run's record, with what only the server knows of it."""
    [overview] = with_cancellations([Overview.load(folder)])
    return _record_of(overview, folder, store)


def read_run(folder: Folder, store: Store) -> Run:
    """The run just as its record has it."""
    return Run(_record_of(Overview.load(folder), folder, store))


def _box_of(manifest: Manifest, store: Store) -> ArtifactBox:
    shelf = resolve_shelf(manifest.artifacts or store)
    return shelf.scope(tenant=manifest.tenant, principal=manifest.principal, conversation=manifest.id)


def stores_to_search(store: Store) -> list[ArtifactStore | str | Path]:
    """The store itself. For the default store, also the default folders that a settings file overrides."""
    stores = [loaded(store)]
    if store is None:
        for folder in fallback_folders():
            if not any(_is_same(folder, other) for other in stores):
                stores.append(folder)
    return stores


def locate_run(name: str, store: Store) -> tuple[Folder, ArtifactStore | str | Path]:
    """The run that goes by `name`, and the store that holds it."""
    stores = stores_to_search(store)
    buckets = [resolve_bucket(each) for each in stores]
    folder = find_run(buckets, name)
    return folder, stores[buckets.index(folder.bucket)]


def store_of_run(run_id: str, store: Store) -> ArtifactStore | str | Path:
    """Where a run is continued, or for a new run where it goes."""
    first, *fallbacks = stores_to_search(store)
    for fallback in fallbacks:
        # Someone may have copied the old runs to the new store, and continued them there.
        if _holds(fallback, run_id) and not _holds(first, run_id):
            return fallback
    return first


def _holds(store: Store, run_id: str) -> bool:
    return bool(Folder(resolve_bucket(store), run_id).keys("turns"))


def _is_same(folder: Path, store: Store) -> bool:
    basepath = getattr(store, "basepath", store)
    return isinstance(basepath, str | Path) and Path(location_of(basepath)).resolve() == folder.resolve()


def _record_of(overview: Overview, folder: Folder, store: Store) -> RunRecord:
    stored = RunStore(folder, partial(_box_of, overview.manifest, store))
    running = read_running(folder, overview.turn.number) if overview.alive else ()
    return RunRecord(overview, folder.trails(), folder.answers(), stored, running)
