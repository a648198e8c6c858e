"""Which runs a prune may take. Their documents may be damaged, and their times are the store's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from prefect_agentcore._common import Document, RecordError, RunRefusedError, decode, is_newer_format
from prefect_agentcore.runs._catalog import INDEX, marker_of, markers
from prefect_agentcore.runs._claims import is_prune, turns_with
from prefect_agentcore.runs._folder import Folder, TurnRecord, turn_name
from prefect_agentcore.runs._lease import LONG_SILENCE_SECONDS, beats_again
from prefect_agentcore.runs._locks import LOCK_SUFFIX, is_locked
from prefect_agentcore.runs._records import Claim, Ending, Manifest, RunStatus
from prefect_agentcore.runs._run_record import Overview
from prefect_agentcore.storage import MAX_IN_FLIGHT, Bucket, map_requests


@dataclass(frozen=True, kw_only=True)
class IdleRun:
    """A run as a prune saw it. A document that is missing or corrupt is None."""

    folder: Folder
    marker_keys: Sequence[str]
    turn_keys: Sequence[str]
    active_at: float
    """When one of its turns last wrote, by the store's clock."""
    manifest: Manifest | None = None
    claim: Claim | None = None
    ending: Ending | None = None

    @property
    def number(self) -> int:
        """That of its last turn, or 0."""
        return max(turns_with(self.turn_keys, "claim", "ending", "heartbeat"), default=0)

    @property
    def has_ended(self) -> bool:
        return self.number in turns_with(self.turn_keys, "ending")

    @property
    def is_half_pruned(self) -> bool:
        return self.claim is not None and is_prune(self.claim)

    @property
    def overview(self) -> Overview | None:
        """None if the run is damaged."""
        if not (self.manifest and self.claim) or self.is_half_pruned or (self.has_ended and not self.ending):
            return None
        return Overview(self.manifest, TurnRecord(self.number, self.claim, self.ending))

    @property
    def is_waiting(self) -> bool:
        return self.overview is not None and self.overview.status == RunStatus.WAITING


def idle_runs(
    bucket: Bucket, *, seconds: float, clock: Callable[[], float], warn: Callable[[str], None]
) -> Iterator[list[IdleRun]]:
    """The runs that have had no owner for `seconds`, in batches. Each batch is read when it is asked for."""
    index = sorted(bucket.scan(INDEX), key=lambda info: info.key, reverse=True)
    if not index:
        return
    now = clock()
    before = now - seconds
    marker_keys: defaultdict[str, list[str]] = defaultdict(list)
    recent = set()
    for info in index:
        if marker := marker_of(bucket, info.key):
            marker_keys[marker.run_id].append(marker.key)
            if info.stored_at / 1000 > before:
                recent.add(marker.run_id)

    def read_if_idle(run_id: str) -> IdleRun | None:
        try:
            run = _read(Folder(bucket, run_id), marker_keys[run_id])
        except RecordError as error:
            warn(f"Run {run_id} is kept. {error}")
            return None
        if run.is_half_pruned or (run.active_at <= before and not _has_owner(run, now)):
            return run
        return None

    old = [run_id for run_id in marker_keys if run_id not in recent]
    for start in range(0, len(old), MAX_IN_FLIGHT):
        yield [run for run in map_requests(bucket, read_if_idle, old[start : start + MAX_IN_FLIGHT]) if run]


def named_run(folder: Folder, *, now: float) -> IdleRun:
    """A run that a person gives up, whatever its age. It may be waiting, but not running."""
    run = _read(folder, [marker.key for marker in markers(folder.bucket) if marker.run_id == folder.run_id])
    if _has_owner(run, now):
        name = run.manifest.name if run.manifest else folder.run_id
        raise RunRefusedError(f"Run {name!r} is still running. Cancel it first.")
    return run


def _read(folder: Folder, marker_keys: Sequence[str]) -> IdleRun:
    """Raises `RecordError` only for a run in a newer format."""
    objects = list(folder.bucket.scan(folder.key("turns/")))
    run = IdleRun(
        folder=folder,
        marker_keys=marker_keys,
        turn_keys=[info.key for info in objects],
        active_at=max((info.stored_at / 1000 for info in objects), default=0),
    )
    return replace(
        run,
        manifest=_read_if_sound(folder, Manifest, "run.json"),
        claim=_read_if_sound(folder, Claim, turn_name(run.number, "claim")),
        ending=_read_if_sound(folder, Ending, turn_name(run.number, "ending")),
    )


def _read_if_sound(folder: Folder, kind: type[Document], name: str) -> Document | None:
    body = folder.bucket.read(folder.key(name))
    if body is None:
        return None
    try:
        return decode(kind, body, folder.key(name))
    except RecordError:
        if is_newer_format(body):
            raise
        return None


def _has_owner(run: IdleRun, now: float) -> bool:
    # Every lock is tried, because a damaged claim no longer names its own.
    if any(is_locked(run.folder, key) for key in run.turn_keys if key.endswith(LOCK_SUFFIX)):
        return True
    if run.has_ended or run.is_half_pruned or run.number == 0:
        return False
    locked = is_locked(run.folder, run.claim.lock) if run.claim else None
    if locked is not None:
        return locked
    return now - run.active_at <= LONG_SILENCE_SECONDS and beats_again(run.folder, run.number)
