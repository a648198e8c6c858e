"""A bucket on an object service: what S3 and GCS have in common."""

import math
import random
import re
import secrets
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.storage._bucket import CHUNK_BYTES, Download, Limits, ObjectInfo, checked_key, primed
from prefect_agentcore.storage._creating import create_knowing_own
from prefect_agentcore.storage._failures import sanitised
from prefect_agentcore.storage._service import NewObject, Service

T = TypeVar("T")

# Three silent attempts and an abort stay within 30 seconds.
DEFAULT_TIMEOUT_SECONDS = 7.0
DEFAULT_RETRIES = 2

_FIRST_PAUSE_SECONDS = 0.2
_FIRST_THROTTLED_PAUSE_SECONDS = 1  # GCS takes one write a second to each object.
_LONGEST_PAUSE_SECONDS = 10
_MAX_REQUEST_BYTES = 5 * 2**30
_MIN_PART_BYTES = 8 * 2**20
_MAX_PARTS = 10_000
_PLAIN_TYPE = "application/octet-stream"
_CLAIM = "agentcore-claim"


def checked_bucket_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*|arn:\S+", name, re.ASCII):
        raise InvalidInputError(
            "The bucket must be a bare name such as 'my-bucket'. A path within it goes in the prefix."
        )
    return name


def checked_prefix(prefix: str) -> str:
    """The prefix without its outer slashes."""
    inner = prefix.strip("/")
    if not inner.strip() or ".." in inner:
        raise InvalidInputError(
            "The prefix must be a path such as 'team/artifacts', with no '..'. Leave it out to use none."
        )
    return inner


@dataclass(frozen=True)
class RemoteBucket:
    """The objects of `service` below `prefix`. A call that may succeed later is retried `retries` times."""

    service: Service
    prefix: str | None = None
    retries: int = DEFAULT_RETRIES

    @property
    def limits(self) -> Limits:
        limits = self.service.limits
        return replace(limits, key=limits.key - len(self._root.encode()))

    def read(self, key: str) -> bytes | None:
        return self._attempt("get", key, partial(self.service.read, self._key(key)))

    def write(self, key: str, body: bytes) -> None:
        self.upload(key, body, size=len(body), content_type=_PLAIN_TYPE, metadata={})

    def create(self, key: str, body: bytes) -> bool:
        return create_knowing_own(self, key, body, partial(self._create, key, body))

    def delete(self, key: str) -> None:
        self._attempt("delete", key, partial(self.service.delete, self._key(key)))

    def delete_batch(self, keys: Sequence[str]) -> list[str]:
        """Delete up to 1,000 objects in one request. Gives the keys that are left for `delete`."""
        batch = partial(self.service.delete_batch, [self._key(key) for key in keys])
        return [key.removeprefix(self._root) for key in self._attempt("delete", " ".join(keys), batch)]

    def keys(self, prefix: str) -> Iterator[str]:
        return (info.key for info in self._list(prefix, recursive=True))

    def upload(
        self,
        key: str,
        body: bytes | Iterable[bytes],
        *,
        size: int,
        content_type: str,
        metadata: Mapping[str, str],
    ) -> None:
        new = NewObject(self._key(key), size, content_type, metadata)
        if not isinstance(body, bytes):
            if size > _MIN_PART_BYTES:
                return self._upload_in_parts(new, body)
            body = b"".join(body)
        if size > _MAX_REQUEST_BYTES:
            return self._upload_in_parts(new, [body])
        self._attempt("put", key, partial(self.service.put, new, body, if_absent=False))
        return None

    def stat(self, key: str) -> ObjectInfo | None:
        info = self._attempt("head", key, partial(self.service.head, self._key(key)))
        return info and replace(info, key=key)

    def download(self, key: str, start: int = 0, end: int | None = None) -> Download | None:
        def begin() -> Download | None:
            if not (download := self.service.get(self._key(key), start, end)):
                return None
            size = len(range(download.info.size)[start:end])
            return Download(
                replace(download.info, key=key), primed(self._receive(key, download.chunks, size))
            )

        return self._attempt("get", key, begin)

    def scan(self, prefix: str) -> Iterator[ObjectInfo]:
        return self._list(prefix, recursive=False)

    @property
    def _root(self) -> str:
        return f"{self.prefix}/" if self.prefix else ""

    def _key(self, key: str) -> str:
        return self._root + checked_key(key)

    def _guard(self, operation: str, key: str) -> AbstractContextManager[None]:
        return sanitised(self.service.name, operation, self.service.describe, self._root + key)

    def _attempt(self, operation: str, key: str, call: Callable[[], T]) -> T:
        with self._guard(operation, key):
            for failures in range(self.retries):
                try:
                    return call()
                except Exception as error:
                    failure = self.service.describe(error)
                    if not failure.transient:
                        raise
                time.sleep(_pause_seconds(failures, throttled=failure.throttled))
            return call()

    def _create(self, key: str, body: bytes) -> bool:
        claim = secrets.token_hex(16)
        new = NewObject(self._key(key), len(body), _PLAIN_TYPE, {_CLAIM: claim})
        if self._attempt("put", key, partial(self.service.put, new, body, if_absent=True)):
            return True
        # A retry after a lost reply finds the key taken by this very call.
        holder = self._attempt("put", key, partial(self.service.head, new.key))
        return holder is not None and claim in (holder.metadata or {}).values()

    def _list(self, prefix: str, *, recursive: bool) -> Iterator[ObjectInfo]:
        token: str | None = None
        while True:
            page = partial(self.service.list_page, self._root + prefix, token, recursive=recursive)
            objects, token = self._attempt("list", prefix, page)
            # A name that ends in a slash is a console's picture of a folder.
            yield from (
                replace(info, key=info.key.removeprefix(self._root))
                for info in objects
                if not info.key.endswith("/")
            )
            if not token:
                return

    def _upload_in_parts(self, new: NewObject, chunks: Iterable[bytes]) -> None:
        upload = self._attempt("put", new.key, partial(self.service.begin_upload, new))
        try:
            for offset, part in _parts(chunks, new.size):
                self._attempt("put", new.key, partial(upload.send, offset, part))
            self._attempt("put", new.key, upload.commit)
        except BaseException:
            # Parts that are left are never readable, and the first failure is the one to report.
            with suppress(Exception):
                upload.abort()
            raise

    def _receive(
        self, key: str, chunks: Generator[bytes, None, None], size: int
    ) -> Generator[bytes, None, None]:
        with closing(chunks):
            # Read while the request can still be retried. For most objects this is the whole body.
            opening = b""
            while len(opening) < min(size, CHUNK_BYTES):
                opening += _next_chunk(chunks)
            yield b""
            with self._guard("get", key):
                chunk, received = opening, len(opening)
                while received < size:
                    yield chunk
                    chunk = _next_chunk(chunks)
                    received += len(chunk)
                # Reading to the very end also returns the connection to its pool.
                if received > size or any(chunks):
                    raise OverflowError("More bytes arrived than were asked for.")
            if chunk:
                yield chunk


def _pause_seconds(failures: int, *, throttled: bool) -> float:
    shortest = _FIRST_THROTTLED_PAUSE_SECONDS if throttled else _FIRST_PAUSE_SECONDS
    pause = shortest * 2.0**failures * random.uniform(1, 1.25)
    return min(pause, _LONGEST_PAUSE_SECONDS)


def _next_chunk(chunks: Iterator[bytes]) -> bytes:
    if (chunk := next(chunks, None)) is None:
        raise EOFError
    return chunk


def _parts(chunks: Iterable[bytes], size: int) -> Iterator[tuple[int, bytes]]:
    """Equal parts with their offsets. The last, which may complete the object, waits for `chunks` to end."""
    part_size = _MIN_PART_BYTES * math.ceil(size / (_MIN_PART_BYTES * _MAX_PARTS))
    offset, buffer = 0, bytearray()
    for chunk in chunks:
        rest = memoryview(chunk)
        while len(buffer) + len(rest) >= part_size and offset + part_size < size:
            room = part_size - len(buffer)
            yield offset, b"".join([buffer, rest[:room]])
            offset, buffer, rest = offset + part_size, bytearray(), rest[room:]
        buffer += rest
    yield offset, bytes(buffer)
