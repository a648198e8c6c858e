"""A folder as a bucket: each object is a plain file, with any metadata in a hidden file beside it."""

import json
import os
import secrets
import stat
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.storage._bucket import (
    CHUNK_BYTES,
    FILE_NAME_BYTES,
    Download,
    Limits,
    ObjectInfo,
    checked_key,
    primed,
)
from prefect_agentcore.storage._creating import create_knowing_own
from prefect_agentcore.storage._failures import sanitised, system_failure

# Files that are not objects: drafts of writes under way, and metadata.
_RESERVED = ".#"
_DRAFT = f"{_RESERVED}draft."
_METADATA = f"{_RESERVED}meta."
_METADATA_VERSION = 1
_ABANDONED_AFTER_SECONDS = 24 * 3600
_FOLDER_ATTEMPTS = 100


@dataclass(frozen=True)
class LocalBucket:
    """Objects below `root`, which is created by the first write."""

    root: Path

    def __post_init__(self) -> None:
        # A step may change the working folder, and another process may start in a different one.
        object.__setattr__(self, "root", Path(os.path.expanduser(self.root)).absolute())

    @property
    def limits(self) -> Limits:
        return Limits(metadata=8192, segment=FILE_NAME_BYTES)

    def read(self, key: str) -> bytes | None:
        with _guard("get"):
            try:
                with open(self._file(key), "rb", buffering=0) as file:
                    return file.read()
            except (FileNotFoundError, IsADirectoryError):
                return None

    def write(self, key: str, body: bytes) -> None:
        file = self._file(key)
        folder = os.path.dirname(file)
        with _draft(folder, [body]) as draft, _guard("put"):
            os.replace(draft, file)
            _sync_folder(folder)

    def create(self, key: str, body: bytes) -> bool:
        return create_knowing_own(self, key, body, partial(_create, self._file(key), body))

    def delete(self, key: str) -> None:
        path = self._path(key)
        with _guard("delete"), suppress(FileNotFoundError, IsADirectoryError):
            path.unlink()
            _sync_folder(path.parent)
        self._tidy(path)

    def keys(self, prefix: str) -> Iterator[str]:
        for entry in self._entries(prefix):
            if entry.is_dir(follow_symlinks=False):
                yield from self.keys(f"{prefix}{entry.name}/")
            elif not entry.name.startswith(_RESERVED):
                yield prefix + entry.name

    def upload(
        self,
        key: str,
        body: bytes | Iterable[bytes],
        *,
        size: int,
        content_type: str,
        metadata: Mapping[str, str],
    ) -> None:
        path = self._path(key)
        described = json.dumps({"v": _METADATA_VERSION, "metadata": dict(metadata)}).encode()
        try:
            with (
                _draft(path.parent, [body] if isinstance(body, bytes) else body) as body_draft,
                _draft(path.parent, [described]) as metadata_draft,
                _guard("put"),
            ):
                # The body goes last: its name is what makes the object exist.
                os.replace(metadata_draft, _metadata_path(path))
                os.replace(body_draft, path)
                _sync_folder(path.parent)
        except BaseException:
            self._tidy(path)
            raise

    def stat(self, key: str) -> ObjectInfo | None:
        path = self._path(key)
        with _guard("head"):
            status = _file_status(path)
            return status and _info(key, status, _read_metadata(path))

    def download(self, key: str, start: int = 0, end: int | None = None) -> Download | None:
        path = self._path(key)
        with _guard("get"):
            metadata = _read_metadata(path)
            try:
                file = path.open("rb")
            except (FileNotFoundError, IsADirectoryError):
                return None
            info = _info(key, os.fstat(file.fileno()), metadata)
        return Download(info, primed(_read_range(file, range(info.size)[start:end])))

    def scan(self, prefix: str) -> Iterator[ObjectInfo]:
        for entry in self._entries(prefix):
            if entry.name.startswith(_DRAFT):
                _remove_if_abandoned(entry)
            elif not entry.name.startswith(_RESERVED):
                with _guard("list"):
                    status = _file_status(entry.path)
                if status:
                    yield _info(prefix + entry.name, status, None)

    def _path(self, key: str) -> Path:
        return Path(self._file(key))

    def _file(self, key: str) -> str:
        """The path as a string. Every step reads and writes, and making a `Path` is slow."""
        if f"/{_RESERVED}" in f"/{key}":
            raise InvalidInputError(f"On local disk, no part of a storage key may start with {_RESERVED!r}.")
        return os.path.join(self.root, checked_key(key))

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        folder = self._path(prefix.removesuffix("/")) if prefix else self.root
        with _guard("list"):
            try:
                return list(os.scandir(folder))
            except FileNotFoundError:
                return []

    def _tidy(self, path: Path) -> None:
        """Remove what a missing object leaves behind. `rmdir` spares a folder that holds a writer's draft."""
        with suppress(OSError):
            if not path.exists():
                _metadata_path(path).unlink(missing_ok=True)
            for folder in path.relative_to(self.root).parents[:-1]:
                (self.root / folder).rmdir()


def _guard(operation: str) -> AbstractContextManager[None]:
    return sanitised("local", operation, system_failure)


def _create(file: str, body: bytes) -> bool:
    folder = os.path.dirname(file)
    with _draft(folder, [body]) as draft, _guard("put"):
        try:
            os.link(draft, file)
        except FileExistsError:
            return False
        finally:
            # Also if it was there: the call that made it may have failed at just this point.
            _sync_folder(folder)
        return True


@contextmanager
def _draft(folder: str | Path, chunks: Iterable[bytes]) -> Iterator[str]:
    """A durable file that holds `chunks` under a hidden name, for the length of the block."""
    path = os.path.join(folder, f"{_DRAFT}{secrets.token_hex(12)}")
    try:
        with _guard("put"):
            file = _open_new(path)
        with file:
            # The loop is outside the guard, because what `chunks` raises is the caller's own.
            for chunk in chunks:
                with _guard("put"):
                    rest = memoryview(chunk)
                    while rest:
                        rest = rest[file.write(rest) :]
            with _guard("put"):
                os.fsync(file.fileno())
                file.close()  # A network file system may report a full disk only now.
        yield path
    finally:
        with suppress(OSError):
            os.unlink(path)


def _open_new(path: str) -> BinaryIO:
    # A concurrent delete may remove an empty folder between any two of these calls.
    for _ in range(_FOLDER_ATTEMPTS):
        try:
            return open(path, "xb", buffering=0)
        except FileNotFoundError:
            with suppress(FileNotFoundError):
                _make_folder(Path(path).parent)
    return open(path, "xb", buffering=0)


def _make_folder(folder: Path) -> None:
    if not folder.parent.exists():
        _make_folder(folder.parent)
    with suppress(FileExistsError):
        folder.mkdir()
    _sync_folder(folder.parent)


def _sync_folder(folder: str | Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder.
        return
    with suppress(FileNotFoundError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_if_abandoned(draft: os.DirEntry[str]) -> None:
    with suppress(OSError):
        if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            os.unlink(draft)


def _file_status(path: str | Path) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _info(key: str, status: os.stat_result, metadata: Mapping[str, str] | None) -> ObjectInfo:
    return ObjectInfo(key, status.st_size, status.st_mtime_ns // 10**6, metadata)


def _metadata_path(path: Path) -> Path:
    return path.with_name(_METADATA + path.name)


def _read_metadata(path: Path) -> dict[str, str]:
    """The object's metadata. It has none if the file is missing, or is not one that this version wrote."""
    try:
        stored = json.loads(_metadata_path(path).read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    known = isinstance(stored, dict) and stored.get("v") == _METADATA_VERSION
    return stored["metadata"] if known and isinstance(stored.get("metadata"), dict) else {}


def _read_range(file: BinaryIO, span: range) -> Generator[bytes, None, None]:
    with file:
        yield b""
        for offset in span[::CHUNK_BYTES]:
            length = min(CHUNK_BYTES, span.stop - offset)
            with _guard("get"):
                file.seek(offset)
                if len(chunk := file.read(length)) < length:
                    raise EOFError
            yield chunk
