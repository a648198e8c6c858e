"""What a back end must provide."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from prefect_agentcore._common import InvalidInputError

CHUNK_BYTES = 2**20
FILE_NAME_BYTES = 255
MAX_IN_FLIGHT = 100
"""How many requests one operation may have under way. Each takes a file handle, and macOS allows 256."""


@dataclass(frozen=True)
class Limits:
    """The sizes, in bytes, beyond which a back end refuses an object."""

    metadata: int
    """The names and values of all metadata entries together."""
    key: int = 1024
    """A whole key."""
    segment: int = 1024
    """One `/`-separated part of a key."""


@dataclass(frozen=True)
class ObjectInfo:
    """What a back end knows about an object without reading its body."""

    key: str
    size: int
    stored_at: int
    """When it was stored, in Unix milliseconds by the back end's clock. Whole seconds will do."""
    metadata: Mapping[str, str] | None
    """None only in a listing that does not carry metadata."""


@dataclass(frozen=True)
class Download:
    """An object that is being read."""

    info: ObjectInfo
    """Describes the whole object, also when a range of it was asked for."""
    chunks: Generator[bytes, None, None]
    """The body. Closing the generator releases the connection or file."""


class Bucket(Protocol):
    """Objects under `/`-separated keys. Thread-safe and picklable; a failure is a `StorageError`.

    Run records and ledgers use the first five methods. Artifacts also use the rest.
    """

    def read(self, key: str) -> bytes | None:
        """The object's body, or None if there is no such object."""

    def write(self, key: str, body: bytes) -> None:
        """Store an object atomically and durably, replacing any other under the key."""

    def create(self, key: str, body: bytes) -> bool:
        """As `write`, but only if the key is free. Of several racing callers, one gets True."""

    def delete(self, key: str) -> None:
        """Remove an object, if it is there."""

    def keys(self, prefix: str) -> Iterator[str]:
        """Every key below `prefix`, which ends in `/`, at any depth and in no set order."""

    @property
    def limits(self) -> Limits:
        """How large keys and metadata may be."""

    def upload(
        self,
        key: str,
        body: bytes | Iterable[bytes],
        *,
        size: int,
        content_type: str,
        metadata: Mapping[str, str],
    ) -> None:
        """Store an object of `size` bytes with its metadata.

        Chunks are read to their end before the object appears. If they raise, nothing is stored
        and their exception passes through unchanged.
        """

    def stat(self, key: str) -> ObjectInfo | None:
        """The object's description with its metadata, or None if there is no such object."""

    def download(self, key: str, start: int = 0, end: int | None = None) -> Download | None:
        """The bytes that `body[start:end]` would give, or None if there is no such object."""

    def scan(self, prefix: str) -> Iterator[ObjectInfo]:
        """Every object directly below `prefix`, which ends in `/`, in no set order."""


def checked_key(key: str) -> str:
    """Refuse a key that a file system or a URL would resolve to another."""
    if "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise InvalidInputError("A storage key must be a relative path with no empty, '.' or '..' part.")
    return key


def primed(chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    """Run a generator to its opening `yield b""`. One that never started would not clean up when closed."""
    next(chunks)
    return chunks
