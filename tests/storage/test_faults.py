"""Every operation of both adapters, against a service that fails."""

import logging
import os
import pickle
import time
import traceback

import pytest

from prefect_agentcore.errors import StorageError
from tests.support.buckets import BUCKET, endpoint, new_store, s3_client
from tests.support.faults import FAULTS
from tests.support.servers import free_port

TENANT = "plantedtenant"
SEVERAL_PARTS = 9 * 2**20

OPERATIONS = {
    "put": ("put", lambda box, bucket, ref: box.put("x", kind="k")),
    "put_stream": ("put", lambda box, bucket, ref: box.put_stream([], size=SEVERAL_PARTS, kind="k")),
    "head": ("head", lambda box, bucket, ref: box.head(ref)),
    "get": ("get", lambda box, bucket, ref: box.get(ref)),
    "get_stream": ("get", lambda box, bucket, ref: b"".join(box.get_stream(ref, 1))),
    "delete": ("delete", lambda box, bucket, ref: box.delete(ref)),
    "list": ("list", lambda box, bucket, ref: box.list()),
    "read": ("get", lambda box, bucket, ref: bucket.read(f"{TENANT}/_/_/{ref}")),
    "write": ("put", lambda box, bucket, ref: bucket.write(f"{TENANT}/record", b"x")),
    "create": ("put", lambda box, bucket, ref: bucket.create(f"{TENANT}/new", b"x")),
    "keys": ("list", lambda box, bucket, ref: list(bucket.keys(f"{TENANT}/"))),
}


@pytest.fixture
def stores(service, proxy):
    """Gives a sound store, and the same one through the proxy with no retries."""

    def make(fault=None, **fields):
        sound = new_store(service)
        timeout = {"timeout_seconds": 0.2} if fault == "silence" else {}
        fields = {"prefix": sound.prefix, "endpoint_url": proxy.url, "retries": 0, **timeout, **fields}
        return sound, new_store(service, **fields)

    return make


@pytest.fixture
def fails(caplog):
    """Runs a call that must raise a `StorageError`, and checks that it gives nothing away."""

    def run(call, *arguments):
        with caplog.at_level(logging.INFO), pytest.raises(StorageError) as raised:
            call(*arguments)
        error = raised.value
        assert error.__cause__ is None
        assert error.__context__ is None
        copy = pickle.loads(pickle.dumps(error))
        assert (str(copy), vars(copy)) == (str(error), vars(error))
        # Earlier tests' flows may still be sending their logs to the Prefect server.
        logged = [line for line in caplog.text.splitlines() if os.environ["PREFECT_API_URL"] not in line]
        traces = [*traceback.format_exception(error), repr(pickle.dumps(error)), *logged]
        for secret in (TENANT, "127.0.0.1", "Refused"):
            assert not any(secret in trace for trace in traces)
        assert error.operation in str(error)
        assert error.cause_name in str(error)
        return error

    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_a_safe_error_on_every_operation(stores, proxy, fails, fault):
    sound, faulty = stores(fault)
    proxy.answer = lambda request: fault
    for name, (operation, call) in OPERATIONS.items():
        ref = sound.scope(tenant=TENANT).put("some text", kind="k").ref
        error = fails(call, faulty.scope(tenant=TENANT), faulty._open_bucket(), ref)
        assert error.operation == operation, name
        assert error.status == (fault if isinstance(fault, int) else None), name


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_later_part_aborts_the_upload_and_evicts_nothing(stores, service, proxy, fails, fault):
    sound, faulty = stores(max_count_per_scope=1, **({"timeout_seconds": 2} if fault == "silence" else {}))
    kept = sound.scope(tenant=TENANT).put("kept", kind="k")
    proxy.answer = lambda request: fault if request.method == "PUT" else None
    fails(lambda: faulty.scope(tenant=TENANT).put_stream(bytes(SEVERAL_PARTS), size=SEVERAL_PARTS, kind="k"))
    assert proxy.requests[-1].method == "DELETE"
    assert sound.scope(tenant=TENANT).list().tickets == [kept]
    if service == "moto":
        assert "Uploads" not in s3_client(endpoint("moto")).list_multipart_uploads(
            Bucket=BUCKET, Prefix=sound.prefix
        )


def test_a_stream_that_breaks_midway_is_a_safe_error(stores, proxy, fails):
    sound, faulty = stores()
    ticket = sound.scope(tenant=TENANT).put(bytes(4 * 2**20), kind="k")
    proxy.answer = lambda request: None if "fields" in request.query else "short body"
    chunks = iter(faulty.scope(tenant=TENANT).get_stream(ticket))
    assert next(chunks)
    fails(list, chunks)


@pytest.mark.parametrize("service", ["moto"])
def test_a_listing_fails_when_a_ticket_cannot_be_read(stores, proxy, fails):
    sound, faulty = stores()
    for number in range(3):
        sound.scope(tenant=TENANT).put(number, kind="k")
    proxy.answer = lambda request: 403 if request.method == "HEAD" else None
    assert fails(faulty.scope(tenant=TENANT).list).status == 403


@pytest.mark.parametrize("back_end", ["moto", "minio", "gcs"])
def test_a_missing_bucket_is_an_error_and_is_not_created(back_end, fails):
    store = new_store(back_end, bucket="absent")
    for name, (_, call) in OPERATIONS.items():
        error = fails(call, store.scope(tenant=TENANT), store._open_bucket(), "art_" + "0" * 22)
        assert error.status == 404, name


def test_a_wrong_secret_is_an_error_on_head_too(fails):
    box = new_store("minio", secret_access_key="wrong").scope(tenant=TENANT)
    assert fails(box.head, "art_" + "0" * 22).status == 403


def test_minio_says_what_to_do_about_a_long_scope(fails):
    box = new_store("minio", shorten_long_scopes=False).scope(tenant=TENANT * 30)
    assert "shorten_long_scopes" in str(fails(lambda: box.put("x", kind="k")))


def test_a_closed_port_is_an_error(service, fails):
    store = new_store(service, endpoint_url=f"http://127.0.0.1:{free_port()}", retries=0)
    assert "endpoint" in str(fails(store.scope(tenant=TENANT).list))


def test_a_server_that_takes_no_bytes_times_out(stores, proxy, fails):
    proxy.answer = lambda request: "silence"
    box = stores("silence")[1].scope(tenant=TENANT)
    fails(lambda: box.put(bytes(32 * 2**20), kind="k"))


@pytest.mark.parametrize("fault", [429, 500, "reset", "short body"])
def test_a_passing_fault_is_retried(stores, proxy, fault):
    box = stores(retries=1)[1].scope()
    proxy.answer = lambda request: fault if len(proxy.requests) == 1 else None
    ticket = box.put("text", kind="k")
    proxy.requests.clear()
    assert box.get(ticket).data == "text"
    assert box.list().tickets == [ticket]


@pytest.mark.parametrize(("fault", "attempts"), [(503, 3), (403, 1)])
def test_retries_are_bounded_and_a_denial_gets_none(stores, proxy, fails, fault, attempts):
    proxy.answer = lambda request: fault
    fails(stores(retries=2)[1].scope().list)
    assert len(proxy.requests) == attempts


def test_a_creator_whose_reply_was_lost_still_wins(stores, proxy):
    bucket = stores(retries=1)[1]._open_bucket()
    losses = ["lost reply"]
    proxy.answer = lambda request: losses.pop() if losses and request.method != "GET" else None
    assert bucket.create("a/lease", b"x")
    assert not losses
    assert not bucket.create("a/lease", b"x")


def test_a_failed_eviction_warns_and_keeps_the_put(stores, proxy, caplog):
    box = stores(max_count_per_scope=1)[1].scope(tenant=TENANT)
    old = box.put("old", kind="k")
    proxy.answer = lambda request: 403 if request.method == "DELETE" else None
    new = box.put("new", kind="k")
    assert (new.swept, box.list().tickets) == ((), [new, old])
    assert "over its limit" in caplog.text
    assert TENANT not in caplog.text


@pytest.mark.slow
def test_a_silent_endpoint_fails_within_thirty_seconds_by_default(service, proxy, fails):
    store = new_store(service, endpoint_url=proxy.url)
    store.timeout_seconds = type(store).model_fields["timeout_seconds"].default
    proxy.answer = lambda request: "silence"
    started = time.monotonic()
    fails(lambda: store.scope().put("x", kind="k"))
    assert time.monotonic() - started < 30
