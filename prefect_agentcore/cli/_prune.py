"""The command that deletes old runs."""

import shutil
import time
from collections.abc import Sequence
from functools import cache, partial
from typing import Annotated, Any

from cyclopts import Group, Parameter, validators

from prefect_agentcore._common import InvalidInputError, RunRefusedError, StorageError, encode
from prefect_agentcore._locations import (
    Store,
    locate_run,
    resolve_bucket,
    stores_to_search,
    with_cancellations,
)
from prefect_agentcore._settings import work_home
from prefect_agentcore.artifacts import scope_prefix
from prefect_agentcore.cli._ages import check_age, seconds_of
from prefect_agentcore.cli._inspect import summary
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table
from prefect_agentcore.results import Ledger
from prefect_agentcore.runs import (
    Deletion,
    Folder,
    IdleRun,
    Manifest,
    Pruner,
    idle_runs,
    named_run,
    store_time,
    turn_name,
)
from prefect_agentcore.storage import Bucket

_WHICH = Group("Which runs", validator=validators.LimitedChoice(1, 1))


def prune(
    run: Annotated[str | None, Parameter(group=_WHICH)] = None,
    /,
    *,
    older_than: Annotated[str | None, Parameter(group=_WHICH, validator=check_age)] = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Delete one run or all the old ones, with their ledgers, artifacts and file histories.

    Args:
        run: One run, named as for `show`. It may be waiting, but not running.
        older_than: How long a run must have been idle, as in `30d` or `12h`. Waiting runs are kept.
        dry_run: Only list what would be deleted.
    """
    if older_than is None:
        pruned = _prune_named(run or "", store, dry_run=dry_run)
    else:
        pruned = []
        for place in stores_to_search(store):
            pruned += _prune_idle(place, seconds_of(older_than), dry_run=dry_run)
    for each in () if dry_run else pruned:
        shutil.rmtree(work_home() / each.folder.run_id, ignore_errors=True)
    rows = [_summary(each) for each in pruned]
    if json:
        print_json(rows)
    elif rows:
        cells = ((row["id"], row["name"] or "(damaged)", row["created"] or "") for row in rows)
        print_table(["ID", "NAME", "CREATED"], cells)
    note(f"{'Would delete' if dry_run else 'Deleted'} {len(rows)} run(s).")


def _prune_named(name: str, store: Store, *, dry_run: bool) -> list[IdleRun]:
    folder, store = locate_run(name, store)
    run = named_run(folder, now=_now(folder.bucket, dry_run=dry_run))
    deletions = _deletions([run], store)
    if dry_run or not deletions:
        return [each.run for each in deletions]
    if not Pruner(folder.bucket).delete(deletions):
        raise RunRefusedError(f"Another process has just worked on run {folder.run_id}, so it is kept.")
    return [run]


def _prune_idle(store: Store, seconds: float, *, dry_run: bool) -> list[IdleRun]:
    bucket = resolve_bucket(store)
    pruner, pruned = Pruner(bucket), []
    clock = partial(_now, bucket, dry_run=dry_run)
    for batch in idle_runs(bucket, seconds=seconds, clock=clock, warn=note):
        deletions = _deletions([run for run in batch if not run.is_waiting], store)
        if dry_run:
            pruned += [each.run for each in deletions]
        else:
            _record_cancellations(bucket, batch)
            pruned += pruner.delete(deletions)
    return pruned


def _now(bucket: Bucket, *, dry_run: bool) -> float:
    try:
        now = store_time(bucket)
    except StorageError:
        if not dry_run:
            raise
        note("The store cannot be written, so ages go by this machine's clock and not by the store's.")
        return time.time()
    if now is None:
        raise InvalidInputError(
            "This store does not date its objects, so it cannot tell which runs are idle."
        )
    return now


def _record_cancellations(bucket: Bucket, runs: Sequence[IdleRun]) -> None:
    """Stop the suspended runs that were cancelled. They grow old from now on, as any stopped run does."""
    suspended = [run.overview for run in runs if run.overview and run.overview.is_suspended]
    for overview in with_cancellations(suspended):
        if overview.was_cancelled:
            key = Folder(bucket, overview.manifest.id).key(turn_name(overview.turn.number, "ending"))
            bucket.write(key, encode(overview.turn.ending))
            note(f"Run {overview.manifest.id} was cancelled while it waited, and is now stopped.")


def _deletions(runs: Sequence[IdleRun], store: Store) -> list[Deletion]:
    """Each run with the places of its artifacts and its ledger, unless one of them cannot be opened."""

    @cache
    def bucket_at(location: str | None) -> Bucket:
        return resolve_bucket(location or store)

    deletions = []
    for run in runs:
        run_id = run.folder.run_id
        # Without its manifest, a run is taken to have used the default scope and ledger.
        manifest = run.manifest or Manifest(id=run_id, name="", pipeline="", created_at=0, workdir="")
        try:
            artifacts, ledgers = bucket_at(manifest.artifacts), bucket_at(manifest.ledger)
        except InvalidInputError as error:
            note(f"Run {run_id} is kept. {error}")
            continue
        if run.manifest is None and not run.is_half_pruned:
            note(f"Run {run_id} has no sound run.json, so only its default scope and ledger can be found.")
        scope = scope_prefix(manifest.tenant, manifest.principal, run_id, artifacts.limits)
        ledger = Ledger(bucket=ledgers, run_id=run_id, name=manifest.ledger_name)
        deletions.append(Deletion(run, artifacts=(artifacts, scope), ledger=(ledgers, ledger.prefix)))
    return deletions


def _summary(run: IdleRun) -> dict[str, Any]:
    if run.overview:
        return summary(run.overview)
    unknown = dict.fromkeys(["name", "pipeline", "created", "rerun_of"])
    return {"id": run.folder.run_id, **unknown, "status": "damaged", "reason": "Its record cannot be read."}
