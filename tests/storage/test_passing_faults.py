"""Which faults a store rides out by itself, and what it says of the others."""

import errno
import json
import os
import pickle
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from prefect_agentcore.errors import StorageError
from prefect_agentcore.storage import LocalBucket, _local, _remote
from tests.support.buckets import new_store
from tests.support.faults import Reply
from tests.support.pipelines import python

only_s3 = pytest.mark.parametrize("service", ["moto"])
only_gcs = pytest.mark.parametrize("service", ["gcs"])


def refusal(service, status, code):
    if service == "gcs":
        return Reply(status, body=json.dumps({"error": {"errors": [{"reason": code}]}}).encode())
    return Reply(status, body=f"<Error><Code>{code}</Code></Error>".encode())


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which are not really made."""
    made, pause_seconds = [], _remote._pause_seconds
    monkeypatch.setattr(_remote, "_pause_seconds", lambda *a, **k: made.append(pause_seconds(*a, **k)) or 0)
    return made


@pytest.fixture
def open_bucket(service, proxy):
    return lambda **fields: new_store(service, endpoint_url=proxy.url, **fields)._open_bucket()


@pytest.mark.parametrize(
    ("service", "status", "code"),
    [
        ("moto", 503, "SlowDown"),
        ("moto", 503, "SlowDownWrite"),
        ("moto", 400, "ThrottlingException"),
        ("moto", 400, "KMS.ThrottlingException"),
        ("moto", 403, "RequestLimitExceeded"),
        ("moto", 429, "AnyVendorsOwn"),
        ("gcs", 429, "rateLimitExceeded"),
        ("gcs", 403, "userRateLimitExceeded"),
    ],
)
def test_throttling_is_retried_after_a_second_or_more(open_bucket, service, proxy, pauses, status, code):
    bucket = open_bucket()
    proxy.answer = lambda request: refusal(service, status, code) if len(proxy.requests) <= 2 else None
    bucket.write("a/b", b"x")
    assert bucket.read("a/b") == b"x"
    assert 1 <= pauses[0] < 2 <= pauses[1] < 3

    proxy.answer = lambda request: refusal(service, status, code)
    with pytest.raises(StorageError, match=rf"\({code}, HTTP {status}\). The service is throttling"):
        bucket.download("a/b")


@pytest.mark.parametrize("code", ["QuotaExceeded", "KMS.DisabledException", "retentionPolicyNotMet"])
def test_an_error_gives_the_services_code(open_bucket, service, proxy, code):
    proxy.answer = lambda request: refusal(service, 400, code)
    with pytest.raises(StorageError, match=code) as raised:
        open_bucket().write("acme/report", b"x")
    assert (raised.value.cause_name, len(proxy.requests)) == (code, 1)


@pytest.mark.parametrize(
    "code",
    [
        "bigcorp",
        "NoSuchBigcorp",
        "DeniedBIGCORP",
        "DeniedBigCorp",
        "xxbigcorpxx",
        "DeniedBigc",
        "DeniedAnn",
        "Denied for bigcorp/Ann",
        "626967636f7270",
        "X626967636f7270",
        "store.internal",
        "A" * 200,
    ],
)
def test_a_code_that_could_hold_the_key_is_left_out(service, proxy, code):
    proxy.answer = lambda request: refusal(service, 400, code)
    box = new_store(service, endpoint_url=proxy.url).scope(tenant="bigcorp", principal="ANN")
    for call in (lambda: box.put("x", kind="k"), box.list):
        with pytest.raises(StorageError) as raised:
            call()
        assert raised.value.cause_name in ("ClientError", "HTTPError")
        assert code not in str(raised.value)


@only_s3
def test_a_known_code_is_given_whatever_the_key_is(open_bucket, service, proxy):
    proxy.answer = lambda request: refusal(service, 403, "AccessDenied")
    with pytest.raises(StorageError, match="AccessDenied"):
        open_bucket().read("access/log")


def test_a_create_that_raised_after_it_landed_wins_when_it_is_called_again(open_bucket, proxy):
    bucket = open_bucket(retries=0)
    proxy.answer = lambda request: "lost reply" if request.method in ("PUT", "POST") else None
    with pytest.raises(StorageError):
        bucket.create("a/claim", b"ours")
    proxy.answer = lambda request: 503
    with pytest.raises(StorageError):
        bucket.create("a/claim", b"ours")
    proxy.answer = lambda request: None
    assert not bucket.create("a/claim", b"theirs")
    assert bucket.create("a/claim", b"ours")
    assert not bucket.create("a/claim", b"ours")


def test_a_create_that_raised_still_loses_to_another(open_bucket, proxy):
    bucket = open_bucket(retries=0)
    proxy.answer = lambda request: 503
    with pytest.raises(StorageError):
        bucket.create("a/claim", b"ours")
    proxy.answer = lambda request: None
    assert bucket.create("a/claim", b"theirs")
    assert not bucket.create("a/claim", b"ours")


def test_a_local_create_that_could_not_sync_wins_when_it_is_called_again(tmp_path):
    def no_handles(folder):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    bucket = LocalBucket(tmp_path)
    with pytest.MonkeyPatch.context() as machine:
        machine.setattr(_local, "_sync_folder", no_handles)
        with pytest.raises(StorageError, match="Too many open files"):
            bucket.create("claim", b"ours")
    assert bucket.create("claim", b"ours")
    assert not bucket.create("claim", b"ours")


WITHOUT_HANDLES = """
import os, pickle, resource, sys
from prefect_agentcore.errors import StorageError

bucket = pickle.loads(bytes.fromhex(sys.argv[1]))
calls = [
    lambda: bucket.write("new/folder/a", b"x"),
    lambda: bucket.create("new/b", b"x"),
    lambda: bucket.read("old/a"),
    lambda: list(bucket.keys("old/")),
    lambda: bucket.download("old/a"),
    lambda: bucket.delete("old/a"),
]
bucket.write("old/a", b"x")
resource.setrlimit(resource.RLIMIT_NOFILE, (0, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for call in calls:
    try:
        call()
    except StorageError:
        print("refused")
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
print(bucket.create("new/b", b"x"))
"""


@pytest.mark.parametrize(("back_end", "service"), [("local", "moto"), ("moto", "moto"), ("gcs", "gcs")])
def test_running_out_of_file_handles_is_a_storage_error_that_passes(back_end, proxy, tmp_path):
    # The proxy closes each connection, so every request needs a new handle.
    fields = {} if back_end == "local" else {"endpoint_url": proxy.url, "retries": 0}
    bucket = new_store(back_end, tmp_path, **fields)._open_bucket()
    done = python("-c", WITHOUT_HANDLES, pickle.dumps(bucket).hex())
    assert done.stdout.split() == ["refused"] * 6 + ["True"], done.stderr


@pytest.fixture
def signed(open_bucket, proxy, monkeypatch):
    """Gives a bucket whose token endpoint is on the proxy, and first answers with `faults`."""
    monkeypatch.setattr("google.auth._exponential_backoff.time", SimpleNamespace(sleep=lambda seconds: None))
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"client_email": "a@b.test", "private_key": key.decode(), "token_uri": f"{proxy.url}/token"}

    def make(faults, **fields):
        def answer(request):
            if request.path != "/token":
                return None
            return faults.pop() if faults else Reply(body=b'{"access_token": "t", "expires_in": 3600}')

        proxy.answer = answer
        return open_bucket(service_account_info=account, **fields)

    return make


@only_gcs
@pytest.mark.parametrize("faults", [[503] * 3, [429] * 3, [502], ["reset"], ["silence"]], ids=str)
def test_a_passing_fault_of_the_token_endpoint_is_retried(signed, proxy, pauses, faults):
    signed(list(faults), timeout_seconds=3).write("a/b", b"x")
    assert (len(pauses), proxy.requests[-1].headers["Authorization"]) == (1, "Bearer t")


@only_gcs
def test_a_refused_key_is_not_retried(signed, proxy):
    with pytest.raises(StorageError, match="HTTP 400.*check the credentials"):
        signed([Reply(400, body=b'{"error": "invalid_grant"}')]).read("a/b")
    assert len(proxy.requests) == 1
