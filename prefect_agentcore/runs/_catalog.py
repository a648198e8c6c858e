"""Finding runs. Each turn leaves one empty marker whose name says all that a search needs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from prefect_agentcore._common import ROOT, RunNotFoundError, digest
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._records import Claim
from prefect_agentcore.storage import Bucket, map_requests

INDEX = f"{ROOT}index/"
_MARKER = re.compile(r"v1\.(\d+)\.([\w-]+)\.([\w-]+)\.(\w+)")
_FULL_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MANIFESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Marker:
    """One turn's entry in the index of a bucket."""

    bucket: Bucket
    key: str
    at: float
    run_id: str
    flow_run_id: str
    name_digest: str


def mark(folder: Folder, claim: Claim) -> None:
    name = f"v1.{int(claim.at * 1e6)}.{folder.run_id}.{claim.flow_run_id}.{digest(claim.flow_run_name)}"
    folder.bucket.write(INDEX + name, b"")


def marker_of(bucket: Bucket, key: str) -> Marker | None:
    match = _MARKER.fullmatch(key.removeprefix(INDEX))
    if match is None:
        return None
    return Marker(bucket, key, int(match[1]) / 1e6, match[2], match[3], match[4])


def markers(*buckets: Bucket) -> list[Marker]:
    """Newest first."""
    found = [marker for bucket in buckets for key in bucket.keys(INDEX) if (marker := marker_of(bucket, key))]
    return sorted(found, key=lambda marker: marker.at, reverse=True)


def run_folders(buckets: Sequence[Bucket], *, since: float = 0) -> list[Folder]:
    """The runs that were started or continued at `since` or later, the last first."""
    return _folders_of([marker for marker in markers(*buckets) if marker.at >= since])


def find_run(buckets: Sequence[Bucket], name: str) -> Folder:
    """The run that goes by an id, the start of one, the name or id of one of its flow runs, or `last`.

    `last:PIPELINE` is the last run of one pipeline.
    """
    name = name.strip()
    if _FULL_ID.fullmatch(name):
        for folder in (Folder(bucket, name) for bucket in buckets):
            if folder.bucket.read(folder.key("run.json")) is not None:
                return folder
    known = markers(*buckets)
    if name == "last":
        matches = _folders_of(known[:1])
    elif name.startswith("last:"):
        matches = _first_of_pipeline(_folders_of(known), name.removeprefix("last:").strip())
    else:
        matches = _folders_of(_named(known, name))
    if not matches:
        found = f"No run goes by {name!r} in this store" if known else "This store holds no runs"
        raise RunNotFoundError(
            f"{found}. `prefect-agentcore runs` lists the runs of pipelines; --store names another store."
        )
    if len(matches) > 1:
        examples = f"{matches[0].run_id} and {matches[1].run_id}"
        raise RunNotFoundError(f"{name!r} fits {len(matches)} runs, such as {examples}. Give the id.")
    return matches[0]


def _folders_of(found: Sequence[Marker]) -> list[Folder]:
    """Each run once, in the bucket of its first marker."""
    folders: dict[str, Folder] = {}
    for marker in found:
        folders.setdefault(marker.run_id, Folder(marker.bucket, marker.run_id))
    return list(folders.values())


def _named(known: Sequence[Marker], name: str) -> list[Marker]:
    name_digest = digest(name)
    by_name = [marker for marker in known if marker.name_digest == name_digest]
    if by_name or not name:
        return by_name
    start = name.lower()
    return [each for each in known if each.run_id.startswith(start) or each.flow_run_id.startswith(start)]


def _first_of_pipeline(folders: Sequence[Folder], pipeline: str) -> list[Folder]:
    for start in range(0, len(folders), _MANIFESTS_AT_ONCE):
        batch = folders[start : start + _MANIFESTS_AT_ONCE]
        for folder, manifest in zip(
            batch, map_requests(batch[0].bucket, Folder.manifest, batch), strict=True
        ):
            if manifest and manifest.pipeline == pipeline:
                return [folder]
    return []
