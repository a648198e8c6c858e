"""Copying an artifact between two scopes of one store."""

from contextlib import closing

from prefect_agentcore.artifacts._box import ArtifactBox
from prefect_agentcore.artifacts._envelope import seal


def copy_artifact(ref: str, source: ArtifactBox, target: ArtifactBox) -> bool:
    """The copy keeps its ref and ticket, and is streamed. False if the source no longer has it."""
    if not (opened := source._open(ref)):
        return False
    envelope, download = opened
    with closing(download.chunks):
        target._bucket.upload(
            target._prefix + ref,
            download.chunks,
            size=envelope.ticket.bytes,
            content_type=envelope.ticket.media_type,
            metadata=seal(envelope, target._bucket.limits.metadata),
        )
    return True
