"""Which steps use a shared connection, so that it is closed once they have all ended."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any
from weakref import WeakSet

_LINGER_SECONDS = 5


class Borrower:
    """One call of a step's body, with what it has borrowed."""

    def __init__(self) -> None:
        self.loans: WeakSet[Loans] = WeakSet()  # What a long step makes and drops must not pile up.
        self.ended = False
        self.lock = threading.Lock()


current_borrower: ContextVar[Borrower | None] = ContextVar("agentcore_borrower", default=None)


@contextmanager
def borrowing() -> Iterator[None]:
    """Around a step's body. It gives back what the body has borrowed."""
    borrower = Borrower()
    token = current_borrower.set(borrower)
    try:
        yield
    finally:
        current_borrower.reset(token)
        with borrower.lock:
            borrower.ended = True
        for loans in borrower.loans:
            loans.end_one()


class Loans:
    """Counts the steps that use something on `loop`, and runs `close` there when none is left.

    What only one step has used is probably that step's own, and is closed at once. What several have
    used stays open a little longer, for the next step.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, close: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        self.loop = loop
        self._close = close
        # These change only on the loop.
        self._running = 0
        self._total = 0
        self._closing: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def lend_to_current_step(self) -> None:
        if (borrower := current_borrower.get()) is None:
            return
        with borrower.lock:
            if not borrower.ended and self not in borrower.loans:
                borrower.loans.add(self)
                self.loop.call_soon_threadsafe(self._count_up)

    def end_one(self) -> None:
        self.loop.call_soon_threadsafe(self._count_down, context=Context())

    def _count_up(self) -> None:
        self._running += 1
        self._total += 1
        if isinstance(self._closing, asyncio.TimerHandle):
            self._closing.cancel()

    def _count_down(self) -> None:
        self._running -= 1
        if self._running:
            return
        if self._total == 1:
            self._start_closing()
        else:
            self._closing = self.loop.call_later(_LINGER_SECONDS, self._start_closing)

    def _start_closing(self) -> None:
        self._closing = self.loop.create_task(self._close())
