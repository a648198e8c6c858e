"""Artifacts beside raw s3fs calls on one server, and the memory that streaming takes.

    python -m benchmarks.artifacts [moto|minio|gcs]

It starts the server itself. For MinIO, set AGENTCORE_MINIO to the path of its binary.
"""

import hashlib
import itertools
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
from s3fs import S3FileSystem

from prefect_agentcore.artifacts import ArtifactBox

MB = 2**20


def median_seconds(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The calls take turns, in alternating order, so that a busy machine slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(rounds + 1):
        for name in sorted(calls, reverse=turn % 2 == 1):
            started = time.perf_counter()
            calls[name]()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def compare(box: ArtifactBox, files: Any, folder: str, size: int, rounds: int) -> None:
    body = os.urandom(size)
    hashed = size >= MB
    ticket = box.put(body, kind="benchmark")
    files.pipe_file(f"{folder}/raw", body)
    numbers = itertools.count()

    def raw_put() -> None:
        if hashed:
            hashlib.sha256(body).digest()
        files.pipe_file(f"{folder}/_/_/_/{next(numbers)}", body)

    def raw_get() -> None:
        # By default s3fs asks for the size first, and that second request would flatter us.
        received = files.cat_file(f"{folder}/raw", max_concurrency=1)
        if hashed:
            hashlib.sha256(received).digest()

    operations: dict[str, dict[str, Callable[[], object]]] = {
        "put": {"ours": lambda: box.put(body, kind="benchmark"), "raw": raw_put},
        "get": {"ours": lambda: box.get(ticket), "raw": raw_get},
    }
    for operation, calls in operations.items():
        seconds = median_seconds(calls, rounds)
        print(
            f"{operation} {size:>10,} bytes: {seconds['ours'] * 1000:7.1f} ms against "
            f"{seconds['raw'] * 1000:7.1f} ms for s3fs{' and SHA-256' if hashed else ''}: "
            f"{seconds['ours'] / seconds['raw']:.2f} times"
        )


def added_megabytes(call: Callable[[], object]) -> float:
    """How far this process's resident memory rises during `call`."""
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample() -> None:
        while not finished.wait(0.002):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample).start()
    try:
        call()
    finally:
        finished.set()
    return float(max(samples) - samples[0]) / MB


def stream_a_gigabyte(name: str, box: ArtifactBox) -> None:
    box.put("warm", kind="benchmark")
    chunks = (bytes([number % 256]) * MB for number in range(1024))
    up = added_megabytes(lambda: box.put_stream(chunks, size=1024 * MB, kind="benchmark"))
    ticket = box.list(1).tickets[0]
    lengths: list[int] = []
    down = added_megabytes(lambda: lengths.extend(map(len, box.get_stream(ticket) or ())))
    box.delete(ticket)
    print(f"streaming {sum(lengths):,} bytes on {name}: {up:.0f} MB more memory up, {down:.0f} MB down")


def main(server: str = "moto") -> None:
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", DO_NOT_TRACK="1")
    servers = import_module("tests.support.buckets")
    store = servers.new_store(server)
    # First, because memory that large puts have freed would hide what streaming takes.
    stream_a_gigabyte(server, store.scope())
    with tempfile.TemporaryDirectory() as folder:
        stream_a_gigabyte("local disk", servers.new_store("local", Path(folder)).scope())
    if server != "gcs":
        files = S3FileSystem(
            key=servers.ACCESS_KEY, secret=servers.SECRET_KEY, endpoint_url=store.endpoint_url
        )
        compare(store.scope(), files, f"{store.bucket}/{store.prefix}", 1024, rounds=300)
        compare(store.scope(), files, f"{store.bucket}/{store.prefix}", 64 * MB, rounds=7)


if __name__ == "__main__":
    main(*sys.argv[1:])
