import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_agentcore.errors import InvalidInputError, StorageError
from prefect_agentcore.storage._location import open_bucket


def test_a_record_is_one_plain_file_and_the_folder_waits_for_it(tmp_path):
    bucket = open_bucket(tmp_path / "new" / "store")
    assert bucket.read("a/b") is None
    assert list(bucket.keys("a/")) == []
    assert list(tmp_path.iterdir()) == []
    bucket.write("a/b", b"1")
    bucket.create("a/c", b"2")
    assert {path.name: path.read_bytes() for path in (bucket.root / "a").iterdir()} == {"b": b"1", "c": b"2"}


def test_delete_leaves_no_metadata_or_empty_folder(tmp_path):
    bucket = open_bucket(tmp_path)
    bucket.upload("a/b/c", b"x", size=1, content_type="a/b", metadata={"k": "v"})
    bucket.delete("a/b/c")
    assert list(tmp_path.iterdir()) == []


def test_removing_empty_folders_never_fails_another_writer(tmp_path):
    bucket = open_bucket(tmp_path)

    def churn(writer):
        for _ in range(50):
            bucket.write(f"a/b/c/{writer}", b"x")
            assert bucket.read(f"a/b/c/{writer}") == b"x"
            bucket.delete(f"a/b/c/{writer}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_a_relative_folder_stays_where_it_was_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bucket = open_bucket("store")
    monkeypatch.chdir(tmp_path.parent)
    bucket.write("a", b"x")
    assert (tmp_path / "store" / "a").exists()


@pytest.mark.parametrize("key", ["../a", "/a", "a//b", "a/./b", "", "a\0", "a/.#meta.b"])
def test_a_key_cannot_leave_the_folder_or_name_a_hidden_file(tmp_path, key):
    with pytest.raises(InvalidInputError):
        open_bucket(tmp_path).write(key, b"x")


def test_a_file_in_place_of_the_folder_is_an_error_without_the_key(tmp_path):
    (tmp_path / "file").touch()
    bucket = open_bucket(tmp_path / "file")
    for call in (
        bucket.read,
        bucket.stat,
        bucket.download,
        bucket.delete,
        lambda key: bucket.write(key, b""),
    ):
        with pytest.raises(StorageError, match="Not a directory") as raised:
            call("planted/b")
        assert raised.value.__context__ is None
        assert b"planted" not in pickle.dumps(raised.value)


def test_a_scan_removes_only_drafts_that_are_a_day_old(tmp_path):
    (tmp_path / "a").mkdir()
    old, recent = tmp_path / "a" / ".#draft.1", tmp_path / "a" / ".#draft.2"
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    assert list(open_bucket(tmp_path).scan("a/")) == []
    assert list((tmp_path / "a").iterdir()) == [recent]
