"""Deleting runs. Each run holds its own copy of what it took from another, so none needs a second one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from prefect_agentcore._common import RecordError, decode
from prefect_agentcore.artifacts import candidates
from prefect_agentcore.runs._claims import ClaimLost, claiming, prune_claim, turns_with
from prefect_agentcore.runs._folder import turn_name
from prefect_agentcore.runs._idle_runs import IdleRun
from prefect_agentcore.runs._offers import OFFERS, Offer
from prefect_agentcore.storage import Bucket, delete_all, map_requests


@dataclass(frozen=True)
class Deletion:
    """A run to delete, with the bucket and the prefix of its artifacts and of its ledger."""

    run: IdleRun
    artifacts: tuple[Bucket, str]
    ledger: tuple[Bucket, str]


@dataclass(frozen=True)
class _TakenRun:
    """A run whose last turn is the prune's own, with the keys of all that it has."""

    run: IdleRun
    claim_key: str
    record_keys: Sequence[str]
    belongings: Sequence[tuple[Bucket, Sequence[str]]]


class Pruner:
    """Deletes the runs of one store, a batch at a time."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def delete(self, deletions: Sequence[Deletion]) -> list[IdleRun]:
        """Gives the runs that were deleted. One that has changed since it was read is left alone."""
        taken = [each for each in map_requests(self._bucket, _take, deletions) if each]

        # The order lets the next prune finish one that is killed. The manifest says where the belongings
        # are, the claim keeps executors away from the rest, and the markers are how a run is found.
        self._delete_offers({each.run.folder.run_id for each in taken})
        for bucket, keys in _by_bucket(place for each in taken for place in each.belongings):
            delete_all(bucket, keys)
        delete_all(self._bucket, [key for each in taken for key in each.record_keys])
        delete_all(self._bucket, [each.claim_key for each in taken])
        delete_all(self._bucket, [key for each in taken for key in each.run.marker_keys])
        return [each.run for each in taken]

    def _delete_offers(self, run_ids: set[str]) -> None:
        keys = [key for run_id in run_ids for key in self._offers_by_run.get(run_id, ())]
        # A newer run may have replaced an offer since they were all read.
        delete_all(self._bucket, [key for key, run_id in self._offerers(keys) if run_id in run_ids])

    @cached_property
    def _offers_by_run(self) -> dict[str | None, list[str]]:
        offers = defaultdict(list)
        for key, run_id in self._offerers(list(self._bucket.keys(OFFERS))):
            offers[run_id].append(key)
        return offers

    def _offerers(self, keys: Sequence[str]) -> Iterable[tuple[str, str | None]]:
        return zip(keys, map_requests(self._bucket, self._offerer, keys), strict=True)

    def _offerer(self, key: str) -> str | None:
        with suppress(RecordError):
            if body := self._bucket.read(key):
                return decode(Offer, body, key).run_id
        return None


def _take(deletion: Deletion) -> _TakenRun | None:
    run, folder = deletion.run, deletion.run.folder
    claim_key = folder.key(turn_name(run.number + 1, "claim"))
    try:
        with claiming(folder, run.number + 1, prune_claim()):
            keys = [key for key in folder.bucket.keys(folder.key("")) if key != claim_key]
            if any(turns_with(keys, kind) != turns_with(run.turn_keys, kind) for kind in ("claim", "ending")):
                raise ClaimLost
            belongings = _belongings(deletion)
    except ClaimLost:
        return None
    return _TakenRun(run, claim_key, keys, belongings)


def _belongings(deletion: Deletion) -> list[tuple[Bucket, Sequence[str]]]:
    (shelf, scope), (ledgers, prefix) = deletion.artifacts, deletion.ledger
    artifact_keys = [info.key for info in candidates(shelf, scope)]
    return [(shelf, artifact_keys), (ledgers, list(ledgers.keys(prefix)))]


def _by_bucket(places: Iterable[tuple[Bucket, Sequence[str]]]) -> list[tuple[Bucket, list[str]]]:
    """The keys of equal buckets together. A user's bucket need not be hashable."""
    buckets: list[Bucket] = []
    merged: list[list[str]] = []
    for bucket, keys in places:
        if bucket not in buckets:
            buckets.append(bucket)
            merged.append([])
        merged[buckets.index(bucket)] += keys
    return list(zip(buckets, merged, strict=True))
