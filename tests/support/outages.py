"""Outages of the local store, at any of its operations."""

import itertools
import math
import time

from prefect_agentcore.errors import StorageError
from prefect_agentcore.storage import LocalBucket

OPERATIONS = ("read", "write", "create", "delete", "keys", "upload", "stat", "download", "scan")
CHANGES = ("write", "create", "delete")
HOLD_SECONDS = "PREFECT_INTEGRATIONS_AGENTCORE_HOLD_SECONDS"


class Outage:
    """Makes every `LocalBucket` fail, for a time or from its nth operation."""

    def __init__(self, monkeypatch):
        self.end()
        for name in OPERATIONS:
            monkeypatch.setattr(LocalBucket, name, self._failing(name, getattr(LocalBucket, name)))

    def begin(self, seconds=math.inf):
        self._until = time.monotonic() + seconds

    def at_operation(self, number, *, lasting, takes_effect):
        """With `takes_effect`, the first change that fails is made, and only its answer is lost."""
        self.end()
        self._first, self._last, self._takes_effect = number, math.inf if lasting else number, takes_effect

    def end(self):
        self._until, self._first, self._last = -math.inf, math.inf, math.inf
        self._numbers = itertools.count(1)
        self.operations = 0

    def _failing(self, name, operation):
        def attempt(bucket, *args, **kwargs):
            self.operations = number = next(self._numbers)
            if not (time.monotonic() < self._until or self._first <= number <= self._last):
                return operation(bucket, *args, **kwargs)
            if number == self._first and self._takes_effect and name in CHANGES:
                operation(bucket, *args, **kwargs)
            raise StorageError("The store is away.", operation=name)

        return attempt
