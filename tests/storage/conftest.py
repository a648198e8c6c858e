import pytest

from prefect_agentcore.testing import bucket_of
from tests.support.buckets import back_end, endpoint, store  # noqa: F401
from tests.support.faults import faulty_proxy


@pytest.fixture
def bucket(store):  # noqa: F811
    return bucket_of(store)


@pytest.fixture(params=["moto", "gcs"])
def service(request):
    return request.param


@pytest.fixture(scope="session")
def proxies():
    """Shared, because each new address costs a new client."""
    with faulty_proxy(endpoint("moto")) as moto, faulty_proxy(endpoint("gcs")) as gcs:
        yield {"moto": moto, "gcs": gcs}


@pytest.fixture
def proxy(proxies, service):
    proxies[service].answer = lambda request: None
    proxies[service].requests.clear()
    return proxies[service]
