"""Listing and pruning 200 runs in a bucket that is 30 ms away.

    python -m benchmarks.remote_catalog

It starts MinIO, whose binary AGENTCORE_MINIO names, and a proxy that delays each request. The commands run
in this process, so their times leave out the start of Python and the import of the SDK.
"""

import asyncio
import io
import multiprocessing
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.measuring import best_seconds, report
from benchmarks.prefect_server import prefect_server

RUNS = 200
DELAY_SECONDS = 0.03
LISTING_TARGET = 15
SERIAL_PRUNE_REQUESTS = 3602
"""What it takes to list and delete these runs one object at a time."""


def serve_delayed(port: int, upstream_port: int, requests: Any) -> None:
    """Forward connections, and hold back each request. It parses no HTTP, to leave the CPU to the others."""

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                    requests.value += 1
                    await asyncio.sleep(DELAY_SECONDS)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", upstream_port)
        await asyncio.gather(forward(reader, upstream_writer), forward(upstream_reader, writer))

    async def serve() -> None:
        server = await asyncio.start_server(connect, "127.0.0.1", port, backlog=1024)
        await server.serve_forever()

    asyncio.run(serve())


@contextmanager
def distant(endpoint: str) -> Iterator[Any]:
    """Point the AWS SDK at a slow proxy for `endpoint`. Gives its count of requests."""
    port = import_module("tests.support.servers").free_port()
    processes = multiprocessing.get_context("fork")
    requests = processes.Value("i", 0)
    proxy = processes.Process(target=serve_delayed, args=(port, urlsplit(endpoint).port, requests))
    proxy.start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    try:
        yield requests
    finally:
        proxy.kill()


def store_runs(url: str, scratch: Path) -> None:
    """Make one run with a fan-out of three items, and store copies of it."""
    from prefect_agentcore import pipeline, step
    from prefect_agentcore.storage import LocalBucket, map_requests, open_bucket

    local, remote = LocalBucket(scratch / "template"), open_bucket(url)
    fan_out = step(lambda ctx: 1, name="each", for_each="items")
    run = pipeline(steps=[fan_out], store=local.root, name="copied")(lambda: {"items": [1, 2, 3]})()
    objects = {key: local.read(key) or b"" for key in local.keys("")}

    def copy(run_id: str) -> None:
        for key, body in objects.items():
            remote.write(key.replace(run.id, run_id), body.replace(run.id.encode(), run_id.encode()))

    list(map_requests(remote, copy, [str(uuid.uuid4()) for _ in range(RUNS)], width=32))


def command(*arguments: str) -> None:
    from prefect_agentcore.cli import main

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        code = main(arguments)
    if code:
        raise RuntimeError(errors.getvalue())


def main() -> None:
    servers = import_module("tests.support.buckets")
    url = f"s3://{servers.BUCKET}/catalog"
    os.environ.update(
        AWS_ACCESS_KEY_ID=servers.ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=servers.SECRET_KEY,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    with distant(servers.endpoint("minio")) as requests, prefect_server() as scratch:
        store_runs(url, scratch)

        def measure(*arguments: str, rounds: int, against: float, target: float | None) -> None:
            requests.value, started = 0, time.process_time()
            work = partial(command, *arguments, "--store", url)
            [seconds] = best_seconds(work, rounds=rounds, clock=time.perf_counter)
            cpu_seconds = (time.process_time() - started) / rounds
            what = (
                f"{' '.join(arguments)}, {requests.value // rounds:,} requests and {cpu_seconds:.2f} s of CPU"
            )
            report(what, seconds, against, target, unit="s")

        print("Against the delay of one request:")
        measure("runs", rounds=5, against=DELAY_SECONDS, target=LISTING_TARGET)
        measure("runs", "--limit", str(RUNS), rounds=3, against=DELAY_SECONDS, target=None)
        measure("runs", "--status", "waiting", rounds=3, against=DELAY_SECONDS, target=None)
        print(f"Against the delays of {SERIAL_PRUNE_REQUESTS:,} requests, one after another:")
        measure(
            "prune", "--older-than", "0s", rounds=1, against=SERIAL_PRUNE_REQUESTS * DELAY_SECONDS, target=0.1
        )


if __name__ == "__main__":
    main()
