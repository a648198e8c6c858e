import pytest

from tests.support.buckets import back_end, store  # noqa: F401


@pytest.fixture
def bucket(store):  # noqa: F811
    return store._open_bucket()
