"""A Prefect server of the benchmarks' own. Start it before importing Prefect, which reads settings once."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def prefect_server() -> Iterator[Path]:
    """Gives a scratch folder. The server is another process, so its CPU time is not counted."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="agentcore-bench-") as scratch:
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[name]
        os.environ.update(
            PREFECT_HOME=scratch,
            PREFECT_API_URL=f"http://127.0.0.1:{port}/api",
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
            PREFECT_LOGGING_LEVEL="WARNING",
            DO_NOT_TRACK="1",
            PYDANTIC_AI_NO_VERSION_CHECK="1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        command = [
            sys.executable,
            "-m",
            "prefect",
            "server",
            "start",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
        ]
        # With its services on, SQLite falls minutes behind these bursts and then refuses requests.
        server = subprocess.Popen(
            [*command, "--no-services"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            _wait_for(port, server)
            yield Path(scratch)
            drain_events()
        finally:
            server.kill()
            server.wait()


def drain_events() -> None:
    """Prefect sends task states from a background thread. That work belongs to the run that made them."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all()


def _wait_for(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 240
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError("The Prefect server did not start.")
