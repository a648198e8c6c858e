"""What this machine remembers of a run's folder: that the run worked there, and when it last showed life."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_BEAT_SECONDS = 1


@dataclass(frozen=True)
class Holder:
    run_id: str
    seen_at: float


def last_holder(home: Path, key: str) -> Holder | None:
    """Of the runs with a folder in `home`, the last that showed life under this key."""
    holders = []
    for sign in home.glob(f"*/{key}.alive"):
        with suppress(FileNotFoundError):  # It has just been pruned.
            holders.append(Holder(sign.parent.name, sign.stat().st_mtime))
    return max(holders, key=lambda holder: holder.seen_at, default=None)


@contextmanager
def showing_life(run_home: Path, key: str) -> Iterator[None]:
    """Touch a file each second. Its time comes from the clock that dates the work folder's files."""
    sign, ended = run_home / f"{key}.alive", threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(OSError):
                sign.touch()

    sign.touch()
    threading.Thread(target=beat, name="agentcore-folder", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
