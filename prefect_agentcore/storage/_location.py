"""From a path or a URL to a bucket."""

import re
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.storage._bucket import Bucket
from prefect_agentcore.storage._local import LocalBucket
from prefect_agentcore.storage._remote import RemoteBucket, checked_bucket_name, checked_prefix
from prefect_agentcore.storage._service import Service

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?P<bucket>[^/]*)/?(?P<prefix>.*)", re.DOTALL)


def open_bucket(location: str | Path) -> Bucket:
    """The bucket at a folder, `s3://bucket/prefix` or `gs://bucket/prefix`. Nothing is contacted yet.

    Credentials come from the SDK's default chain, and an endpoint from its usual variable.
    """
    if isinstance(location, str) and not location.strip():
        raise InvalidInputError(
            "The store is blank. Give a folder, s3://bucket/prefix or gs://bucket/prefix."
        )
    url = _URL.fullmatch(location) if isinstance(location, str) else None
    if url is None:
        return LocalBucket(Path(location))
    scheme = url["scheme"].lower()
    if scheme not in ("s3", "gs", "gcs"):
        raise InvalidInputError(f"A store cannot be a {scheme}:// address. Give a folder, s3:// or gs://.")
    name = checked_bucket_name(url["bucket"])
    prefix = checked_prefix(url["prefix"]) if url["prefix"] else None
    if scheme == "s3":
        return RemoteBucket(s3_service(name), prefix)
    return RemoteBucket(gcs_service(name), prefix)


def s3_service(
    bucket: str,
    *,
    short_segments: bool = False,
    kms_key_id: str | None = None,
    requester_pays: bool = False,
    **access: Any,
) -> Service:
    """A bucket of S3. `access` holds the fields of `S3Access`."""
    # Each SDK is optional, and slow to import.
    from prefect_agentcore.storage._s3 import S3Access, S3Service

    return S3Service(
        bucket,
        S3Access(**access),
        short_segments=short_segments,
        kms_key_id=kms_key_id,
        requester_pays=requester_pays,
    )


def gcs_service(bucket: str, **settings: Any) -> Service:
    """A bucket of Google Cloud Storage. `settings` holds the other fields of `GCSService`."""
    from prefect_agentcore.storage._gcs import GCSService

    return GCSService(bucket, **settings)
