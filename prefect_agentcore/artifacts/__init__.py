"""Artifacts: payloads that are stored once and passed around as small tickets."""

from prefect_agentcore.artifacts._box import (
    Artifact,
    ArtifactBox,
    copy_artifact as copy_artifact,
    read_whole as read_whole,
    write_whole as write_whole,
)
from prefect_agentcore.artifacts._clock import Clock as Clock
from prefect_agentcore.artifacts._envelope import Envelope as Envelope
from prefect_agentcore.artifacts._listing import Page, candidates as candidates
from prefect_agentcore.artifacts._retention import Retention as Retention
from prefect_agentcore.artifacts._scopes import scope_prefix as scope_prefix
from prefect_agentcore.artifacts._shelf import Shelf as Shelf
from prefect_agentcore.artifacts._streams import ArtifactStream, as_chunks as as_chunks
from prefect_agentcore.artifacts._tickets import REF as REF, Eviction, Origin, Ticket, ref_of as ref_of

__all__ = ["Artifact", "ArtifactBox", "ArtifactStream", "Eviction", "Origin", "Page", "Ticket"]
