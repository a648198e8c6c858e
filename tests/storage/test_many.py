"""Deleting many objects."""

import pytest

from prefect_agentcore.errors import StorageError
from prefect_agentcore.storage import delete_all
from tests.support.buckets import new_store
from tests.support.faults import Reply

only_s3 = pytest.mark.parametrize("service", ["moto"])


def test_only_the_named_objects_go(bucket):
    for key in ("a/1", "a/<2> & *", "a/kept"):
        bucket.write(key, b"x")
    delete_all(bucket, [])
    delete_all(bucket, ["a/1", "a/<2> & *", "a/missing"])
    assert list(bucket.keys("a/")) == ["a/kept"]


@only_s3
def test_s3_takes_a_thousand_keys_in_a_request(service, proxy):
    proxy.answer = lambda request: Reply(body=b"<DeleteResult/>")
    delete_all(new_store(service, endpoint_url=proxy.url)._open_bucket(), [f"a/{n}" for n in range(2001)])
    assert sorted(request.body.count(b"<Key>") for request in proxy.requests) == [1, 1000, 1000]


@only_s3
@pytest.mark.parametrize(
    "refusal",
    [400, 501, Reply(body=b"<DeleteResult><Error><Code>InternalError</Code></Error></DeleteResult>")],
)
def test_what_a_batch_leaves_is_deleted_singly_or_is_an_error(service, proxy, refusal):
    bucket = new_store(service, endpoint_url=proxy.url)._open_bucket()
    for key in ("a/1", "a/2"):
        bucket.write(key, b"x")
    proxy.answer = lambda request: refusal if request.method == "POST" else 403
    with pytest.raises(StorageError, match="403"):
        delete_all(bucket, ["a/1", "a/2"])
    proxy.answer = lambda request: refusal if request.method == "POST" else None
    delete_all(bucket, ["a/1", "a/2"])
    assert list(bucket.keys("a/")) == []
