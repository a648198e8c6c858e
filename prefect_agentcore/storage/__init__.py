"""Buckets: the one storage protocol under artifacts, run records and ledgers."""

from prefect_agentcore.storage._bucket import (
    CHUNK_BYTES as CHUNK_BYTES,
    MAX_IN_FLIGHT as MAX_IN_FLIGHT,
    Bucket,
    Download,
    Limits,
    ObjectInfo,
)
from prefect_agentcore.storage._local import LocalBucket as LocalBucket
from prefect_agentcore.storage._location import (
    gcs_service as gcs_service,
    open_bucket as open_bucket,
    s3_service as s3_service,
)
from prefect_agentcore.storage._many import delete_all as delete_all, map_requests as map_requests
from prefect_agentcore.storage._remote import (
    DEFAULT_RETRIES as DEFAULT_RETRIES,
    DEFAULT_TIMEOUT_SECONDS as DEFAULT_TIMEOUT_SECONDS,
    RemoteBucket as RemoteBucket,
    checked_bucket_name as checked_bucket_name,
    checked_prefix as checked_prefix,
)
from prefect_agentcore.storage._service import Service as Service

__all__ = ["Bucket", "Download", "Limits", "ObjectInfo"]
