"""Writing an execution's calls with few requests to the store, and each long value once."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class _Write:
    """Calls that go into one document."""

    number: int
    basis: str
    calls: list[tuple[Call, Request | None]]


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
        self._unwritten: list[_Write] = []
        self._lock = threading.Lock()

    def add(self, call: Call, request: Request | None = None) -> None:
        with self._lock:
            self._waiting.append((call, request))

    def write(self, *, paid: bool) -> None:
        """Store the calls that are waiting. If that fails, the next write tries them again."""
        with self._lock:  # The batch with the highest number must hold the newest basis.
            if self._waiting:
                self._unwritten.append(_Write(next(self._numbers), self._basis(), self._waiting))
                self._waiting = []
            writes, self._unwritten = self._unwritten, []
        try:
            while writes:
                self._write(writes[0], paid)
                del writes[0]
        finally:
            with self._lock:  # Under the same number, since a write that failed may have landed.
                self._unwritten[:0] = writes

    def _write(self, write: _Write, paid: bool) -> None:
        packer = Packer(self._stored_values)
        calls = []
        for call, request in write.calls:
            stored_request = self._requests.pack(request, packer) if request else None
            calls.append(
                replace(call, answer=packer.pack(call.answer), request=stored_request, basis=write.basis)
            )
        batch = Batch(calls=tuple(calls), shared=packer.new)
        # A model's answer leads to tools, and to more spending, so an owner who lost the run stops here.
        has_an_answer = any(call.model and not call.replayed for call in calls)
        name = batch_name(calls[0].step, calls[0].execution, write.number)
        folder, body = self._journal.folder, encode(batch)
        self._journal.put(name, body, paid=paid, trusting=not has_an_answer)
        folder.just_written.keep(folder.key(name), body)

        # Only now may other batches refer to this one.
        self._stored_values.update(packer.new)
        for _, request in write.calls:
            if request:
                self._requests.stored(request)
        with self._lock:
            self.last_basis = write.basis
            self.totals = batch.added_to(self.totals)
