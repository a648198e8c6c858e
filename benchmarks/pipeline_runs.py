"""What durability costs: pipelines against bare Prefect tasks, against themselves, and against LangGraph.

python -m benchmarks.pipeline_runs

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

from benchmarks.measuring import best_seconds, folder_bytes, report
from benchmarks.prefect_server import drain_events, prefect_server

PAYLOAD = "x" * 2048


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
    def bare() -> str:
        return PAYLOAD

    @flow
    def bare_tasks() -> None:
        for _ in range(length):  # Submitted all at once, they would cost more.
            bare.submit().result()

    return bare_tasks


def per_step_costs() -> None:
    documents = [{"id": n, "text": "x" * 1000} for n in range(10_000)]
    work = (bare_chain(300), chain([append] * 300), chain([read_and_append] * 300, {"documents": documents}))
    bare, plain, large = (seconds / 300 * 1e3 for seconds in best_seconds(*work, rounds=5))
    report("Chain of 300 against bare tasks", plain, bare, 1.25)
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
    stored = folder_bytes(store)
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
    from benchmarks.langgraph_workloads import langgraph_appends

    for name, delta in (("LangGraph, 1,000 appends", False), ("LangGraph with DeltaChannel", True)):
        with tempfile.TemporaryDirectory() as folder:
            milliseconds, stored = langgraph_appends(1000, PAYLOAD, Path(folder), delta=delta)
        print(f"{name}: {milliseconds:.2f} ms a step, {stored / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
