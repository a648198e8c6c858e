"""Many objects at once, on any bucket. Over a network, waiting for each in turn would take all the time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from prefect_agentcore.storage._bucket import MAX_IN_FLIGHT, Bucket
from prefect_agentcore.storage._local import LocalBucket
from prefect_agentcore.storage._remote import RemoteBucket

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_KEYS = 1000


def map_requests(
    bucket: Bucket, request: Callable[[Item], Result], items: Sequence[Item], *, width: int = MAX_IN_FLIGHT
) -> Iterator[Result]:
    """`map` for a function that waits for `bucket`, with up to `width` calls under way."""
    if isinstance(bucket, LocalBucket) or len(items) <= 1:
        yield from map(request, items)
        return
    # When one call fails, or the caller stops early, `map` cancels those that have not started.
    with ThreadPoolExecutor(width, thread_name_prefix="agentcore-store") as pool:
        yield from pool.map(request, items)


def delete_all(bucket: Bucket, keys: Sequence[str]) -> None:
    """Remove these objects, in no set order."""
    if isinstance(bucket, RemoteBucket):
        batches = [keys[start : start + _BATCH_KEYS] for start in range(0, len(keys), _BATCH_KEYS)]
        # S3 counts each key of a batch against its rate limit.
        keys = [key for left in map_requests(bucket, bucket.delete_batch, batches, width=3) for key in left]
    list(map_requests(bucket, bucket.delete, keys))
