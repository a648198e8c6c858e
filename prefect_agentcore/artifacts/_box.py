"""The operations on one scope's artifacts."""

from __future__ import annotations

import math
import re
from collections.abc import AsyncIterable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from prefect_agentcore._common import (
    InvalidArtifactError,
    InvalidInputError,
)
from prefect_agentcore.artifacts._details import Details, check_details
from prefect_agentcore.artifacts._envelope import Envelope
from prefect_agentcore.artifacts._listing import Page
from prefect_agentcore.artifacts._payloads import (
    DEFAULT_MEDIA_TYPES,
    DIGEST_PREFIX,
    Shape,
    decode_payload,
    digest_of,
    encode_payload,
    verified,
)
from prefect_agentcore.artifacts._scope_storage import ScopeStorage
from prefect_agentcore.artifacts._streams import ArtifactStream, as_chunks, as_declared
from prefect_agentcore.artifacts._threads import feed_thread, in_thread
from prefect_agentcore.artifacts._tickets import (
    Origin,
    RefLike,
    Ticket,
    mint_ref,
    ref_of,
)


@dataclass(frozen=True)
class Artifact:
    """A payload and its ticket."""

    ticket: Ticket
    data: Any
    """Bytes, text or a JSON value: whichever was put."""


class ArtifactBox:
    """The artifacts of one scope. Get one from a store's `scope()`, or as `ctx.artifacts` in a step.

    Wherever a ref is wanted, a ticket will do, and so will a ticket that was kept in a pipeline's state.
    An artifact that is missing, expired or in another scope reads as None. A store that cannot be
    reached raises `StorageError`. Each method has an async form, named with a leading `a`.
    """

    def __init__(
        self, storage: ScopeStorage, *, run_id: str | None, on_put: Callable[[Ticket], object] | None
    ) -> None:
        self._storage = storage
        self._run_id = run_id
        self._on_put = on_put

    def put(self, data: object, **details: Unpack[Details]) -> Ticket:
        """Store bytes, text or a JSON value under a new ref.

        Args:
            data: The payload.
            kind: What the artifact is, such as `report`. Required.
            media_type: By default, the usual one for bytes, text or JSON.
            label: A short name for people.
            expires_at: A datetime, or Unix milliseconds. The store's time to live may shorten it.
            parents: The artifacts that this one was made from. Each must be live in this scope.
            origin: The run and the tool call that made it. In a step, the run is filled in.

        Raises:
            InvalidArtifactError: The artifact was refused. Nothing was stored or evicted.
        """
        shape, body = encode_payload(data)
        digest = digest_of(body) if self._storage.digest else None
        ticket = self._issue(details, shape, len(body), digest)
        return self._store(Envelope(ticket, shape), body)

    def put_stream(
        self, chunks: Iterable[bytes], *, size: int, sha256: str | None = None, **details: Unpack[Details]
    ) -> Ticket:
        """Store bytes without holding them in memory. If the stream fails or is wrong, nothing is stored.

        Args:
            chunks: An iterable of bytes, or a binary file.
            size: The exact length of the stream.
            sha256: The stream's hash in hexadecimal, which is checked and becomes the digest.
                The ticket is sent before the body, so without this it has no digest.
            **details: As for `put`.
        """
        if not _is_count(size):
            raise InvalidArtifactError("size must be the stream's length in bytes, zero or more.")
        if sha256 is not None and not (isinstance(sha256, str) and re.fullmatch("[0-9a-fA-F]{64}", sha256)):
            raise InvalidArtifactError("sha256 must be 64 hexadecimal digits.")
        ticket = self._issue(details, "binary", size, sha256 and DIGEST_PREFIX + sha256.lower())
        return self._store(Envelope(ticket, "binary"), as_declared(as_chunks(chunks), ticket))

    def head(self, ref: RefLike) -> Ticket | None:
        """The artifact's ticket, without its payload."""
        return self._storage.head(ref)

    def get(self, ref: RefLike) -> Artifact | None:
        """The artifact's payload and ticket.

        Raises:
            ArtifactIntegrityError: The bytes received are not those that were put.
        """
        opened = self._storage.open(ref)
        if opened is None:
            return None
        envelope, download = opened
        body = b"".join(verified(download.chunks, envelope.ticket))
        return Artifact(envelope.ticket, decode_payload(body, envelope.shape, envelope.ticket.ref))

    def get_stream(
        self, ref: RefLike, start: int = 0, end: int | None = None, *, verify: bool = False
    ) -> ArtifactStream | None:
        """The bytes that `body[start:end]` would give, in chunks.

        With `verify`, a whole body that does not match its ticket raises `ArtifactIntegrityError`
        after the last chunk.
        """
        if not _is_count(start) or not (end is None or (_is_count(end) and end >= start)):
            raise InvalidInputError("start and end must be whole numbers, with 0 <= start <= end.")
        if verify and (start, end) != (0, None):
            raise InvalidInputError("Only a whole artifact can be verified. Leave out start and end.")
        opened = self._storage.open(ref, start, end)
        if opened is None:
            return None
        envelope, download = opened
        return ArtifactStream(envelope.ticket, download.chunks, verify=verify)

    def delete(self, ref: RefLike) -> None:
        """Remove the artifact, if it is there."""
        self._storage.delete(ref)

    def list(self, limit: int = 50, cursor: str | None = None) -> Page:
        """A page of tickets, newest first. A cursor that no page gave starts at the beginning."""
        if not isinstance(limit, int | float) or not math.isfinite(limit):
            raise InvalidInputError("limit must be a finite number.")
        return self._storage.page(max(1, int(limit)), cursor)

    aput = in_thread(put)
    ahead = in_thread(head)
    aget = in_thread(get)
    aget_stream = in_thread(get_stream)
    adelete = in_thread(delete)
    alist = in_thread(list)

    async def aput_stream(
        self,
        chunks: Iterable[bytes] | AsyncIterable[bytes],
        *,
        size: int,
        sha256: str | None = None,
        **details: Unpack[Details],
    ) -> Ticket:
        """As `put_stream`, and `chunks` may be async. Cancelling it aborts the upload."""
        source = chunks if isinstance(chunks, AsyncIterable) else as_chunks(chunks)
        return await feed_thread(partial(self.put_stream, size=size, sha256=sha256, **details), source)

    def _issue(self, details: Details, shape: Shape, size: int, digest: str | None) -> Ticket:
        check_details(details)
        retention, clock = self._storage.retention, self._storage.clock
        retention.admit(size)
        expires_at = retention.expiry(details.get("expires_at"), clock.now())
        origin = details.get("origin") or Origin()
        origin = replace(origin, run_id=self._run_id or origin.run_id)
        return Ticket(
            ref=mint_ref(),
            kind=details["kind"],
            media_type=details.get("media_type") or DEFAULT_MEDIA_TYPES[shape],
            bytes=size,
            created_at=clock.stamp(),
            label=details.get("label"),
            digest=digest,
            expires_at=expires_at,
            origin=None if origin == Origin() else origin,
            parent_refs=tuple(ref_of(parent) or str(parent) for parent in details.get("parents") or ()),
        )

    def _store(self, envelope: Envelope, body: bytes | Iterable[bytes]) -> Ticket:
        ticket = self._storage.store(envelope, body)
        if self._on_put:
            self._on_put(ticket)
        return ticket


def copy_artifact(ref: str, source: ArtifactBox, target: ArtifactBox) -> bool:
    """Copy an artifact to another scope, with its ref and ticket. False if the source no longer has it."""
    return _storage_of(source).copy_to(_storage_of(target), ref)


def read_whole(box: ArtifactBox, ref: str) -> tuple[Envelope, bytes] | None:
    """An artifact as it is stored, for `write_whole`."""
    opened = _storage_of(box).open(ref)
    return opened and (opened[0], b"".join(opened[1].chunks))


def write_whole(box: ArtifactBox, envelope: Envelope, body: bytes) -> None:
    """Store an artifact under its old ref, for good and by itself. Its body may have been masked since."""
    ticket = replace(
        envelope.ticket, bytes=len(body), digest=digest_of(body), expires_at=None, parent_refs=()
    )
    _storage_of(box).store(replace(envelope, ticket=ticket), body)


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 0


def _storage_of(box: ArtifactBox) -> ScopeStorage:
    return box._storage  # noqa: SLF001  (A public attribute would be a promise.)
