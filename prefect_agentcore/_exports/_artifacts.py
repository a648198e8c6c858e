"""The artifacts that an export refers to, on their way into it and out of it."""

from collections.abc import Iterator

from prefect_agentcore._exports._documents import Export, ExportedArtifact, as_bytes, as_text, check_size
from prefect_agentcore.artifacts import REF, ArtifactBox, read_whole, write_whole


def artifacts_in(text: str, box: ArtifactBox) -> Iterator[ExportedArtifact]:
    """Those that the text refers to, and that are still there."""
    size = len(text)
    for ticket in filter(None, map(box.head, sorted(set(REF.findall(text))))):
        size += ticket.bytes
        check_size(size)
        if found := read_whole(box, ticket.ref):
            envelope, content = found
            yield ExportedArtifact(envelope=envelope, content=as_text(content))


def restore_artifacts(export: Export, box: ArtifactBox) -> None:
    for artifact in export.artifacts:
        write_whole(box, artifact.envelope, as_bytes(artifact.content))
