"""The Prefect blocks. They hold configuration only."""

from prefect_agentcore.blocks._loading import load_saved as load_saved
from prefect_agentcore.blocks._policy import PermissionPolicy
from prefect_agentcore.blocks._results import ResultsLedger, settings_of as settings_of
from prefect_agentcore.blocks._store_block import StoreBlock, bucket_of as bucket_of, shelf_of as shelf_of
from prefect_agentcore.blocks._stores import (
    ArtifactStore as ArtifactStore,
    GCSArtifactStore,
    LocalArtifactStore,
    S3ArtifactStore,
)

__all__ = [
    "GCSArtifactStore",
    "LocalArtifactStore",
    "PermissionPolicy",
    "ResultsLedger",
    "S3ArtifactStore",
    "StoreBlock",
]
