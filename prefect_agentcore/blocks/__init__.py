"""The Prefect blocks. They hold configuration only."""

from prefect_agentcore.blocks._policy import PermissionPolicy
from prefect_agentcore.blocks._stores import GCSArtifactStore, LocalArtifactStore, S3ArtifactStore

__all__ = ["GCSArtifactStore", "LocalArtifactStore", "PermissionPolicy", "S3ArtifactStore"]
