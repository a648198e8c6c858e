"""One scope's artifacts as objects in a bucket."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from prefect_agentcore._common import InvalidArtifactError, StorageError, UnknownParentRefError
from prefect_agentcore.artifacts._clock import Clock
from prefect_agentcore.artifacts._envelope import Envelope, seal, shortening_advice, unseal
from prefect_agentcore.artifacts._listing import Page, candidates, read_page, read_tickets
from prefect_agentcore.artifacts._retention import Retention
from prefect_agentcore.artifacts._tickets import Eviction, RefLike, Ticket, is_expired, ref_of
from prefect_agentcore.storage import Bucket, Download, ObjectInfo

_logger = logging.getLogger("prefect.agentcore")


@dataclass(frozen=True)
class ScopeStorage:
    """The objects of one scope, and their expiry and eviction.

    `ArtifactBox` is its public form. The box checks arguments and converts payloads.
    """

    bucket: Bucket
    prefix: str
    retention: Retention
    digest: bool
    clock: Clock

    def head(self, ref: RefLike) -> Ticket | None:
        key = self._key(ref)
        info = self.bucket.stat(key) if key else None
        if info is None:
            return None
        envelope = self._live_envelope(info)
        return envelope.ticket if envelope else None

    def open(self, ref: RefLike, start: int = 0, end: int | None = None) -> tuple[Envelope, Download] | None:
        """Start to read a live artifact. The caller must finish or close the download."""
        key = self._key(ref)
        download = self.bucket.download(key, start, end) if key else None
        if download is None:
            return None
        if envelope := self._live_envelope(download.info):
            return envelope, download
        download.chunks.close()
        return None

    def delete(self, ref: RefLike) -> None:
        if key := self._key(ref):
            self.bucket.delete(key)

    def page(self, limit: int, cursor: str | None) -> Page:
        return read_page(self.bucket, self.prefix, limit=limit, cursor=cursor, now=self.clock.now())

    def store(self, envelope: Envelope, body: bytes | Iterable[bytes]) -> Ticket:
        """Store a new artifact, and then evict what no longer fits. The ticket lists what went."""
        ticket = envelope.ticket
        metadata = seal(envelope, self.bucket.limits.metadata)
        self._check_parents(ticket.parent_refs)
        evictions = self._plan_evictions(ticket)
        try:
            self.bucket.upload(
                self.prefix + ticket.ref,
                body,
                size=ticket.bytes,
                content_type=ticket.media_type,
                metadata=metadata,
            )
        except StorageError as error:
            if error.cause_name != "MetadataTooLarge":
                raise
            # MinIO allows a few bytes less than S3 does.
            raise InvalidArtifactError(
                f"The ticket is too large for this service. {shortening_advice(ticket)}"
            ) from error
        return replace(ticket, swept=tuple(self._evict(evictions)))

    def copy_to(self, target: ScopeStorage, ref: str) -> bool:
        """Stream an artifact into `target` as it is. False if it is not here."""
        opened = self.open(ref)
        if opened is None:
            return False
        envelope, download = opened
        with closing(download.chunks):
            target.bucket.upload(
                target.prefix + ref,
                download.chunks,
                size=envelope.ticket.bytes,
                content_type=envelope.ticket.media_type,
                metadata=seal(envelope, target.bucket.limits.metadata),
            )
        return True

    def _key(self, ref: object) -> str | None:
        name = ref_of(ref)
        return name and self.prefix + name

    def _live_envelope(self, info: ObjectInfo) -> Envelope | None:
        envelope = unseal(info)
        if envelope and is_expired(envelope.ticket, self.clock.now()):
            self.bucket.delete(info.key)
            return None
        return envelope

    def _check_parents(self, refs: Sequence[str]) -> None:
        if unresolved := [ref for ref in dict.fromkeys(refs) if not self.head(ref)]:
            # What is not a ref may be a payload passed by mistake, so it is not repeated.
            names = ", ".join(ref_of(ref) or "a value that is not a ref" for ref in unresolved)
            raise UnknownParentRefError(
                f"These parents are not live in this scope: {names}. Put them first, or leave them out.",
                unresolved=unresolved,
            )

    def _plan_evictions(self, newcomer: Ticket) -> Sequence[Eviction]:
        if not self.retention.bounded:
            return ()
        objects = candidates(self.bucket, self.prefix)
        # Tickets may cost a request each, so they are read only if the scope could be full.
        if self.retention.holds(len(objects) + 1, sum(info.size for info in objects) + newcomer.bytes):
            return ()
        tickets = filter(None, read_tickets(self.bucket, objects))
        return tuple(self.retention.evictions(tickets, newcomer, self.clock.now()))

    def _evict(self, evictions: Sequence[Eviction]) -> Iterable[Eviction]:
        for eviction in evictions:
            try:
                self.delete(eviction.ref)
            except StorageError as error:
                # The new artifact is stored by now, and raising would lose its ticket.
                _logger.warning("A scope stays over its limit until the next put. %s", error)
                return
            yield eviction
