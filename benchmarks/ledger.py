"""What the ledger costs a step in a chain of 100 steps, and in one of 1,000.

python -m benchmarks.ledger

Each step writes a module of its own, so the last of 1,000 must check 999 files for edits.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.prefect_server import drain_events, prefect_server
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.results._budget import cut
from prefect_agentcore.results._extraction import Extraction, Producer
from prefect_agentcore.results._history import History, Reach
from prefect_agentcore.results._ledger import Ledger, Posting
from prefect_agentcore.results._view import Recorded
from prefect_agentcore.storage._local import LocalBucket

LENGTHS = (100, 1000)
ROUNDS = 3


def write_module(folder: Path, number: int) -> None:
    source = (
        f"LIMIT = 1\nclass Model{number}:\n    id: int\ndef load{number}(id: int) -> Model{number}: ...\n"
    )
    (folder / f"m{number}.py").write_text(source)


def core_seconds(length: int, scratch: Path) -> float:
    """CPU time for one step's view, refresh, extraction and stored entry, without Prefect."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    ledger = Ledger(bucket=LocalBucket(folder / "store"), run_id="run")
    extraction = Extraction(workdir=folder, state={}, settings=ledger.settings, warn=print, recipes={})
    history, reach, spent = History(), Reach(), 0.0
    for number in range(length):
        write_module(folder, number)
        name, extractors = f"step{number}", (python_symbols(f"m{number}.py"),)
        started = time.process_time()
        cut(history, reach, {name}, ledger.settings.max_chars)
        producer = Producer(id=name, step=name, label=name, order=(number,), extractors=extractors)
        made = extraction.contribute(producer, history, Recorded())
        ledger.write(ledger.key(name), Posting(contribution=made), print)
        history, reach = history.absorb(made.entries), Reach.after([reach.adding(made)])
        spent += time.process_time() - started
    return spent / length


def pipeline_cost(length: int, scratch: Path, *, results: bool) -> tuple[float, int]:
    """CPU time for one step of a real pipeline, and the whole run's requests to the store."""
    from prefect_agentcore import pipeline, step

    folder = Path(tempfile.mkdtemp(dir=scratch))
    requests: Counter[str] = Counter()

    def declare(number: int) -> Any:
        after = [f"step{number - 1}"] if number else []
        extract = python_symbols(f"m{number}.py")
        return step(
            lambda ctx: write_module(folder, number), name=f"step{number}", after=after, extract=extract
        )

    def counted(name: str) -> Any:
        method = getattr(LocalBucket, name)
        return lambda *arguments: requests.update([name]) or method(*arguments)

    steps = [declare(number) for number in range(length)]
    flow = pipeline(steps=steps, name="chain", store=folder / "store", workdir=folder, results=results)(
        lambda: None
    )
    with patch.multiple(LocalBucket, **{name: counted(name) for name in ("read", "write", "create", "keys")}):
        started = time.process_time()
        flow()
        drain_events()
        return (time.process_time() - started) / length, requests.total()


def report(what: str, short: float, long: float) -> None:
    times = f"{short * 1e3:.2f} ms at 100 steps, {long * 1e3:.2f} ms at 1,000"
    print(f"{what}: {times}: {long / short:.2f}x (target 2)")


def main() -> None:
    with prefect_server() as scratch:
        core = [[core_seconds(length, scratch) for length in LENGTHS] for _ in range(ROUNDS)]
        report("The ledger's core", *map(min, zip(*core, strict=True)))
        pipeline_cost(10, scratch, results=True)
        added, requests = [], []
        for length in LENGTHS:
            repeats = range(ROUNDS if length == 100 else 1)
            costs = [[pipeline_cost(length, scratch, results=on) for on in (True, False)] for _ in repeats]
            (with_ledger, count), (without, _) = map(min, zip(*costs, strict=True))
            added.append(with_ledger - without)
            requests.append(count / length)
        report("All that it adds to a pipeline, the UI included", *added)
        print(f"Store requests for each step: {requests[0]:.2f} at 100 steps, {requests[1]:.2f} at 1,000")


if __name__ == "__main__":
    main()
