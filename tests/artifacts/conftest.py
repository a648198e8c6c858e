import pytest

from prefect_agentcore.testing import bucket_of
from tests.support.buckets import back_end, store  # noqa: F401


@pytest.fixture
def bucket(store):  # noqa: F811
    return bucket_of(store)
