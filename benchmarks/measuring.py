"""Timing work, and printing it as a ratio."""

import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.prefect_server import drain_events

Work = Callable[[], object]


def best_seconds(*work: Work, rounds: int = 3, clock: Callable[[], float] = time.process_time) -> list[float]:
    """The best time of each. Rounds are interleaved, so that load affects all alike."""

    def timed(call: Work) -> float:
        started = clock()
        call()
        if clock is time.process_time:
            drain_events()
            return clock() - started
        waited = clock() - started  # A caller does not wait for the events.
        drain_events()
        return waited

    times = [[timed(call) for call in work] for _ in range(rounds)]
    return [min(of_one) for of_one in zip(*times, strict=True)]


def report(what: str, ours: float, theirs: float, target: float | None, unit: str = "ms") -> None:
    line = f"{what}: {ours:.2f} / {theirs:.2f} {unit} = {ours / theirs:.2f}x"
    if target is not None:
        line += f" (target {target}: {'met' if ours / theirs <= target else 'MISSED'})"
    print(line, flush=True)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
