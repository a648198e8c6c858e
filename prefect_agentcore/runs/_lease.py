"""One executor owns a run at a time.

On local disk the owner holds a file lock, which the system drops the moment it dies. Elsewhere it
writes heartbeats. Either way, turns are claimed by conditional writes, so of two claimants one wins.
"""

from __future__ import annotations

import secrets
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prefect_agentcore._common import RunRefusedError, StorageError, encode
from prefect_agentcore.runs._folder import Folder, TurnRecord, turn_name
from prefect_agentcore.runs._journal import Journal
from prefect_agentcore.runs._records import Claim
from prefect_agentcore.storage import LocalBucket

if sys.platform != "win32":
    import fcntl

HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 20
_MAX_CLOCK_SKEW_SECONDS = 300


@dataclass(frozen=True)
class _Heartbeat:
    at: float


@contextmanager
def owning(folder: Folder, claim: Claim, last: TurnRecord | None) -> Iterator[Journal]:
    """Own the run for the length of the block, taking the turn after `last`, which must be over.

    Raises:
        RunRefusedError: Another executor claimed that turn first.
    """
    journal = Journal(folder, last.number + 1 if last else 1)
    with ExitStack() as stack:
        claim = replace(claim, lock=stack.enter_context(_holding_lock(folder)))
        if not folder.bucket.create(folder.key(turn_name(journal.turn, "claim")), encode(claim)):
            raise RunRefusedError(f"Another process has just started on run {folder.run_id}.")
        if claim.lock is None:
            stack.enter_context(_beating(journal))
        elif last and last.claim.lock and (stale_lock := _lock_path(folder, last.claim.lock)):
            stale_lock.unlink(missing_ok=True)
        yield journal


def refuse_if_alive(folder: Folder, turn: TurnRecord, flow_run_id: str | None = None) -> None:
    """Without a lock to try, this waits for the owner's next heartbeat, for `SILENCE_SECONDS` at most."""
    if turn.ending is not None:
        return
    alive = _holds_lock(folder, turn)
    if alive is None:
        # Prefect starts a flow run again only once it has given up on the earlier attempt.
        alive = turn.claim.flow_run_id != flow_run_id and _beats_again(folder, turn)
    if alive:
        raise RunRefusedError(
            f"Run {folder.run_id} is still running, as flow run {turn.claim.flow_run_name!r}. "
            "Wait for it, or cancel it first."
        )


def seems_alive(folder: Folder, turn: TurnRecord) -> bool:
    """A quick answer, for showing. It trusts this machine's clock."""
    if turn.ending is not None:
        return False
    locked = _holds_lock(folder, turn)
    return time.time() - _last_sign(folder, turn) < SILENCE_SECONDS if locked is None else locked


def _lock_path(folder: Folder, name: str) -> Path | None:
    if isinstance(folder.bucket, LocalBucket) and sys.platform != "win32":
        return folder.bucket.root / folder.key(f"turns/{Path(name).name}")
    return None


@contextmanager
def _holding_lock(folder: Folder) -> Iterator[str | None]:
    # Each claimant locks a file of its own, so a reader's probe can never make a claim fail.
    name = f"{secrets.token_hex(8)}.lock"
    with ExitStack() as stack:
        held = None
        # A file system without locks gets heartbeats; one that cannot be written fails at the claim.
        with suppress(OSError):
            if path := _lock_path(folder, name):
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("wb"))
                stack.callback(_remove, path)
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = name
        yield held


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _holds_lock(folder: Folder, turn: TurnRecord) -> bool | None:
    if turn.claim.lock is None or (path := _lock_path(folder, turn.claim.lock)) is None:
        return None
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def _beating(journal: Journal) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(StorageError, RunRefusedError):
                journal.write(turn_name(journal.turn, "heartbeat"), _Heartbeat(time.time()))

    threading.Thread(target=beat, name="agentcore-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _last_sign(folder: Folder, turn: TurnRecord) -> float:
    heartbeat = folder.read(_Heartbeat, turn_name(turn.number, "heartbeat"))
    return heartbeat.at if heartbeat else turn.claim.at


def _beats_again(folder: Folder, turn: TurnRecord) -> bool:
    # Watching for a change needs no agreement between two machines' clocks.
    first = _last_sign(folder, turn)
    if time.time() - first > _MAX_CLOCK_SKEW_SECONDS:
        return False
    deadline = time.monotonic() + SILENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 5)
        if _last_sign(folder, turn) != first:
            return True
    return False
