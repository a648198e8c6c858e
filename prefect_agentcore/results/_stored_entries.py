"""A run's entries, read back from its ledger."""

from collections import defaultdict

from prefect_agentcore._common import decode
from prefect_agentcore.results._entries import Entry
from prefect_agentcore.results._ledger import PARALLEL_READS, Ledger, Posting
from prefect_agentcore.results._task_ledger import TaskLedger, attempt_and_number
from prefect_agentcore.storage import map_requests


def stored_entries(ledger: Ledger) -> list[Entry]:
    """Every revision that still counts. Unlike a running step, a reader is told if the store fails."""
    keys = sorted(key for key in ledger.bucket.keys(ledger.prefix) if key.endswith(".json"))
    bodies = map_requests(ledger.bucket, ledger.bucket.read, keys, width=PARALLEL_READS)
    entries: list[Entry] = []
    by_attempt: defaultdict[str, list[Posting]] = defaultdict(list)
    for key, body in zip(keys, bodies, strict=True):
        if body is None:
            continue
        posting = decode(Posting, body, key)
        attempt, number = attempt_and_number(ledger, key)
        if number is None:
            entries += posting.contribution.entries
        else:
            by_attempt[attempt].append(posting)
    if by_attempt:
        # A flow's retry deletes what earlier attempts posted, unless the store fails just then.
        attempt = max(by_attempt, key=lambda attempt: _last_reading(by_attempt[attempt]))
        entries += TaskLedger(ledger, attempt, by_attempt[attempt]).everything().entries.values()
    return entries


def _last_reading(postings: list[Posting]) -> int:
    return max((entry.observed_ns for each in postings for entry in each.contribution.entries), default=0)
