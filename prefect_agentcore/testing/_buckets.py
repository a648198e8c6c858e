"""What run records and ledgers need of a bucket."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_agentcore.storage import Bucket


class BucketConformance:
    """Subclass it as `Test…`, beside a `bucket` fixture that gives an empty `Bucket`."""

    def test_a_missing_object_is_none(self, bucket: Bucket) -> None:
        assert bucket.read("a/missing") is None
        assert bucket.stat("a/missing") is None
        assert bucket.download("a/missing") is None
        assert [*bucket.keys("a/"), *bucket.scan("a/")] == []

    @pytest.mark.parametrize("body", [b"", b"line\r", b"\r\n--\r\n", bytes(range(256))], ids=len)
    def test_a_body_is_read_as_it_was_written(self, bucket: Bucket, body: bytes) -> None:
        bucket.write(".hidden/a.json", body)
        assert bucket.read(".hidden/a.json") == body

    def test_write_replaces_and_create_does_not(self, bucket: Bucket) -> None:
        assert bucket.create("a/b", b"first")
        assert not bucket.create("a/b", b"first")
        assert not bucket.create("a/b", b"second")
        assert bucket.read("a/b") == b"first"
        bucket.write("a/b", b"third")
        assert bucket.read("a/b") == b"third"

    def test_one_of_several_racing_creators_wins(self, bucket: Bucket) -> None:
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(lambda racer: bucket.create("a/lease", bytes([racer])), range(8)))
        assert won.count(True) == 1
        assert bucket.read("a/lease") == bytes([won.index(True)])

    def test_delete_frees_the_key_and_can_be_repeated(self, bucket: Bucket) -> None:
        bucket.write("a/b", b"x")
        bucket.delete("a/b")
        bucket.delete("a/b")
        assert bucket.read("a/b") is None
        assert bucket.create("a/b", b"y")

    def test_keys_reach_any_depth_and_scan_only_one(self, bucket: Bucket) -> None:
        for key in ("a/1", "a/b/2", "a/b/c/3", "ab/4"):
            bucket.write(key, b"xy")
        assert sorted(bucket.keys("a/")) == ["a/1", "a/b/2", "a/b/c/3"]
        assert [(info.key, info.size) for info in bucket.scan("a/")] == [("a/1", 2)]

    def test_a_key_is_not_a_pattern(self, bucket: Bucket) -> None:
        bucket.write("a/b", b"x")
        assert bucket.read("*/b") is None
        assert list(bucket.keys("*/")) == []
        bucket.delete("*/b")
        assert bucket.read("a/b") == b"x"

    def test_metadata_is_kept_and_is_not_an_object(self, bucket: Bucket) -> None:
        bucket.upload("a/b", b"", size=0, content_type="text/plain", metadata={"note": '{"a":"b c"}'})
        info = bucket.stat("a/b")
        assert info and info.metadata
        assert (info.key, info.size, list(info.metadata.values())) == ("a/b", 0, ['{"a":"b c"}'])
        assert list(bucket.keys("a/")) == ["a/b"]

    def test_chunks_that_raise_store_nothing(self, bucket: Bucket) -> None:
        def chunks() -> Iterator[bytes]:
            yield b"all"
            raise OSError("the caller's own")

        with pytest.raises(OSError, match="the caller's own"):
            bucket.upload("a/b", chunks(), size=3, content_type="text/plain", metadata={})
        assert list(bucket.keys("a/")) == []

    def test_a_used_bucket_can_be_pickled(self, bucket: Bucket) -> None:
        bucket.write("a/b", b"x")
        assert pickle.loads(pickle.dumps(bucket)).read("a/b") == b"x"
