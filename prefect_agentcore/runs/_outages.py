"""Riding out an outage of the store, so that work which is paid for is not lost with it."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from prefect_agentcore._common import AgentcoreError, StorageError

_Result = TypeVar("_Result")

_FIRST_DELAY_SECONDS = 0.1
_LONGEST_DELAY_SECONDS = 5
_SLOW_SECONDS = 1
"""An operation that takes longer is taken for part of an outage, although it has not failed yet."""


@dataclass(eq=False)
class _Operation:
    started: float
    has_failed: bool = False

    def is_held(self, now: float) -> bool:
        return self.has_failed or now - self.started > _SLOW_SECONDS


class Outages:
    """What one process knows of the store's health during one turn.

    Args:
        hold_seconds: How long an operation that fails is tried again.
    """

    def __init__(self, hold_seconds: float = 0, warn: Callable[[str], None] = lambda message: None) -> None:
        self.hold_seconds = hold_seconds
        self.warn = warn
        self.fault: AgentcoreError | None = None
        """Why no more work may start: an outage outlasted the hold, or another process has the run."""
        self._under_way: set[_Operation] = set()
        self._failing = 0
        self._held_seconds = 0.0
        self._counted_until = 0.0
        self._lock = threading.Lock()

    @property
    def is_holding(self) -> bool:
        """Whether an operation has failed, and is being tried again."""
        return self._failing > 0

    def hold(self, operation: Callable[[], _Result], *, paid: bool = False) -> _Result:
        """Call `operation` until the store lets it succeed, or the time is up.

        Args:
            paid: Whether it stores work that would be lost. Any other is tried once when the turn is ending.
        """
        current = _Operation(time.monotonic())
        with self._lock:
            self._under_way.add(current)
        try:
            return self._retrying(operation, current, paid)
        finally:
            self._end(current)

    def held_seconds(self) -> float:
        """How long the turn has waited for the store so far. That time is no step's own."""
        with self._lock:
            now = time.monotonic()
            oldest = min((each.started for each in self._under_way if each.is_held(now)), default=now)
            return self._held_seconds + now - max(oldest, self._counted_until)

    def _retrying(self, operation: Callable[[], _Result], current: _Operation, paid: bool) -> _Result:
        delay = _FIRST_DELAY_SECONDS
        while True:
            tried_at = time.monotonic()
            try:
                return operation()
            except StorageError as error:
                if tried_at - current.started >= self.hold_seconds or (self.fault and not paid):
                    self.fault = self.fault or error
                    raise
                self._note_failure(current, error)
            time.sleep(delay * random.uniform(0.5, 1))  # Not all at once, or they would throttle it anew.
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)

    def _note_failure(self, current: _Operation, error: StorageError) -> None:
        if current.has_failed:
            return
        with self._lock:
            current.has_failed = True
            self._failing += 1
            is_first = self._failing == 1
        if is_first:
            self.warn(
                f"{error} Finished work is held for up to {self.hold_seconds:g} s, and nothing new starts."
            )

    def _end(self, current: _Operation) -> None:
        with self._lock:
            now = time.monotonic()
            self._under_way.discard(current)
            self._failing -= current.has_failed
            if current.is_held(now):
                held = [each.started for each in self._under_way if each.is_held(now)]
                self._held_seconds += now - max(min([current.started, *held]), self._counted_until)
                self._counted_until = now
