"""Cuts the tests off from the developer's profile, credentials and telemetry, before any import."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import free_port, running

HOME = Path(tempfile.mkdtemp(prefix="agentcore-tests-"))
PORT = free_port()
# A server that writes task runs one by one keeps SQLite locked, and a request that meets the lock waits 2 s.
IN_BATCHES = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

for name in list(os.environ):
    if name.startswith(
        ("PREFECT_", "AWS_", "GOOGLE_", "OPENAI_", "ANTHROPIC_", "CLAUDE", "LANGCHAIN_", "LANGSMITH_")
    ):
        del os.environ[name]
os.environ.update(
    PREFECT_HOME=str(HOME),
    PREFECT_API_URL=f"http://127.0.0.1:{PORT}/api",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_INTEGRATIONS_AGENTCORE_HOLD_SECONDS="0.5",
    DO_NOT_TRACK="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    CLAUDE_CONFIG_DIR=str(HOME / "claude"),
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    NO_PROXY="127.0.0.1,localhost",
)
# Hundreds of child processes import the package, and each would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# With every SDK imported, Python's default spends much of a test on walking the heap.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def prefect_server():
    """A real Prefect server, which this process and its children use. Gives the address of its UI."""
    prefect = "import gc, runpy; gc.set_threshold(50_000); runpy.run_module('prefect', run_name='__main__')"
    command = [sys.executable, "-c", prefect, "server", "start", "--host", "127.0.0.1", "--port", str(PORT)]
    with running(command, port=PORT, log=HOME / "server.log", env=IN_BATCHES):
        yield f"http://127.0.0.1:{PORT}"
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from prefect_agentcore.ui._publish import flush

        flush()
        # Left to the interpreter's exit, these would retry against a server that is gone.
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.fixture(autouse=True)
def default_store(tmp_path_factory, monkeypatch):
    """Each test has a default store of its own."""
    folder = tmp_path_factory.mktemp("store")
    monkeypatch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", str(folder))
    return folder
