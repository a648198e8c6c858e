"""The store's own clock: the only one that all the machines which use a store have in common."""

import secrets
from contextlib import suppress

from prefect_agentcore._common import ROOT, StorageError
from prefect_agentcore.storage import Bucket

_PROBES = f"{ROOT}clock/"


def stored_at(bucket: Bucket, key: str) -> float | None:
    """When an object was stored, in Unix seconds. None if it is missing, or the back end does not say."""
    try:
        info = bucket.stat(key)
    except (AttributeError, NotImplementedError):  # A bucket that holds no artifacts need not have `stat`.
        return None
    if info is None or not info.stored_at:
        return None
    return info.stored_at / 1000


def store_time(bucket: Bucket) -> float | None:
    """The time now. A store tells it only by dating an object, so this writes one and deletes it."""
    key = _PROBES + secrets.token_hex(12)
    bucket.write(key, b"")
    try:
        return stored_at(bucket, key)
    finally:
        with suppress(StorageError):
            bucket.delete(key)
