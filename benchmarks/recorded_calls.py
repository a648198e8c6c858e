"""What `http_client()` adds to a call of the plain OpenAI client, and what 300 turns store.

python -m benchmarks.recorded_calls

The scripted provider is another process on loopback. Times are this process's CPU time, taken inside one
step, so the run's own cost is on neither side.
"""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.agent_turns import PAYLOAD_BYTES, TURNS, read_page
from benchmarks.measuring import folder_bytes, report
from benchmarks.prefect_server import prefect_server

CALLS = 200
ROUNDS = 5
MODEL = "gpt-4o"
ALLOWED_MS = 3
STREAMED: dict[str, Any] = {"stream": True, "stream_options": {"include_usage": True}}


def _serve(parent: Connection) -> None:
    stubs = import_module("tests.support.openai_stub")

    def reply(request: dict[str, Any]) -> Any:
        stub.requests.clear()  # A long conversation's requests would fill the memory.
        number = len(request["messages"]) // 2
        if "tools" in request and number < TURNS:
            return stubs.tool_calls(("read_page", {"number": number}))
        return "An answer of some length, with fifty words in all. " * 5

    with stubs.OpenAIStub(reply) as stub:
        parent.send(stub.url)
        parent.recv()


@contextmanager
def provider() -> Iterator[dict[str, Any]]:
    """Gives the options for a client."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield {"base_url": ours.recv(), "api_key": "not-a-key"}
    finally:
        ours.send(None)
        process.join()


def in_a_step(body: Callable[[], None], store: Path) -> Any:
    from prefect_agentcore import pipeline, step

    return pipeline(steps=[step(lambda ctx: body(), name="work")], name="calls", store=store)(lambda: None)()


def ask_many(client: Any, **options: Any) -> None:
    for number in range(CALLS):
        messages = [{"role": "user", "content": f"Question {number}."}]
        answer = client.chat.completions.create(model=MODEL, messages=messages, **options)
        if options:
            list(answer)


async def ask_many_async(client: Any) -> None:
    for number in range(CALLS):
        messages = [{"role": "user", "content": f"Question {number}."}]
        await client.chat.completions.create(model=MODEL, messages=messages)


def read_all(client: Any, read: Callable[[int], str]) -> None:
    tools = [{"type": "function", "function": {"name": "read_page"}}]
    messages: list[Any] = [{"role": "user", "content": "Read every page."}]
    for number in range(TURNS + 1):
        answer = (
            client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        )
        messages.append(answer.model_dump(exclude_none=True))
        for call in answer.tool_calls or ():
            messages.append({"role": "tool", "tool_call_id": call.id, "content": read(number)})


def compare(
    what: str,
    work: Callable[[Any], object],
    clients: tuple[Any, Any],
    store: Path,
    *,
    calls: int,
    rounds: int,
) -> None:
    """The best CPU time of `work` with the bare client and with the recorded one, in alternating rounds."""
    times: tuple[list[float], list[float]] = [], []

    def measure() -> None:
        for _ in range(rounds):
            for client, own in zip(clients, times, strict=True):
                started = time.process_time()
                work(client)
                own.append((time.process_time() - started) * 1000 / calls)

    assert in_a_step(measure, store).bill.paid.calls == calls * rounds
    bare, recorded = map(min, times)
    report(what, recorded, bare, round(max(1 + ALLOWED_MS / bare, 4 / 3), 2))


def main() -> None:
    with prefect_server() as scratch, provider() as options:
        from openai import AsyncOpenAI, OpenAI

        from prefect_agentcore import durable
        from prefect_agentcore.agents import async_http_client, http_client

        clients = OpenAI(**options), OpenAI(**options, http_client=http_client())
        store = scratch / "timed"

        def with_a_loop(recorded: bool) -> None:
            async def work() -> None:
                async with AsyncOpenAI(
                    **options, http_client=async_http_client() if recorded else None
                ) as client:
                    await ask_many_async(client)

            asyncio.run(work())

        short = {"calls": CALLS, "rounds": ROUNDS}
        compare("CPU of a call", ask_many, clients, store, **short)
        compare("  streamed", lambda client: ask_many(client, **STREAMED), clients, store, **short)
        compare("  async", with_a_loop, (False, True), store, **short)
        compare(
            "  in 300 turns",
            lambda client: read_all(client, read_page),
            clients,
            store,
            calls=TURNS + 1,
            rounds=1,
        )

        in_a_step(lambda: read_all(clients[1], durable(read_page)), scratch / "turns")
        stored = folder_bytes(scratch / "turns")
        report(
            "300 turns with a durable tool, against the payload", stored / 1e6, PAYLOAD_BYTES / 1e6, 2.5, "MB"
        )


if __name__ == "__main__":
    main()
