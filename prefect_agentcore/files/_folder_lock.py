"""One run tracks a folder at a time. The lock is on the folder itself, so nothing is written there."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prefect_agentcore._common import InvalidInputError, RunRefusedError

if sys.platform != "win32":
    import fcntl


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Its parents get shared locks, which keeps other runs out of the folders around and inside it too."""
    if sys.platform == "win32":
        raise InvalidInputError("track_files needs Linux or macOS. On Windows, use WSL.")
    with ExitStack() as stack:
        for place in (folder, *folder.parents):
            try:
                descriptor = os.open(place, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, (fcntl.LOCK_EX if place == folder else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked worker may outlive the run.
            except BlockingIOError:
                raise RunRefusedError(
                    f"Another run is tracking the files in {place}. Wait for it, or use another workdir."
                ) from None
            except OSError:  # A parent that may not be listed, or a file system without locks.
                continue
        yield
