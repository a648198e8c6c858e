"""Artifacts: payloads that are stored once and passed around as small tickets."""

from prefect_agentcore.artifacts._box import Artifact, ArtifactBox
from prefect_agentcore.artifacts._listing import Page
from prefect_agentcore.artifacts._streams import ArtifactStream
from prefect_agentcore.artifacts._tickets import Eviction, Origin, Ticket

__all__ = ["Artifact", "ArtifactBox", "ArtifactStream", "Eviction", "Origin", "Page", "Ticket"]
