"""What artifacts need of a bucket, checked through a box as users would see it."""

import hashlib
import json
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest

from prefect_agentcore._common import ArtifactIntegrityError, InvalidArtifactError, UnknownParentRefError
from prefect_agentcore.artifacts import ArtifactBox, Clock, Origin, Retention, Shelf
from prefect_agentcore.storage import Bucket

_PREFIX = "acme/ann/c1/"
_UNUSED_REF = "art_" + "0" * 22
_SEVERAL_PARTS = 9 * 2**20
_LOOK_ALIKES = ["*", "..", ".", "a/b", "a%2Fb", "A", "a", "~a", "_", "%5F", None, ".agentcore", "?", "[a]"]
_AWKWARD = ["😀", "'; DROP TABLE--", '"a b"', "a\\b\n", "é", "e\u0301", "x" * 200, "x" * 199 + "y"]
_OVERLONG = ["X" * 200, "語" * 200, "語" * 199 + "x"]


class _ManualClock(Clock):
    def __init__(self) -> None:
        self.time = super().now()

    def now(self) -> int:
        return self.time

    def stamp(self) -> int:
        self.time += 1
        return self.time


def _box(bucket: Bucket, clock: Clock | None = None, **limits: Any) -> ArtifactBox:
    shelf = Shelf(bucket, Retention(**limits), clock=clock or Clock())
    return shelf.scope(tenant="acme", principal="ann", conversation="c1")


def _data(box: ArtifactBox, ref: str) -> Any:
    artifact = box.get(ref)
    assert artifact is not None
    return artifact.data


def _streamed(box: ArtifactBox, ref: str, start: int = 0, end: int | None = None) -> bytes:
    stream = box.get_stream(ref, start, end)
    assert stream is not None
    return b"".join(stream)


def _reads_as_none(box: ArtifactBox, ref: str) -> bool:
    return box.head(ref) is None and box.get(ref) is None and box.get_stream(ref) is None


def _stored(bucket: Bucket) -> list[str]:
    return sorted(key.removeprefix(_PREFIX) for key in bucket.keys(_PREFIX))


def _plant(bucket: Bucket, ref: str, body: bytes, metadata: dict[str, str]) -> None:
    bucket.upload(_PREFIX + ref, body, size=len(body), content_type="text/plain", metadata=metadata)


def _envelope(ref: str, **changes: object) -> str:
    meta = {"ref": ref, "kind": "note", "mediaType": "text/plain", "bytes": 2, "createdAt": 1}
    return json.dumps({"v": 1, "shape": "text", "meta": meta, **changes})


class ArtifactConformance:
    """Subclass it as `Test…`, beside a `bucket` fixture that gives an empty `Bucket`."""

    def test_put_head_get_and_list_agree_on_the_ticket(self, bucket: Bucket) -> None:
        box = _box(bucket)
        label = ' Q3  —  "final" 😀\n=?UTF-8?B?eA==?= '
        ticket = box.put("# Q3", kind="report", media_type="text/markdown", label=label, origin=Origin("r"))
        artifact = box.get(ticket.ref)
        assert (ticket.kind, ticket.bytes, ticket.label) == ("report", 4, label)
        assert ticket.digest == "sha-256:" + hashlib.sha256(b"# Q3").hexdigest()
        assert artifact and artifact.ticket == box.head(ticket.ref) == ticket
        assert box.list().tickets == [ticket]

    @pytest.mark.parametrize(
        ("data", "body"),
        [
            (b"\x00\xff\r", b"\x00\xff\r"),
            (b"", b""),
            ("\ufeffé\r\n", b"\xef\xbb\xbf\xc3\xa9\r\n"),
            ("", b""),
            ({"b": [1.0, None], "1": "é"}, '{"1":"é","b":[1,null]}'.encode()),
            (None, b"null"),
        ],
        ids=["bytes", "no bytes", "text", "no text", "json", "null"],
    )
    def test_the_body_is_the_canonical_bytes(self, bucket: Bucket, data: object, body: bytes) -> None:
        box = _box(bucket)
        ref = box.put(data, kind="k").ref
        assert bucket.read(_PREFIX + ref) == _streamed(box, ref) == body
        assert _data(box, ref) == data

    def test_equal_payloads_get_one_digest_and_two_refs(self, bucket: Bucket) -> None:
        first, second = (_box(bucket).put("same", kind="k") for _ in range(2))
        assert first.digest == second.digest
        assert first.ref != second.ref

    def test_another_scope_cannot_read_list_or_delete(self, bucket: Bucket) -> None:
        ref = _box(bucket).put("mine", kind="k").ref
        for scope in (("*", "ann", "c1"), ("acme", None, "c1"), ("acme", "ann", "c"), ("acme/ann", "c1", "")):
            other = Shelf(bucket).scope(tenant=scope[0], principal=scope[1], conversation=scope[2])
            assert _reads_as_none(other, ref)
            assert other.list().tickets == []
            other.delete(ref)
        assert _data(_box(bucket), ref) == "mine"

    @pytest.mark.parametrize(
        "tenants", [_LOOK_ALIKES, _AWKWARD, _OVERLONG], ids=["look-alike", "awkward", "overlong"]
    )
    def test_tenants_stay_apart(self, bucket: Bucket, tenants: list[str | None]) -> None:
        boxes = [Shelf(bucket).scope(tenant=tenant, conversation="") for tenant in tenants]
        tickets = [box.put([tenant], kind="k") for box, tenant in zip(boxes, tenants, strict=True)]
        for box, tenant, ticket in zip(boxes, tenants, tickets, strict=True):
            assert box.list().tickets == [ticket]
            assert _data(box, ticket.ref) == [tenant]

    def test_missing_and_malformed_refs_are_none(self, bucket: Bucket) -> None:
        box = _box(bucket)
        ref = box.put("x", kind="k").ref
        for wrong in (_UNUSED_REF, "", "*", f"../c1/{ref}", f"{ref}\n"):
            assert _reads_as_none(box, wrong)
            box.delete(wrong)
        assert _stored(bucket) == [ref]

    def test_foreign_objects_are_left_alone(self, bucket: Bucket) -> None:
        refs = [f"art_{number:022}" for number in range(6)]
        _plant(bucket, refs[0], b"hi", {})
        _plant(bucket, refs[1], b"hi", {"af-artifact": "{not json"})
        _plant(bucket, refs[2], b"hi", {"af-artifact": _envelope(refs[2], v=2)})
        _plant(bucket, refs[3], b"hi", {"af-artifact": _envelope(refs[3], shape="video")})
        _plant(bucket, refs[4], b"hi", {"af-artifact": _envelope(refs[5])})
        _plant(bucket, refs[5], b"hi", {"af-artifact": _envelope(refs[5], meta={"ref": refs[5]})})
        box = _box(bucket, max_count=1)
        ticket = box.put("ours", kind="k")
        assert all(_reads_as_none(box, ref) for ref in refs)
        assert box.list().tickets == [ticket]
        assert _stored(bucket) == sorted([*refs, ticket.ref])

    def test_the_ticket_is_found_in_any_case(self, bucket: Bucket) -> None:
        _plant(bucket, _UNUSED_REF, b"hi", {"AF-Artifact": _envelope(_UNUSED_REF)})
        assert _data(_box(bucket), _UNUSED_REF) == "hi"

    def test_a_ticket_over_the_budget_is_refused_by_name(self, bucket: Bucket) -> None:
        with pytest.raises(InvalidArtifactError, match="Shorten label"):
            _box(bucket).put("x", kind="k", label="l" * bucket.limits.metadata)
        assert _stored(bucket) == []
        ticket = _box(bucket).put("x", kind="k", label="l" * (bucket.limits.metadata - 300))
        assert _box(bucket).head(ticket) == ticket

    def test_expiry_is_stamped_and_only_shortened(self, bucket: Bucket) -> None:
        clock = _ManualClock()
        box = _box(bucket, clock, ttl_seconds=60)
        for asked, stamped in ((None, 60_000), (10**6, 60_000), (500, 500)):
            now = clock.time
            assert box.put("x", kind="k", expires_at=asked and now + asked).expires_at == now + stamped
        with pytest.raises(InvalidArtifactError, match="future"):
            box.put("x", kind="k", expires_at=clock.time)

    @pytest.mark.parametrize("operation", ["head", "get", "get_stream", "list"])
    def test_an_expired_artifact_is_none_and_is_deleted(self, bucket: Bucket, operation: str) -> None:
        clock = _ManualClock()
        box, expiry = _box(bucket, clock), clock.time + 100
        ref = box.put("x", kind="k", expires_at=expiry).ref
        clock.time = expiry - 1
        assert box.head(ref)
        clock.time = expiry
        assert not (box.list().tickets if operation == "list" else getattr(box, operation)(ref))
        assert _stored(bucket) == []

    def test_delete_can_be_repeated(self, bucket: Bucket) -> None:
        box = _box(bucket)
        ref = box.put("x", kind="k").ref
        box.delete(ref)
        box.delete(ref)
        assert box.get(ref) is None

    def test_quick_puts_page_newest_first(self, bucket: Bucket) -> None:
        box = _box(bucket)
        newest_first = [box.put(number, kind="k") for number in range(5)][::-1]
        first = box.list(2)
        second = box.list(2, first.cursor)
        third = box.list(2, second.cursor)
        assert first.tickets + second.tickets + third.tickets == newest_first
        assert third.cursor is box.list(5).cursor is None
        assert all(box.list(2, invented) == first for invented in ("", "2", "-1", "v1.x", "../"))

    def test_a_page_is_not_shifted_by_puts_and_deletes(self, bucket: Bucket) -> None:
        box = _box(bucket)
        tickets = [box.put(number, kind="k") for number in range(4)]
        page = box.list(2)
        for ticket in page.tickets:
            box.delete(ticket)
        box.put("later", kind="k")
        assert box.list(2, page.cursor).tickets == [tickets[1], tickets[0]]

    def test_evictions_take_the_oldest_and_are_reported(self, bucket: Bucket) -> None:
        clock = _ManualClock()
        box = _box(bucket, clock, max_count=3, max_bytes=10)
        refs = [box.put("xxx", kind="k").ref for _ in range(2)]
        expired = box.put("xxx", kind="k", expires_at=clock.time + 10).ref
        clock.time += 10
        puts = [box.put(data, kind="k") for data in ("x", "x", "x" * 9)]
        assert [[(row.ref, row.reason) for row in ticket.swept] for ticket in puts] == [
            [(expired, "ttl")],
            [(refs[0], "max-count")],
            [(refs[1], "max-count"), (puts[0].ref, "max-bytes")],
        ]
        assert _stored(bucket) == sorted([puts[1].ref, puts[2].ref])

    def test_a_put_that_fails_evicts_nothing(self, bucket: Bucket) -> None:
        box = _box(bucket, max_count=1, max_bytes=10)
        kept = box.put("kept", kind="k").ref
        with pytest.raises(InvalidArtifactError, match="11 bytes"):
            box.put("x" * 11, kind="k")
        with pytest.raises(InvalidArtifactError, match="ended after"):
            box.put_stream([b"x"], size=2, kind="k")
        assert _stored(bucket) == [kept]

    def test_parents_must_be_live_in_the_scope(self, bucket: Bucket) -> None:
        box = _box(bucket)
        parent, elsewhere = box.put("x", kind="k"), Shelf(bucket).scope().put("x", kind="k").ref
        with pytest.raises(UnknownParentRefError) as refusal:
            box.put("y", kind="k", parents=[parent, elsewhere, "nonsense"])
        assert refusal.value.unresolved == (elsewhere, "nonsense")
        assert _stored(bucket) == [parent.ref]
        child = box.put("y", kind="k", parents=[parent])
        box.delete(parent)
        assert box.head(child) == replace(child, parent_refs=(parent.ref,))

    def test_a_malformed_put_stores_nothing_and_repeats_nothing(self, bucket: Bucket) -> None:
        faults: list[tuple[object, dict[str, Any]]] = [
            ("secret", {"kind": " "}),
            ("secret", {"media_type": ""}),
            ("secret", {"media_type": "a/b\r\nX: y"}),
            ("secret", {"expires_at": float("nan")}),
            ("secret", {"parents": ["secret"]}),
            ("secret\ud800", {}),
            ({"secret": float("nan")}, {}),
            ({"secret"}, {}),
        ]
        for data, details in faults:
            with pytest.raises(InvalidArtifactError) as refusal:
                _box(bucket).put(data, **{"kind": "k", **details})
            assert not any(word in str(refusal.value) for word in ("secret", "acme", "ann/"))
        assert _stored(bucket) == []

    def test_get_refuses_altered_bytes_and_a_stream_passes_them_on(self, bucket: Bucket) -> None:
        box = _box(bucket)
        ticket = box.put({"a": 1}, kind="k")
        info = bucket.stat(_PREFIX + ticket.ref)
        assert info and info.metadata
        _plant(bucket, ticket.ref, b'{"a":1.0}', dict(info.metadata))
        with pytest.raises(ArtifactIntegrityError) as refusal:
            box.get(ticket)
        assert (refusal.value.ref, refusal.value.expected) == (ticket.ref, ticket.digest)
        stream = box.get_stream(ticket)
        assert stream and (stream.ticket, b"".join(stream)) == (ticket, b'{"a":1.0}')

    @pytest.mark.parametrize("size", [0, 10, _SEVERAL_PARTS])
    def test_a_stream_is_read_back_whole_or_in_ranges(self, bucket: Bucket, size: int) -> None:
        box, body = _box(bucket), random.Random(size).randbytes(size)
        chunks = (body[at : at + 700_001] for at in range(0, size, 700_001))
        ticket = box.put_stream(chunks, size=size, kind="k")
        assert box.head(ticket) == ticket
        assert _data(box, ticket.ref) == body
        for start, end in ((2, 5), (3, 3), (max(size - 2, 0), size + 9), (size // 2, None), (size + 1, None)):
            assert _streamed(box, ticket.ref, start, end) == body[start:end]

    @pytest.mark.parametrize("size", [10, _SEVERAL_PARTS])
    def test_a_wrong_or_aborted_stream_leaves_nothing(self, bucket: Bucket, size: int) -> None:
        def interrupted() -> Iterator[bytes]:
            yield bytes(size)
            raise KeyboardInterrupt

        box = _box(bucket)
        for chunks in ([bytes(size - 1)], [bytes(size), b"x"]):
            with pytest.raises(InvalidArtifactError, match="nothing was stored"):
                box.put_stream(chunks, size=size, kind="k")
        with pytest.raises(KeyboardInterrupt):
            box.put_stream(interrupted(), size=size, kind="k")
        assert _stored(bucket) == []
