"""One executor owns a run at a time.

On local disk the owner holds a file lock. Elsewhere it writes heartbeats. Either way, turns are claimed
by conditional writes, so of two claimants one wins.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from prefect_agentcore._common import RunRefusedError
from prefect_agentcore.runs._claims import ClaimLost, claiming, is_prune, pruning_message, turns_with
from prefect_agentcore.runs._folder import Folder, TurnRecord, turn_name
from prefect_agentcore.runs._journal import Journal
from prefect_agentcore.runs._locks import holding_lock, is_locked, remove_lock
from prefect_agentcore.runs._records import Claim
from prefect_agentcore.runs._store_clock import store_time, stored_at

HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 20
LONG_SILENCE_SECONDS = 300
"""An owner that has been silent for less may just be coming out of an outage, so it is watched."""


@dataclass(frozen=True)
class _Heartbeat:
    at: float


@contextmanager
def owning(folder: Folder, claim: Claim, last: TurnRecord | None) -> Iterator[Journal]:
    """Own the run for the length of the block, taking the turn after `last`, which must be over.

    Raises:
        RunRefusedError: Another executor claimed that turn first, or a prune did.
    """
    if last and is_prune(last.claim):
        raise RunRefusedError(pruning_message(folder))
    journal = Journal(folder, last.number + 1 if last else 1)
    with ExitStack() as stack:
        claim = replace(claim, lock=stack.enter_context(holding_lock(folder)))
        _claim(folder, journal.turn, claim)
        if claim.lock is None:
            stack.enter_context(_beating(journal))
        elif last and last.claim.lock:
            remove_lock(folder, last.claim.lock)
        yield journal


def refuse_if_alive(folder: Folder, turn: TurnRecord) -> None:
    """Without a lock to try, this waits for the owner's next heartbeat, for `SILENCE_SECONDS` at most."""
    if _is_alive(folder, turn):
        raise _still_running(folder, turn)


def turn_to_follow(
    folder: Folder, *, attempts: Collection[str], dead_turn: int | None, waiting: Callable[[], None]
) -> TurnRecord | None:
    """The run's last turn, as it stands once it is over.

    Args:
        attempts: The flow runs that the caller takes the place of. Prefect starts an evicted flow run again
            while its old process still finishes its steps, so their turns are waited for.
        dead_turn: A turn that has just been seen to be over.
        waiting: Called again and again during a wait. It may raise to end it.

    Raises:
        RunRefusedError: Some other flow run owns the run.
    """
    turn = folder.last_turn()
    while turn and not (turn.ending or turn.number == dead_turn or is_prune(turn.claim)):
        alive = _is_alive(folder, turn)
        # The turn may have ended since it was read, and another may have begun.
        seen, turn = turn, folder.last_turn()
        if turn != seen:
            continue
        if not alive:
            break
        if seen.claim.flow_run_id not in attempts:
            raise _still_running(folder, seen)
        waiting()
        time.sleep(HEARTBEAT_SECONDS / 5)
    return turn


def seems_alive(folder: Folder, turn: TurnRecord) -> bool:
    """A quick answer, only for showing. It trusts this machine's clock."""
    if turn.ending is not None:
        return False
    locked = is_locked(folder, turn.claim.lock)
    if locked is not None:
        return locked
    heartbeat = folder.read(_Heartbeat, turn_name(turn.number, "heartbeat"))
    last_sign = heartbeat.at if heartbeat else turn.claim.at
    return time.time() - last_sign < SILENCE_SECONDS


def last_sign_of_life(folder: Folder, number: int) -> float:
    """By its own clock, the latest that a dead turn may have lived."""
    heartbeat = folder.read(_Heartbeat, turn_name(number, "heartbeat"))
    claim = folder.read(Claim, turn_name(number, "claim"))
    if heartbeat:
        return heartbeat.at + HEARTBEAT_SECONDS
    return claim.at + HEARTBEAT_SECONDS if claim else 0


def beats_again(folder: Folder, number: int) -> bool:
    """Watch a turn until it has a new heartbeat, ends or stays silent. No two clocks need agree for that."""
    heartbeat = folder.key(turn_name(number, "heartbeat"))
    ending = folder.key(turn_name(number, "ending"))
    first = folder.bucket.read(heartbeat)
    pause = HEARTBEAT_SECONDS / 5
    # Looks are counted, and not seconds: while the store keeps us waiting, it keeps the owner waiting too.
    for _ in range(math.ceil(SILENCE_SECONDS / pause)):
        time.sleep(pause)
        if folder.bucket.read(ending) is not None:
            return False
        if folder.bucket.read(heartbeat) != first:
            return True
    return False


def _claim(folder: Folder, number: int, claim: Claim) -> None:
    try:
        with claiming(folder, number, claim):
            claimed = turns_with(folder.bucket.keys(folder.key("turns/")), "claim")
            is_overtaken = max(claimed, default=0) != number
            is_pruned = number > 1 and number - 1 not in claimed
            if is_overtaken or is_pruned:
                raise ClaimLost
    except ClaimLost:
        raise RunRefusedError(
            f"Another process has just started on run {folder.run_id}, or has pruned it."
        ) from None


def _is_alive(folder: Folder, turn: TurnRecord) -> bool:
    if turn.ending is not None:
        return False
    locked = is_locked(folder, turn.claim.lock)
    if locked is not None:
        return locked
    return not _is_long_silent(folder, turn.number) and beats_again(folder, turn.number)


def _is_long_silent(folder: Folder, number: int) -> bool:
    now = store_time(folder.bucket)
    last_sign = stored_at(folder.bucket, folder.key(turn_name(number, "heartbeat")))
    last_sign = last_sign or stored_at(folder.bucket, folder.key(turn_name(number, "claim")))
    return now is not None and last_sign is not None and now - last_sign > LONG_SILENCE_SECONDS


def _still_running(folder: Folder, turn: TurnRecord) -> RunRefusedError:
    return RunRefusedError(
        f"Run {folder.run_id} is still running, as flow run {turn.claim.flow_run_name!r}. "
        "Wait for it, or cancel it first."
    )


@contextmanager
def _beating(journal: Journal) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            # If any fault ended this thread, a live run would be taken for dead.
            with suppress(Exception):
                journal.write(turn_name(journal.turn, "heartbeat"), _Heartbeat(time.time()))

    threading.Thread(target=beat, name="agentcore-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
