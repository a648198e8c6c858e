"""Deleting old runs. Each run holds its own copy of what it took from another, so none needs a second one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from prefect_agentcore._common import RecordError, RunRefusedError, decode
from prefect_agentcore.artifacts import ArtifactBox
from prefect_agentcore.results import Ledger
from prefect_agentcore.runs._catalog import Marker, find_run, markers
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._offers import OFFERS, Offer
from prefect_agentcore.runs._records import RunStatus
from prefect_agentcore.runs._run_record import Overview
from prefect_agentcore.storage import Bucket


@dataclass(frozen=True)
class OldRun:
    folder: Folder
    markers: tuple[Marker, ...]
    overview: Overview | None
    """None if its record is incomplete, as after a prune that was cut short."""


def old_runs(bucket: Bucket, before: float, warn: Callable[[str], None]) -> Iterator[OldRun]:
    """The runs that nothing has happened to since `before`, except those that are running or waiting."""
    by_run: dict[str, list[Marker]] = {}
    for marker in markers(bucket):
        by_run.setdefault(marker.run_id, []).append(marker)
    for run_id, marks in by_run.items():
        if marks[0].at >= before:
            continue
        folder = Folder(bucket, run_id)
        try:
            overview = Overview.load(folder) if folder.manifest() else None
        except RecordError as error:
            warn(f"Run {run_id} is kept. {error}")
            continue
        ending = overview and overview.turn.ending
        busy = overview and overview.status in (RunStatus.RUNNING, RunStatus.WAITING)
        if not busy and not (ending and ending.at >= before):
            yield OldRun(folder, tuple(marks), overview)


def named_run(bucket: Bucket, name: str) -> OldRun:
    """A run that a person gives up, whatever its age. It may be waiting, but not running."""
    folder = find_run(bucket, name)
    overview = Overview.load(folder)
    if overview.status == RunStatus.RUNNING:
        raise RunRefusedError(f"Run {overview.manifest.name!r} is still running. Cancel it first.")
    return OldRun(folder, tuple(each for each in markers(bucket) if each.run_id == folder.run_id), overview)


def delete_run(run: OldRun, box: ArtifactBox | None, ledger: Ledger | None) -> None:
    """The manifest goes before the steps and the markers last, so no half of a run can be resumed or lost."""
    bucket = run.folder.bucket
    while box and (tickets := box.list(limit=1000).tickets):
        for ticket in tickets:
            box.delete(ticket)
    if ledger:
        _delete_all(ledger.bucket, ledger.prefix)
    bucket.delete(run.folder.key("run.json"))
    _delete_all(bucket, run.folder.key(""))
    for marker in run.markers:
        bucket.delete(marker.key)


def delete_offers(bucket: Bucket, run_ids: Collection[str]) -> None:
    for key in list(bucket.keys(OFFERS)) if run_ids else ():
        try:
            if (body := bucket.read(key)) is not None and decode(Offer, body, key).run_id in run_ids:
                bucket.delete(key)
        except RecordError:
            continue


def _delete_all(bucket: Bucket, prefix: str) -> None:
    for key in list(bucket.keys(prefix)):
        bucket.delete(key)
