"""The Prefect blocks. They hold configuration only."""

from prefect_agentcore.blocks._policy import PermissionPolicy
from prefect_agentcore.blocks._results import ResultsLedger
from prefect_agentcore.blocks._store_block import StoreBlock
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
