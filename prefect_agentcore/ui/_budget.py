"""How many requests a run may make to publish itself."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

Need = Literal["card", "failure", "update", "ending"]

_WINDOW_SECONDS = 60
# Each need stops where it leaves room for those after it. The last leaves room under 120 for the requests
# that Prefect's client adds by itself.
_CEILINGS: dict[Need, int] = {"card": 80, "failure": 100, "update": 108, "ending": 116}


class RequestBudget:
    """Counts the requests of the last minute, and says whether there is room for another."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._times: deque[float] = deque()
        self._lock = threading.Lock()

    def spend(self) -> None:
        with self._lock:
            self._times.append(self._clock())

    def allows(self, need: Need) -> bool:
        with self._lock:
            while self._times and self._clock() - self._times[0] > _WINDOW_SECONDS:
                self._times.popleft()
            return len(self._times) < _CEILINGS[need]


@lru_cache(maxsize=1000)
def budget_of(run_id: str) -> RequestBudget:
    """One for all the turns that this process takes at a run, since a flow's retries may come quickly."""
    return RequestBudget()
