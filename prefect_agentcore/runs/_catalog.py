"""Finding runs. Each turn leaves one empty marker whose name says all that a search needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from prefect_agentcore._common import ROOT, RunNotFoundError, digest
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._records import Claim
from prefect_agentcore.storage import Bucket

_INDEX = f"{ROOT}index/"
_MARKER = re.compile(r"v1\.(\d+)\.([\w-]+)\.([\w-]+)\.(\w+)")
_FULL_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Marker:
    key: str
    at: float
    run_id: str
    flow_run_id: str
    name_digest: str


def mark(folder: Folder, claim: Claim) -> None:
    name = f"v1.{int(claim.at * 1e6)}.{folder.run_id}.{claim.flow_run_id}.{digest(claim.flow_run_name)}"
    folder.bucket.write(_INDEX + name, b"")


def markers(bucket: Bucket) -> list[Marker]:
    """Newest first."""
    found = [
        Marker(key, int(match[1]) / 1e6, match[2], match[3], match[4])
        for key in bucket.keys(_INDEX)
        if (match := _MARKER.fullmatch(key.removeprefix(_INDEX)))
    ]
    return sorted(found, key=lambda marker: marker.at, reverse=True)


def run_ids(bucket: Bucket) -> list[str]:
    """The run that was last started or continued comes first."""
    return list(dict.fromkeys(marker.run_id for marker in markers(bucket)))


def find_run(bucket: Bucket, name: str) -> Folder:
    """The run that goes by an id, the start of one, the name or id of one of its flow runs, or `last`.

    `last:PIPELINE` is the last run of one pipeline.
    """
    name = name.strip()
    if _FULL_ID.fullmatch(name) and Folder(bucket, name).manifest():
        return Folder(bucket, name)
    known = markers(bucket)
    if name == "last":
        matches = known[:1]
    elif name.startswith("last:"):
        matches = list(islice(_of_pipeline(bucket, known, name.removeprefix("last:").strip()), 1))
    else:
        name_digest = digest(name)
        matches = [marker for marker in known if marker.name_digest == name_digest] or [
            marker
            for marker in known
            if name and any(id_.startswith(name.lower()) for id_ in (marker.run_id, marker.flow_run_id))
        ]
    ids = list(dict.fromkeys(marker.run_id for marker in matches))
    if not ids:
        found = f"No run goes by {name!r} in this store" if known else "This store holds no runs"
        raise RunNotFoundError(
            f"{found}. `prefect-agentcore runs` lists the runs of pipelines; --store names another store."
        )
    if len(ids) > 1:
        raise RunNotFoundError(f"{name!r} fits {len(ids)} runs, such as {ids[0]} and {ids[1]}. Give the id.")
    return Folder(bucket, ids[0])


def _of_pipeline(bucket: Bucket, known: Iterable[Marker], pipeline: str) -> Iterator[Marker]:
    for marker in known:
        if (manifest := Folder(bucket, marker.run_id).manifest()) and manifest.pipeline == pipeline:
            yield marker
