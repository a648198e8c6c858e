"""What durability costs: pipelines against bare Prefect tasks, against themselves, and against LangGraph.

python benchmarks/pipeline_runs.py

Times are CPU time of this process, except where they say wall. LangGraph is measured if it is installed.
"""

import contextlib
import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from prefect_server import drain_events, prefect_server

PAYLOAD = "x" * 2048
Work = Callable[[], object]


def best_seconds(*work: Work, rounds: int = 3, clock: Callable[[], float] = time.process_time) -> list[float]:
    """The best time of each. Rounds are interleaved, so that load affects all alike."""

    def timed(call: Work) -> float:
        started = clock()
        call()
        drain_events()
        return clock() - started

    return [
        min(times) for times in zip(*([timed(call) for call in work] for _ in range(rounds)), strict=True)
    ]


def report(what: str, ours: float, theirs: float, target: float, unit: str = "ms") -> None:
    verdict = "met" if ours / theirs <= target else "MISSED"
    print(
        f"{what}: {ours:.2f} / {theirs:.2f} {unit} = {ours / theirs:.2f}x (target {target}: {verdict})",
        flush=True,
    )


def append(ctx: Any) -> None:
    ctx.state.append("log", PAYLOAD)


def read_and_append(ctx: Any) -> None:
    ctx.state.append("log", PAYLOAD + str(len(ctx.state["documents"])))


def chain(
    bodies: Sequence[Callable[[Any], Any]], initial: dict[str, Any] | None = None, **options: Any
) -> Any:
    from prefect_agentcore import pipeline, step

    steps = [step(body, name=f"s{n}", after=[f"s{n - 1}"] if n else []) for n, body in enumerate(bodies)]
    return pipeline(steps=steps, name="chain", **options)(lambda: initial)


def fan_out(width: int) -> Any:
    from prefect_agentcore import pipeline, step

    each = step(lambda ctx: PAYLOAD, name="each", for_each="items")
    return pipeline(steps=[each], name="fan-out")(lambda: {"items": list(range(width))})


def bare_chain(length: int) -> Any:
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    @task(cache_policy=NO_CACHE)
    def bare(previous: object) -> str:
        return PAYLOAD

    @flow
    def bare_tasks() -> None:
        future = bare.submit(None)
        for _ in range(length - 1):
            future = bare.submit(future)
        future.result()

    return bare_tasks


def per_step_costs() -> None:
    documents = [{"id": n, "text": "x" * 1000} for n in range(10_000)]
    work = (bare_chain(300), chain([append] * 300), chain([read_and_append] * 300, {"documents": documents}))
    bare, plain, large = (seconds / 300 * 1e3 for seconds in best_seconds(*work))
    report("Chain of 300 against bare tasks", plain, bare, 1.5)
    report("With 10 MB of state against none", large, plain, 1.25)
    for shape, make in (("chain", lambda n: chain([append] * n)), ("fan-out", fan_out)):
        (short,), (long,) = (best_seconds(make(n), rounds=rounds) for n, rounds in ((200, 3), (2000, 1)))
        report(f"A step in a {shape} of 2,000 against 200", long / 2000 * 1e3, short / 200 * 1e3, 1.25)


def resuming(scratch: Path) -> None:
    from prefect.logging import disable_run_logger

    from prefect_agentcore import resume

    store, broken = scratch / "resuming", [False]

    def last(ctx: Any) -> None:
        assert not broken[0]
        append(ctx)

    flow = chain([*[append] * 999, last], store=store)
    (whole,) = best_seconds(flow, rounds=1)
    stored = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    report("Bytes stored for 1,000 appends against their payload", stored / 1e6, len(PAYLOAD) / 1e3, 2, "MB")
    broken[0] = True
    with contextlib.suppress(AssertionError), disable_run_logger():
        flow()
    drain_events()
    broken[0] = False
    (resumed,) = best_seconds(lambda: resume(flow, "last"), rounds=1)
    report("Resuming after step 999 against running all", resumed, whole, 0.25, "s")

    run = partial(subprocess.run, check=True, capture_output=True)
    why = [sys.executable, "-m", "prefect_agentcore.cli", "why", "last", "log[500]", "--store", str(store)]
    baseline = [sys.executable, "-c", "from prefect import flow"]
    ours, theirs = best_seconds(lambda: run(why), lambda: run(baseline), rounds=5, clock=time.perf_counter)
    report("`why` as a process against importing Prefect, wall", ours, theirs, 0.5, "s")
    print(f"Pipeline, 1,000 appends: {whole:.2f} ms a step, {stored / 1e6:.1f} MB")


def main() -> None:
    with prefect_server() as scratch:
        chain([append] * 5)()
        per_step_costs()
        resuming(scratch)
    if importlib.util.find_spec("langgraph") is None:
        print("LangGraph is not installed. `make bench` installs it.")
        return
    from langgraph_appends import measure

    for name, delta in (("LangGraph, 1,000 appends", False), ("LangGraph with DeltaChannel", True)):
        with tempfile.TemporaryDirectory() as folder:
            milliseconds, stored = measure(1000, PAYLOAD, Path(folder), delta=delta)
        print(f"{name}: {milliseconds:.2f} ms a step, {stored / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
