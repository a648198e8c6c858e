"""Buckets: the one storage protocol under artifacts, run records and ledgers."""

from prefect_agentcore.storage._bucket import Bucket, Download, Limits, ObjectInfo

__all__ = ["Bucket", "Download", "Limits", "ObjectInfo"]
