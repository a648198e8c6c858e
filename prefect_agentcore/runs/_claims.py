"""Claiming a turn. An executor and a prune do it alike, so that only one of them gets a run."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from prefect_agentcore._common import StorageError, encode
from prefect_agentcore.runs._folder import Folder, turn_name
from prefect_agentcore.runs._records import Claim

_PRUNE = "prune"
_TURN_KEY = re.compile(r".*/turns/(?P<turn>\d+)\.(?P<kind>claim|ending|heartbeat)\.json")


def prune_claim() -> Claim:
    """The claim of a turn that deletes the run. It stands for good: half a run must not be continued."""
    return Claim(flow_run_id=_PRUNE, flow_run_name=secrets.token_hex(8), at=time.time(), cwd="")


def is_prune(claim: Claim) -> bool:
    return claim.flow_run_id == _PRUNE


def pruning_message(folder: Folder) -> str:
    return (
        f"Run {folder.run_id} is being deleted. "
        f"If that was cut short, `prefect-agentcore prune {folder.run_id}` finishes it."
    )


class ClaimLost(Exception):
    """Another process has the turn, or the run is no longer as the claimant saw it."""


@contextmanager
def claiming(folder: Folder, number: int, claim: Claim) -> Iterator[None]:
    """Claim a turn, and give it back if the block raises.

    A prune frees the keys of old claims, so a free key proves too little. The block must check that the
    run is still as the claimant saw it.
    """
    key, body = folder.key(turn_name(number, "claim")), encode(claim)
    try:
        # No two claims have the same bytes, and a user's bucket may retry a write whose reply was lost.
        if not (folder.bucket.create(key, body) or folder.bucket.read(key) == body):
            raise ClaimLost
        yield
    except BaseException:
        with suppress(StorageError):
            if folder.bucket.read(key) == body:
                folder.bucket.delete(key)
        raise


def turns_with(keys: Iterable[str], *kinds: str) -> set[int]:
    """The numbers of the turns that have a document of one of these kinds among `keys`."""
    matches = filter(None, map(_TURN_KEY.fullmatch, keys))
    return {int(match["turn"]) for match in matches if match["kind"] in kinds}
