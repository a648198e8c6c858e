"""The workloads on LangGraph, with a SQLite checkpoint after each step."""

import asyncio
import operator
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

os.environ["LANGSMITH_TRACING"] = "false"


def _extend(log: list[str], tails: Sequence[list[str]]) -> list[str]:
    return [*log, *(item for tail in tails for item in tail)]


class _WholeState(TypedDict):
    log: Annotated[list[str], operator.add]


class _DeltaState(TypedDict):
    log: Annotated[list[str], DeltaChannel(_extend)]


def langgraph_appends(steps: int, payload: str, folder: Path, *, delta: bool) -> tuple[float, int]:
    """CPU milliseconds for one step, and the bytes stored. The graph is one node that loops."""
    graph: Any = StateGraph(_DeltaState if delta else _WholeState)
    graph.add_node("append", lambda state: {"log": [payload]})
    graph.add_edge(START, "append")
    graph.add_conditional_edges("append", lambda state: "append" if len(state["log"]) < steps else END)
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
        config = {"configurable": {"thread_id": "bench"}, "recursion_limit": steps + 1}
        compiled = graph.compile(checkpointer=saver)
        started = time.process_time()
        final = compiled.invoke({"log": []}, config, durability="sync")
        seconds = time.process_time() - started
    assert len(final["log"]) == steps
    return seconds / steps * 1e3, sum(path.stat().st_size for path in folder.iterdir())


def langgraph_waiters(database: Path, items: int, seconds: float) -> None:
    """A fan-out whose items all wait at once."""

    async def wait(item: int) -> dict[str, list[str]]:
        await asyncio.sleep(seconds)
        return {"log": [str(item)]}

    async def run() -> None:
        graph: Any = StateGraph(_WholeState)
        graph.add_node("wait", wait)
        graph.add_conditional_edges(START, lambda state: [Send("wait", item) for item in range(items)])
        async with AsyncSqliteSaver.from_conn_string(str(database)) as saver:
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            final = await graph.compile(checkpointer=saver).ainvoke({"log": []}, config, durability="sync")
        assert len(final["log"]) == items

    asyncio.run(run())
