"""Writing an execution's calls with few requests to the store, and each long value once."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from prefect_agentcore._common import encode
from prefect_agentcore.runs import (
    Batch,
    Call,
    CallTotals,
    Journal,
    Packer,
    Request,
    RequestPacker,
    batch_name,
)

_TRUST_SECONDS = 5
"""For this long after a check that the run is still ours, a tool's result is written without another."""


class CallWriter:
    """Stores calls in batches. One that is cheap to lose waits for the next write.

    Args:
        basis: Gives `Call.basis` as it is now.
        stored_values: The names of the shared values that earlier executions have stored.
    """

    def __init__(self, journal: Journal, basis: Callable[[], str], stored_values: Iterable[str] = ()) -> None:
        self.last_basis: str | None = None
        self.totals = CallTotals()
        self._journal = journal
        self._basis = basis
        self._stored_values = set(stored_values)
        self._requests = RequestPacker()
        self._waiting: list[tuple[Call, Request | None]] = []
        self._numbers = itertools.count(1)
        self._checked_at: float | None = None
        self._lock = threading.Lock()

    def add(self, call: Call, request: Request | None = None) -> None:
        with self._lock:
            self._waiting.append((call, request))

    def write(self) -> None:
        """Store the calls that are waiting. If that fails, they wait for the next write."""
        with self._lock:  # The batch with the highest number must hold the newest basis.
            if not self._waiting:
                return
            basis, number = self._basis(), next(self._numbers)
            waiting, self._waiting = self._waiting, []
        try:
            self._write(waiting, basis, number)
        except BaseException:
            with self._lock:
                self._waiting[:0] = waiting
            raise

    def _write(self, waiting: list[tuple[Call, Request | None]], basis: str, number: int) -> None:
        packer = Packer(self._stored_values)
        calls = []
        for call, request in waiting:
            stored_request = self._requests.pack(request, packer) if request else None
            calls.append(replace(call, answer=packer.pack(call.answer), request=stored_request, basis=basis))
        # A model's answer leads to tools, and to more spending, so an owner who lost the run stops here.
        self._check_owner(always=any(call.model and not call.replayed for call in calls))
        name = batch_name(calls[0].step, calls[0].execution, number)
        batch = Batch(calls=tuple(calls), shared=packer.new)
        self._journal.put(name, encode(batch))

        # Only now may other batches refer to this one.
        self._stored_values.update(packer.new)
        for _, request in waiting:
            if request:
                self._requests.stored(request)
        with self._lock:
            self.last_basis = basis
            self.totals = batch.added_to(self.totals)

    def _check_owner(self, *, always: bool) -> None:
        now = time.monotonic()
        if always or self._checked_at is None or now - self._checked_at > _TRUST_SECONDS:
            self._journal.check_owner()
            self._checked_at = now
