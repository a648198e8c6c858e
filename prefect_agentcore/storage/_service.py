"""The raw calls of an object service. `RemoteBucket` adds retries, prefixes and safe errors to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from prefect_agentcore.storage._bucket import Download, Limits, ObjectInfo
from prefect_agentcore.storage._failures import ErrorSummary


@dataclass(frozen=True)
class NewObject:
    key: str
    size: int
    content_type: str
    metadata: Mapping[str, str]


class Upload(Protocol):
    """An object that is sent in parts, and appears only when the last has arrived."""

    def send(self, offset: int, part: bytes) -> None:
        """Send the next part. After a failure, the same part may be sent again."""

    def commit(self) -> None: ...

    def abort(self) -> None: ...


class Service(Protocol):
    """One bucket of a service. It can be pickled, makes one attempt a call, and raises its SDK's errors.

    None means that the service said the object is missing, and that the bucket is not.
    """

    name: ClassVar[str]

    @property
    def limits(self) -> Limits: ...

    def describe(self, error: Exception) -> ErrorSummary: ...

    def put(self, new: NewObject, body: bytes, *, if_absent: bool) -> bool:
        """Store an object in one request. False if `if_absent` is set and the key is taken."""

    def begin_upload(self, new: NewObject) -> Upload: ...

    def head(self, key: str) -> ObjectInfo | None: ...

    def read(self, key: str) -> bytes | None: ...

    def get(self, key: str, start: int, end: int | None) -> Download | None: ...

    def delete(self, key: str) -> None: ...

    def delete_batch(self, keys: Sequence[str]) -> Sequence[str]:
        """Delete up to 1,000 objects in one request. Gives the keys that it could not delete that way."""

    def list_page(
        self, prefix: str, token: str | None, *, recursive: bool
    ) -> tuple[list[ObjectInfo], str | None]:
        """Some of the objects below `prefix`, and the token for more."""


def range_header(start: int, end: int | None) -> dict[str, str]:
    if (start, end) == (0, None):
        return {}
    return {"Range": f"bytes={start}-{'' if end is None else end - 1}"}


def bodiless(info: ObjectInfo | None) -> Download | None:
    """The download of an empty range, which HTTP cannot ask for."""
    return Download(info, (chunk for chunk in [b""])) if info else None
