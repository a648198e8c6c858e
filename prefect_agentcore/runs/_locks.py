"""File locks, by which an owner on local disk shows that it lives. The system drops one when it dies."""

from __future__ import annotations

import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from prefect_agentcore._common import StorageError
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.storage import LocalBucket

if sys.platform != "win32":
    import fcntl

LOCK_SUFFIX = ".lock"


@contextmanager
def holding_lock(folder: Folder) -> Iterator[str | None]:
    """Gives the name of the lock, or None where there are no locks."""
    # Each claimant locks a file of its own, so a reader's probe can never make a claim fail.
    name = secrets.token_hex(8) + LOCK_SUFFIX
    with ExitStack() as stack:
        held = None
        # A file system without locks gets heartbeats; one that cannot be written fails at the claim.
        with suppress(OSError):
            if path := _lock_path(folder, name):
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("wb"))
                stack.callback(remove_lock, folder, name)
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = name
        yield held


def remove_lock(folder: Folder, name: str) -> None:
    if path := _lock_path(folder, name):
        with suppress(OSError):
            path.unlink()


def is_locked(folder: Folder, name: str | None) -> bool | None:
    """Whether a process holds this lock. None if there is no lock to try."""
    if name is None or (path := _lock_path(folder, name)) is None:
        return None
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    except OSError as error:
        cause = type(error).__name__
        raise StorageError(
            f"The local store failed on lock ({cause}). {error.strerror}.", operation="lock", cause_name=cause
        ) from None
    return False


def _lock_path(folder: Folder, name: str) -> Path | None:
    if isinstance(folder.bucket, LocalBucket) and sys.platform != "win32":
        return folder.bucket.root / folder.key(f"turns/{Path(name).name}")
    return None
