"""500 items that each wait 2 s, on the shared loop, against bare Prefect tasks, DBOS and LangGraph.

python -m benchmarks.wide_fan_out

Times are wall time. The process may open 1,024 files, as under `ulimit -n 1024`.
"""

import asyncio
import resource
import time
from collections.abc import Callable

from benchmarks.measuring import best_seconds, report
from benchmarks.prefect_server import prefect_server

ITEMS = 500
SECONDS = 2


def bare_tasks() -> Callable[[], object]:
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    @task(cache_policy=NO_CACHE)
    async def wait(item: int) -> int:
        await asyncio.sleep(SECONDS)
        return item

    @flow
    async def gathered() -> None:
        await asyncio.gather(*map(wait, range(ITEMS)))

    return lambda: asyncio.run(gathered())


def fan_out(waits: list[tuple[float, float]]) -> Callable[[], object]:
    """Each item adds the times at which it began and ended to `waits`."""
    from prefect_agentcore import SharedLoopTaskRunner, StepContext, pipeline, step

    @step(for_each="items", concurrency=ITEMS)
    async def wait(ctx: StepContext) -> object:
        began = time.monotonic()
        await asyncio.sleep(SECONDS)
        waits.append((began, time.monotonic()))
        return ctx.item

    return pipeline(steps=[wait], name="waiting", task_runner=SharedLoopTaskRunner())(
        lambda: {"items": list(range(ITEMS))}
    )


def most_at_once(waits: list[tuple[float, float]]) -> int:
    return max(sum(began <= moment < ended for began, ended in waits) for moment, _ in waits)


def main() -> None:
    with prefect_server() as scratch:
        from benchmarks.dbos_workloads import dbos_waiters
        from benchmarks.langgraph_workloads import langgraph_waiters

        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        waits: list[tuple[float, float]] = []
        with dbos_waiters(scratch / "dbos", ITEMS, SECONDS) as dbos:
            bare, ours, on_dbos, on_langgraph = best_seconds(
                bare_tasks(),
                fan_out(waits),
                dbos,
                lambda: langgraph_waiters(scratch / "langgraph.db", ITEMS, SECONDS),
                clock=time.perf_counter,
            )
    report(f"{ITEMS} items that wait {SECONDS} s, against bare tasks under gather", ours, bare, 1.5, "s")
    report("  DBOS", on_dbos, bare, None, "s")
    report("  LangGraph", on_langgraph, bare, None, "s")
    print(f"Items at once: {most_at_once(waits)} of {ITEMS}")


if __name__ == "__main__":
    main()
