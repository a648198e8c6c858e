"""What a back end must provide."""

from collections.abc import Iterator
from typing import Protocol


class Bucket(Protocol):
    """Objects under `/`-separated keys. Thread-safe and picklable; a failure is a `StorageError`."""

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
