"""What the manual's samples need around them."""

import contextlib

import pytest
from prefect import get_client
from prefect.blocks.core import Block

from tests.support.buckets import ACCESS_KEY, SECRET_KEY, endpoint, s3_client
from tests.support.manual import PAGES, deployed, samples


@pytest.fixture
def sample(request):
    page, info = request.param
    [source] = (found for path in PAGES if path.name == page for found in samples(path, info))
    return source


@pytest.fixture
def s3(monkeypatch):
    """A client for moto, which is S3 for this process and its children."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint("moto"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    client = s3_client(endpoint("moto"))
    for name in ("acme", "my-bucket"):
        client.create_bucket(Bucket=name)
    return client


@pytest.fixture
def unused_names(prefect_server):
    """The samples' names are fixed, and other tests on this server use some of them."""

    def delete():
        with get_client(sync_client=True) as client:
            for name in ("release-notes/weekly", "review-repo/nightly", "inbox/mornings"):
                if found := deployed(name):
                    client.delete_deployment(found.id)
        with contextlib.suppress(ValueError):
            Block.delete("s3-artifact-store/runs")

    delete()
    yield
    delete()
