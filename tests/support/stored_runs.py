"""Runs that are written straight to a bucket, with no pipeline and no server."""

import os
import time
import uuid

from prefect_agentcore._common import encode
from prefect_agentcore.results import Ledger
from prefect_agentcore.runs import Claim, Ending, Folder, Manifest, RunStatus, mark, turn_name


def new_claim(flow_run_id=None, **fields):
    flow_run_id = flow_run_id or str(uuid.uuid4())
    fields = {"flow_run_name": f"name-{flow_run_id}", "at": time.time(), "cwd": "", **fields}
    return Claim(flow_run_id=flow_run_id, **fields)


def end(folder, turn, status=RunStatus.FAILED):
    folder.bucket.write(folder.key(turn_name(turn, "ending")), encode(Ending(status=status, at=time.time())))


def stored_run(bucket, status=RunStatus.FAILED, **claimed):
    """A run of one turn with an artifact and a ledger entry. With no status, the turn has no ending."""
    claim = new_claim(**claimed)
    folder = Folder(bucket, claim.flow_run_id)
    manifest = Manifest(id=folder.run_id, name="stored", pipeline="p", created_at=claim.at, workdir="")
    bucket.write(folder.key(turn_name(1, "claim")), encode(claim))
    bucket.write(folder.key("run.json"), encode(manifest))
    bucket.write(f"_/_/{folder.run_id}/art_{'0' * 22}", b"paid for")
    bucket.write(Ledger(bucket=bucket, run_id=folder.run_id).key("entry"), b"{}")
    mark(folder, claim)
    if status:
        end(folder, 1, status)
    return folder


def keys_of(folder):
    return sorted(key for key in folder.bucket.keys("") if folder.run_id in key)


def backdate(root, seconds):
    """Make a local store's objects older by its own clock."""
    then = time.time() - seconds
    for path in root.rglob("*"):
        os.utime(path, (then, then))
