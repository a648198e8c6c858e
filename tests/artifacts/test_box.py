"""What a box does beyond the conformance suite."""

import asyncio
import hashlib
import io
import json
import pickle
import threading
from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from prefect_agentcore.artifacts import Origin
from prefect_agentcore.artifacts._shelf import Shelf
from prefect_agentcore.errors import ArtifactIntegrityError, InvalidArtifactError, InvalidInputError
from prefect_agentcore.storage._location import open_bucket

SEVERAL_PARTS = 9 * 2**20


@pytest.fixture
def shelf(tmp_path):
    return Shelf(open_bucket(tmp_path))


@pytest.fixture
def box(shelf):
    return shelf.scope()


def file_of(ticket, tmp_path):
    return tmp_path / "_" / "_" / "_" / ticket.ref


def test_on_disk_the_file_is_the_report(box, tmp_path):
    ticket = box.put("# Q3\n", kind="report")
    assert file_of(ticket, tmp_path).read_text() == "# Q3\n"


def test_a_ticket_kept_as_json_works_as_a_ref(box):
    ticket = box.put("x", kind="k", origin=Origin("run"))
    kept = json.loads(json.dumps(asdict(ticket)))
    assert box.get(kept).ticket == box.head(kept) == ticket
    assert b"".join(box.get_stream(kept)) == b"x"
    assert box.put("y", kind="k", parents=[kept]).parent_refs == (ticket.ref,)
    box.delete(kept)
    assert box.head(ticket) is None


def test_a_runs_box_stamps_the_origin_and_announces_each_ticket(shelf):
    announced = []
    box = pickle.loads(pickle.dumps(shelf)).scope(conversation="r1", run_id="r1", on_put=announced.append)
    tickets = [box.put("x", kind="k", origin=Origin("other", "call")), box.put_stream([], size=0, kind="k")]
    assert announced == tickets
    assert [box.head(ticket).origin for ticket in tickets] == [Origin("r1", "call"), Origin("r1")]


def test_the_media_type_follows_the_payload(box):
    types = [box.put(data, kind="k").media_type for data in ("", bytearray(), [])]
    assert types == ["text/plain", "application/octet-stream", "application/json"]


def test_expiry_may_be_a_datetime(box):
    assert box.put("x", kind="k", expires_at=datetime(2100, 1, 1, tzinfo=UTC)).expires_at == 4102444800000


def test_a_burst_of_puts_keeps_its_order(box):
    tickets = [box.put(number, kind="k") for number in range(100)]
    assert box.list(100).tickets == tickets[::-1]


def test_a_page_holds_fifty_by_default_and_at_least_one(box):
    for number in range(51):
        box.put(number, kind="k")
    assert [len(page.tickets) for page in (box.list(), box.list(0), box.list(2.9))] == [50, 1, 2]


def test_without_a_digest_a_changed_length_or_encoding_is_still_caught(shelf, tmp_path):
    box = Shelf(shelf.bucket, digest=False).scope()
    ticket = box.put("ab", kind="k")
    assert ticket.digest is None
    for body in (b"abc", b"\xff\xff"):
        file_of(ticket, tmp_path).write_bytes(body)
        with pytest.raises(ArtifactIntegrityError):
            box.get(ticket)


def test_a_streams_hash_is_checked_on_the_way_in_and_out(box, tmp_path):
    sha256 = hashlib.sha256(b"abc").hexdigest()
    with pytest.raises(InvalidArtifactError, match="sha256"):
        box.put_stream([b"abd"], size=3, sha256=sha256, kind="k")
    assert list(tmp_path.iterdir()) == []
    ticket = box.put_stream(io.BytesIO(b"abc"), size=3, sha256=sha256, kind="k")
    file_of(ticket, tmp_path).write_bytes(b"abd")
    with pytest.raises(ArtifactIntegrityError):
        list(box.get_stream(ticket, verify=True))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda box: box.list("all"), "limit"),
        (lambda box: box.get_stream("x", -1), "start"),
        (lambda box: box.get_stream("x", 2, 1), "start"),
        (lambda box: box.get_stream("x", 1, verify=True), "whole"),
        (lambda box: box.put("x"), "kind"),
        (lambda box: box.put("x", kind="k", label=1), "label"),
        (lambda box: box.put("x", kind="k", origin="run"), "origin"),
        (lambda box: box.put("x", kind="k", parents="art_" + "0" * 22), "list of refs"),
        (lambda box: box.put_stream([], size=-1, kind="k"), "size"),
        (lambda box: box.put_stream(["x"], size=1, kind="k"), "bytes, not str"),
        (lambda box: box.put_stream(7, size=1, kind="k"), "iterable"),
        (lambda box: box.put_stream([], size=0, sha256="ab", kind="k"), "sha256"),
    ],
)
def test_a_bad_argument_is_refused_by_name(box, call, complaint):
    with pytest.raises(InvalidInputError, match=complaint):
        call(box)


def test_a_misspelt_argument_is_not_ignored(box):
    with pytest.raises(TypeError, match="lable"):
        box.put("x", kind="k", lable="l")


def test_a_stream_can_be_left_early(store):
    box = store.scope()
    ticket = box.put(bytes(3 * 2**20), kind="k")
    with box.get_stream(ticket) as stream:
        assert next(iter(stream))
    assert list(stream) == []
    assert box.head(ticket) == ticket


def test_each_operation_has_an_async_form(store):
    async def use(box):
        ticket = await box.aput("text", kind="k")
        assert (await box.aget(ticket)).data == "text"
        async with await box.aget_stream(ticket, 1) as stream:
            copy = await box.aput_stream(stream, size=3, kind="k")
        assert (await box.aget(copy)).data == b"ext"
        await box.adelete(ticket)
        assert await box.ahead(ticket) is None
        assert (await box.alist()).tickets == [copy]

    asyncio.run(use(store.scope()))


def test_many_async_copies_at_once_do_not_starve_each_other(box):
    async def copy(ticket):
        return await box.aput_stream(await box.aget_stream(ticket), size=1, kind="k")

    async def use():
        ticket = await box.aput(b"x", kind="k")
        return await asyncio.gather(*(copy(ticket) for _ in range(50)))

    assert len(set(asyncio.run(use()))) == 50


def test_cancelling_an_async_upload_leaves_nothing(store):
    async def use(box):
        stalled = asyncio.Event()

        async def chunks():
            yield bytes(SEVERAL_PARTS)
            stalled.set()
            await asyncio.Event().wait()

        upload = asyncio.create_task(box.aput_stream(chunks(), size=SEVERAL_PARTS, kind="k"))
        await stalled.wait()
        upload.cancel()
        with pytest.raises(asyncio.CancelledError):
            await upload

    asyncio.run(use(store.scope()))
    assert list(store._open_bucket().keys("_/")) == []


def test_cancelling_an_upload_of_blocking_chunks_leaves_nothing(box, tmp_path):
    started, cancelled = threading.Event(), threading.Event()

    def chunks():
        started.set()
        cancelled.wait()
        yield b"x"

    async def use():
        upload = asyncio.create_task(box.aput_stream(chunks(), size=1, kind="k"))
        await asyncio.to_thread(started.wait)
        upload.cancel()
        await asyncio.sleep(0.05)
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await upload

    asyncio.run(use())
    assert list(tmp_path.iterdir()) == []
