"""Bodies that are too large to hold in memory."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self

from prefect_agentcore._common import InvalidArtifactError
from prefect_agentcore.artifacts._payloads import DIGEST_PREFIX, verified
from prefect_agentcore.artifacts._tickets import Ticket
from prefect_agentcore.storage import CHUNK_BYTES


class ArtifactStream:
    """An artifact's bytes, to be read once with `for` or `async for`.

    Reading to the end releases the connection. To stop early, use `with` or `async with`.

    Attributes:
        ticket: Describes the whole artifact, also when a range of it was asked for.
    """

    def __init__(self, ticket: Ticket, chunks: Generator[bytes, None, None], *, verify: bool) -> None:
        self.ticket = ticket
        self._source = chunks
        self._chunks = verified(chunks, ticket) if verify else chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await asyncio.to_thread(next, self._chunks, None)) is not None:
            yield chunk

    def close(self) -> None:
        """Stop reading, and release the connection."""
        # After a cancelled read a thread may still be inside the generator. It is closed when collected.
        with suppress(ValueError):
            self._chunks.close()
            self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def as_chunks(source: Iterable[bytes]) -> Iterable[bytes]:
    """Read a file in blocks: iterating it gives lines, and one line may be the whole file."""
    if hasattr(source, "readinto") and hasattr(source, "read"):
        return iter(partial(source.read, CHUNK_BYTES), b"")
    if isinstance(source, bytes | bytearray | memoryview):
        return [bytes(source)]
    if not isinstance(source, Iterable):
        raise InvalidArtifactError(
            "A stream must be an iterable of bytes, or a binary file. For an async one, use aput_stream()."
        )
    return source


def as_declared(chunks: Iterable[bytes], ticket: Ticket) -> Iterator[bytes]:
    """Pass `chunks` on, but raise instead of ending unless they are the body that `ticket` promises."""
    hasher, size = hashlib.sha256(), 0
    for chunk in chunks:
        if not isinstance(chunk, bytes | bytearray | memoryview):
            raise InvalidArtifactError(f"A stream must give bytes, not {type(chunk).__name__}.")
        chunk = bytes(chunk)  # The caller may reuse its buffer.
        size += len(chunk)
        if size > ticket.bytes:
            raise InvalidArtifactError(
                f"The stream is longer than its size of {ticket.bytes:,} bytes, so nothing was stored."
            )
        if ticket.digest:
            hasher.update(chunk)
        yield chunk
    if size < ticket.bytes:
        raise InvalidArtifactError(
            f"The stream ended after {size:,} of its {ticket.bytes:,} bytes, so nothing was stored."
        )
    if ticket.digest and ticket.digest != DIGEST_PREFIX + hasher.hexdigest():
        raise InvalidArtifactError("The stream does not have the sha256 given, so nothing was stored.")
