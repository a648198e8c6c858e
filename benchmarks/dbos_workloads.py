"""The workloads on DBOS, with SQLite."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability


@contextmanager
def dbos_reader(
    folder: Path,
    make_agent: Callable[..., Any],
    tool: Callable[[int], str],
    read_all: Callable[[Any], Awaitable[None]],
) -> Iterator[Callable[[], object]]:
    """Gives a function that runs the agent in a workflow."""
    agent = make_agent(DBOSDurability(), tool=DBOS.step(name="tool")(tool))  # Only a step is recorded.

    @DBOS.workflow(name="reading")
    async def reading() -> None:
        await read_all(agent)

    with _launched(folder) as run:
        yield lambda: run(reading())


@contextmanager
def dbos_waiters(folder: Path, items: int, seconds: float) -> Iterator[Callable[[], object]]:
    """Gives a function that runs a workflow whose steps all wait at once."""

    @DBOS.step(name="wait")
    async def wait(item: int) -> int:
        await asyncio.sleep(seconds)
        return item

    @DBOS.workflow(name="waiting")
    async def waiting() -> list[int]:
        return await asyncio.gather(*map(wait, range(items)))

    with _launched(folder) as run:
        yield lambda: run(waiting())


@contextmanager
def _launched(folder: Path) -> Iterator[Callable[[Any], object]]:
    folder.mkdir()
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{folder}/dbos.db", "log_level": "ERROR"})
    DBOS.launch()
    # DBOS makes its own threads the loop's, so closing a loop between rounds would shut them down.
    loop = asyncio.new_event_loop()
    try:
        yield loop.run_until_complete
    finally:
        DBOS.destroy(destroy_registry=True)
        loop.close()
