"""What goes over the wire, including what the test servers would not notice."""

import asyncio
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from prefect_agentcore.errors import InvalidArtifactError, InvalidInputError, StorageError
from prefect_agentcore.storage._location import open_bucket
from tests.support.buckets import ACCESS_KEY, BUCKET, SECRET_KEY, endpoint, new_store
from tests.support.faults import Reply

only_gcs = pytest.mark.parametrize("service", ["gcs"])


@pytest.fixture
def box(service, proxy):
    return new_store(service, endpoint_url=proxy.url).scope()


def count_requests(proxy, call, *arguments, **options):
    proxy.requests.clear()
    call(*arguments, **options)
    return len(proxy.requests)


def test_each_operation_makes_the_fewest_requests(box, proxy, service):
    ticket = box.put("x", kind="k")
    assert count_requests(proxy, box.put, "x", kind="k") == 1
    assert count_requests(proxy, box.put_stream, [b"x"], size=1, kind="k") == 1
    assert count_requests(proxy, box.head, ticket) == 1
    assert count_requests(proxy, box.get, ticket) == {"moto": 1, "gcs": 2}[service]
    assert count_requests(proxy, box.list) == {"moto": 1 + 3, "gcs": 1}[service]
    assert count_requests(proxy, box.delete, ticket) == 1


def test_a_malformed_ref_or_an_oversized_ticket_makes_no_request(box, proxy):
    for call in (box.head, box.get, box.get_stream, box.delete):
        call("art_*")
    with pytest.raises(InvalidArtifactError, match=r"Shorten kind \(9,000 bytes\) or parents \(5 refs\)"):
        box.put("x", kind="k" * 9000, parents=[f"art_{number:022}" for number in range(5)])
    assert proxy.requests == []


@pytest.mark.parametrize(("back_end", "budget"), [("moto", 2048), ("gcs", 8192)])
def test_a_ticket_may_fill_the_budget_exactly(back_end, budget):
    store = new_store(back_end)
    ref = store.scope().put("x", kind="k", label="").ref
    ((name, value),) = store._open_bucket().stat(f"_/_/_/{ref}").metadata.items()
    room = budget - len(name) - len(value)
    store.scope().put("x", kind="k", label="l" * room)
    with pytest.raises(InvalidArtifactError, match=f"takes {budget + 1:,} bytes.*allows {budget:,}"):
        store.scope().put("x", kind="k", label="l" * (room + 1))


def test_minios_smaller_budget_is_refused_by_name_too():
    box = new_store("minio", digest=False).scope()
    with pytest.raises(InvalidArtifactError, match=r"too large for this service\. Shorten label"):
        box.put("x", kind="k", label="l" * 1885)


@only_gcs
def test_gcs_creates_with_a_precondition(service, proxy):
    proxy.answer = lambda request: 412 if request.query.get("ifGenerationMatch") == "0" else None
    bucket = new_store(service, endpoint_url=proxy.url)._open_bucket()
    assert not bucket.create("a/b", b"x")
    bucket.write("a/b", b"x")


@only_gcs
def test_gcs_reads_the_generation_that_the_ticket_came_from(box, proxy):
    ticket = box.put("x", kind="k")
    replaced = [404]
    proxy.answer = lambda request: replaced.pop() if replaced and "generation" in request.query else None
    assert box.get(ticket).data == "x"
    assert not replaced


@only_gcs
def test_gcs_sends_again_what_the_service_did_not_keep(box, proxy):
    replies = [Reply(308, {"Range": "bytes=0-262143"}), Reply(308, {"Range": "bytes=0-8388607"}), Reply(200)]
    proxy.answer = lambda request: replies.pop(0) if request.method == "PUT" else None
    box.put_stream(bytes(9 * 2**20), size=9 * 2**20, kind="k")
    assert [(request.headers["Content-Range"], len(request.body)) for request in proxy.requests[1:]] == [
        ("bytes 0-8388607/9437184", 8388608),
        ("bytes 262144-8388607/9437184", 8126464),
        ("bytes 8388608-9437183/9437184", 1048576),
    ]


@only_gcs
def test_a_service_that_ignores_the_range_is_an_error(box, proxy):
    ticket = box.put(b"0123456789", kind="k")
    proxy.answer = lambda request: Reply(body=b"0123456789") if "Range" in request.headers else None
    with pytest.raises(StorageError):
        next(iter(box.get_stream(ticket, 2, 5)))


def test_a_listing_follows_every_page_beyond_twenty_thousand_objects(service, proxy):
    """The newest object has the last key, which a scan that stops early would miss."""
    store = new_store(service, endpoint_url=proxy.url)
    refs = [f"art_{number:022}" for number in range(20_001)]

    def envelope(ref):
        meta = {"ref": ref, "kind": "k", "mediaType": "a/b", "bytes": 0, "createdAt": 0}
        return json.dumps({"v": 1, "shape": "text", "meta": meta})

    def answer(request):
        if request.method == "HEAD":
            ticket = envelope(request.path.rpartition("/")[2])
            return Reply(
                200, {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "x-amz-meta-af-artifact": ticket}
            )
        start = int(request.query.get("pageToken") or request.query.get("continuation-token") or 0)
        token = str(start + 1000) if start + 1000 < len(refs) else ""
        rows = [
            (f"{store.prefix}/_/_/_/{ref}", f"2026-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}Z", ref)
            for n, ref in enumerate(refs[start : start + 1000], start)
        ]
        if service == "gcs":
            items = [
                {"name": key, "size": 0, "timeCreated": time, "metadata": {"af-artifact": envelope(ref)}}
                for key, time, ref in rows
            ]
            return Reply(body=json.dumps({"items": items, "nextPageToken": token}).encode())
        contents = "".join(
            f"<Contents><Key>{key}</Key><Size>0</Size><LastModified>{time}</LastModified></Contents>"
            for key, time, _ in rows
        )
        more = f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>"
        more += f"<NextContinuationToken>{token}</NextContinuationToken>"
        return Reply(body=f"<ListBucketResult>{more}{contents}</ListBucketResult>".encode())

    proxy.answer = answer
    assert [ticket.ref for ticket in store.scope().list(2).tickets] == [refs[-1], refs[-2]]
    assert len(proxy.requests) == 21 + {"moto": 3, "gcs": 0}[service]


def test_a_bucket_works_inside_a_running_event_loop(bucket):
    async def use():
        bucket.write("a/b", b"x")
        return bucket.read("a/b")

    assert asyncio.run(use()) == b"x"


def test_a_bucket_works_in_a_process_forked_after_its_use(bucket):
    bucket.write("a/b", b"x")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
        assert pool.submit(bucket.read, "a/b").result() == b"x"


def test_a_url_takes_its_endpoint_and_keys_from_the_environment(service, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint("moto"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint("gcs").removeprefix("http://"))
    store = new_store(service)
    open_bucket(f"{'gs' if service == 'gcs' else 's3'}://{BUCKET}/{store.prefix}/").write("a/b", b"x")
    assert store._open_bucket().read("a/b") == b"x"


@pytest.mark.parametrize(
    "location", ["", " ", "ftp://host/a", "s3://", "s3:///a", "gs://b/a/../c", "s3://b//"]
)
def test_a_malformed_location_is_refused(location):
    with pytest.raises(InvalidInputError):
        open_bucket(location)
