"""A `create` that raised may have stored its object all the same. The next try must know it for its own."""

import hashlib
import threading
from collections.abc import Callable

from prefect_agentcore.storage._bucket import Bucket

_MAX_REMEMBERED = 1024

_Creation = tuple[Bucket, str, bytes]
"""A bucket, a key and the hash of a body."""

_lock = threading.Lock()
_in_doubt: list[_Creation] = []


def create_knowing_own(bucket: Bucket, key: str, body: bytes, attempt: Callable[[], bool]) -> bool:
    """What `attempt` gives, or True if the key is taken by an earlier call with this body that raised."""
    creation = (bucket, key, hashlib.sha256(body).digest())
    was_in_doubt = _take(creation)
    try:
        return attempt() or (was_in_doubt and bucket.read(key) == body)
    except BaseException:
        with _lock:
            _in_doubt.append(creation)
            del _in_doubt[:-_MAX_REMEMBERED]
        raise


def _take(creation: _Creation) -> bool:
    with _lock:
        if creation not in _in_doubt:
            return False
        _in_doubt.remove(creation)
        return True
