"""What recording an agent costs: 300 turns against the bare agent, with DBOS and LangGraph beside us.

python -m benchmarks.agent_turns

The model is a function, so that the agent's own work is as small as it can be. Each turn calls a tool that
returns 4 KB. Times are CPU time of this process.
"""

import random
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.measuring import best_seconds, folder_bytes, report
from benchmarks.prefect_server import prefect_server

TURNS = 300
RESULT_BYTES = 4096
PAYLOAD_BYTES = TURNS * RESULT_BYTES


def read_page(number: int) -> str:
    """A page that no other equals."""
    return random.Random(number).randbytes(RESULT_BYTES // 2).hex()


def reader(*capabilities: Any, turns: int = TURNS, tool: Callable[[int], str] = read_page) -> Any:
    """An agent that reads `turns` pages."""
    from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def reply(messages: list[Any], info: object) -> ModelResponse:
        number = len(messages) // 2
        usage = RequestUsage(input_tokens=100, output_tokens=10)  # Or else all the messages are counted.
        if number == turns:
            return ModelResponse([TextPart("Done.")], usage=usage)
        return ModelResponse([ToolCallPart("read_page", {"number": number})], usage=usage)

    return Agent(FunctionModel(reply), name="reader", tools=[tool], capabilities=capabilities)


async def read_all(agent: Any) -> None:
    from pydantic_ai import UsageLimits

    result = await agent.run("Read every page.", usage_limits=UsageLimits(request_limit=None))
    assert result.output == "Done."


def in_a_pipeline(agent: Any, store: Any) -> Callable[[], object]:
    from prefect_agentcore import StepContext, pipeline, step

    async def read(ctx: StepContext) -> None:
        await read_all(agent)

    return pipeline(steps=[step(read)], name="reading", store=store)(lambda: None)


def cpu_and_bytes(scratch: Path) -> None:
    import asyncio

    from benchmarks.dbos_workloads import dbos_reader
    from benchmarks.langgraph_workloads import langgraph_appends
    from prefect_agentcore.pydantic_ai import StepSupport

    bare_agent, rounds = reader(), 3
    with dbos_reader(scratch / "dbos", reader, read_page, read_all) as dbos:
        bare, ours, theirs = best_seconds(
            lambda: asyncio.run(read_all(bare_agent)),
            in_a_pipeline(reader(StepSupport()), scratch / "ours"),
            dbos,
            rounds=rounds,
        )
    payload = PAYLOAD_BYTES / 1e6
    report("Stored, against the payload", folder_bytes(scratch / "ours") / rounds / 1e6, payload, 2.2, "MB")
    report("  DBOS", folder_bytes(scratch / "dbos") / rounds / 1e6, payload, None, "MB")
    # LangGraph has no pydantic-ai integration, so it only appends the results to its state.
    for name, delta in (("LangGraph", False), ("LangGraph with DeltaChannel", True)):
        folder = scratch / name
        folder.mkdir()
        _, stored = langgraph_appends(TURNS, read_page(0), folder, delta=delta)
        report(f"  {name}", stored / 1e6, payload, None, "MB")
    report("CPU, against the bare agent", ours, bare, 1.4, "s")
    report("  DBOS", theirs, bare, None, "s")


def s3_requests() -> None:
    from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

    buckets, faults = import_module("tests.support.buckets"), import_module("tests.support.faults")
    with faults.faulty_proxy(buckets.endpoint("moto")) as proxy:
        store = buckets.new_store("moto", endpoint_url=proxy.url)

        def requests_for(turns: int) -> int:
            proxy.requests.clear()
            in_a_pipeline(
                reader(StepSupport(), PermissionGate({"allow": ["read_page"]}), turns=turns), store
            )()
            return len(proxy.requests)

        requests_for(1)
        each = (requests_for(51) - requests_for(1)) / 50
    report("S3 requests for one turn behind the gate", each, 1, 3, "requests")


def main() -> None:
    with prefect_server() as scratch:
        cpu_and_bytes(scratch)
        s3_requests()


if __name__ == "__main__":
    main()
