"""Telling whether a file's content has changed, mostly for the price of one `stat`."""

import hashlib
import os
import stat
import time

MISSING = ""
_BLOCK_BYTES = 2**16
_MAX_REMEMBERED = 200_000
_remembered: dict[str, tuple[tuple[int, int, int, int], str]] = {}


def file_digest(path: str) -> str:
    """A digest of the content at an absolute path, or `MISSING` if no regular file can be read there."""
    try:
        status = os.stat(path)
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        known = _remembered.get(path)
        if known is not None and known[0] == stamp:
            return known[1]
        if not stat.S_ISREG(status.st_mode):
            return MISSING
        age_ns = time.time_ns() - max(stamp[:2])
        content = hashlib.sha256()
        # `hashlib.file_digest` and a buffer would take longer to set up than a small file takes to read.
        with open(path, "rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                content.update(block)
        digest = content.hexdigest()[:24]
    except (OSError, ValueError):
        return MISSING
    # A second edit within one tick of the file system's clock can keep the stamp, so a fresh one is no proof.
    tick_ns = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    if age_ns > tick_ns:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[path] = (stamp, digest)
    return digest
