"""Stores on real local servers, as fixtures. Import the ones that you need into a conftest or a test.

A server starts once in a process, on first use, however many modules import its fixture.
"""

import atexit
import contextlib
import functools
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.servers import free_port, running

BUCKET = "agentcore"
ACCESS_KEY, SECRET_KEY = "testing", "testing-secret"
BACK_ENDS = ["local", "moto", "minio", "gcs"]

_servers = contextlib.ExitStack()
atexit.register(_servers.close)


@functools.cache
def endpoint(back_end):
    """The address of a running `moto`, `minio` or `gcs` server that has the bucket `BUCKET`."""
    folder = Path(tempfile.mkdtemp(prefix=f"agentcore-{back_end}-"))
    _servers.callback(shutil.rmtree, folder, ignore_errors=True)
    port = free_port()
    address = ["-H", "127.0.0.1", "--port", str(port)]
    command = {
        "moto": [sys.executable, "-m", "moto.server", *address],
        "minio": [os.getenv("AGENTCORE_MINIO"), "server", "data", "--address", f"127.0.0.1:{port}"],
        "gcs": [
            *(sys.executable, "-m", "gcp_storage_emulator", "start", *address),
            *("--in-memory", "--default-bucket", BUCKET),
        ],
    }[back_end]
    env = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
    }
    _servers.enter_context(running(command, port=port, log=folder / "log", env=env, cwd=folder))
    url = f"http://127.0.0.1:{port}"
    if back_end != "gcs":
        s3_client(url).create_bucket(Bucket=BUCKET)
    return url


@functools.cache
def s3_client(url):
    """A plain boto3 client, to see what a store really wrote."""
    import boto3
    from botocore.config import Config

    return boto3.client(
        "s3",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        config=Config(retries={"total_max_attempts": 10}),  # MinIO listens before it is ready.
    )


def new_store(back_end, folder=None, **fields):
    """An empty store on one of `BACK_ENDS`. A local one is kept in `folder`."""
    from prefect_agentcore import GCSArtifactStore, LocalArtifactStore, S3ArtifactStore

    if back_end == "local":
        return LocalArtifactStore(basepath=folder / uuid.uuid4().hex, **fields)
    if back_end == "minio" and not os.getenv("AGENTCORE_MINIO"):
        pytest.skip("Set AGENTCORE_MINIO to the path of a minio binary.")
    # The long time-out is for a busy machine.
    fields = {"bucket": BUCKET, "prefix": f"tests/{uuid.uuid4().hex}", "timeout_seconds": 120, **fields}
    fields["endpoint_url"] = fields.get("endpoint_url") or endpoint(back_end)
    if back_end == "gcs":
        return GCSArtifactStore(**fields)
    fields.setdefault("shorten_long_scopes", back_end == "minio")
    return S3ArtifactStore(**{"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY, **fields})


@pytest.fixture(scope="session")
def s3_store():
    """An `S3ArtifactStore` on moto, shared by the session. `new_store("moto")` gives an empty one."""
    return new_store("moto")


@pytest.fixture(scope="session")
def gcs_store():
    """A `GCSArtifactStore` on the emulator, shared by the session. `new_store("gcs")` gives an empty one."""
    return new_store("gcs")


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return request.param


@pytest.fixture
def store(back_end, tmp_path):
    """An empty store on each back end in turn. It needs `back_end` imported too."""
    return new_store(back_end, tmp_path)
