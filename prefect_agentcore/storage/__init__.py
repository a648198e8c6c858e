"""Buckets: the one storage protocol under artifacts, run records and ledgers."""

from prefect_agentcore.storage._bucket import Bucket

__all__ = ["Bucket"]
