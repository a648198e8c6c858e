"""Payloads, their canonical bytes and their digests."""

import hashlib
from collections.abc import Generator, Iterable
from typing import Any, Literal, TypeAlias

from prefect_agentcore._common import ArtifactIntegrityError, InvalidArtifactError
from prefect_agentcore.artifacts._javascript import parse, stringify
from prefect_agentcore.artifacts._tickets import Ticket

Shape: TypeAlias = Literal["binary", "text", "json"]

DIGEST_PREFIX = "sha-256:"
DEFAULT_MEDIA_TYPES: dict[Shape, str] = {
    "binary": "application/octet-stream",
    "text": "text/plain",
    "json": "application/json",
}


def encode_payload(data: object) -> tuple[Shape, bytes]:
    if isinstance(data, bytes | bytearray | memoryview):
        return "binary", bytes(data)
    if not isinstance(data, str):
        return "json", stringify(data)
    try:
        return "text", data.encode()
    except UnicodeEncodeError as error:
        position = error.start
    # Raised out here because the original holds the payload.
    raise InvalidArtifactError(
        f"The text has a lone surrogate at character {position:,}, which UTF-8 cannot carry. Put bytes."
    )


def decode_payload(body: bytes, shape: Shape, ref: str) -> Any:
    if shape == "binary":
        return body
    try:
        return body.decode() if shape == "text" else parse(body)
    except (ValueError, RecursionError):
        pass
    raise ArtifactIntegrityError(
        f"Artifact {ref} was stored as {shape}, but cannot be read as that. get_stream() gives its bytes.",
        ref=ref,
        expected=shape,
        actual="binary",
    )


def digest_of(body: bytes) -> str:
    return DIGEST_PREFIX + hashlib.sha256(body).hexdigest()


def verified(chunks: Iterable[bytes], ticket: Ticket) -> Generator[bytes, None, None]:
    """Pass `chunks` on, and raise after the last if they were not the body that `ticket` describes."""
    hasher, size = hashlib.sha256(), 0
    for chunk in chunks:
        size += len(chunk)
        if ticket.digest:
            hasher.update(chunk)
        yield chunk
    if ticket.digest:
        expected, actual = ticket.digest, DIGEST_PREFIX + hasher.hexdigest()
    else:
        expected, actual = f"{ticket.bytes:,} bytes", f"{size:,} bytes"
    if actual != expected:
        raise ArtifactIntegrityError(
            f"Artifact {ticket.ref} has changed since it was stored: expected {expected}, received {actual}.",
            ref=ticket.ref,
            expected=expected,
            actual=actual,
        )
