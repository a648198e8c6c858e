"""From a path or a URL to a bucket."""

import re
from pathlib import Path

from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.storage._bucket import Bucket
from prefect_agentcore.storage._local import LocalBucket
from prefect_agentcore.storage._remote import RemoteBucket, checked_bucket_name, checked_prefix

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
    # Each SDK is optional, and slow to import.
    if scheme == "s3":
        from prefect_agentcore.storage._s3 import S3Service

        return RemoteBucket(S3Service(name), prefix)
    from prefect_agentcore.storage._gcs import GCSService

    return RemoteBucket(GCSService(name), prefix)
