"""Folders as people have them go into the history and come back, and nothing else is touched."""

import os
import shutil

import pytest

from prefect_agentcore.errors import InvalidInputError, RunRefusedError, StorageError
from prefect_agentcore.files import Repository, WorkTree, _left_out, _work_tree, holding, ignore_rules
from tests.support.folders import committed, contents, git, write


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "ours.git")


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "folder", {"kept.txt": "kept\n"})


def track(repository, folder):
    repository.ignore(ignore_rules(folder, []))
    return WorkTree.open(repository, folder)


def tracked_paths(repository, folder):
    return repository.paths(track(repository, folder).snapshot().tree)


def links(folder):
    os.symlink("kept.txt", folder / "near")
    os.symlink("/nowhere/at/all", folder / "broken")
    os.symlink("..", folder / "up")


def executable(folder):
    write(folder, {"run.sh": "#!/bin/sh\n"})
    for name in ("run.sh", "kept.txt"):
        (folder / name).chmod(0o755)


def line_endings(folder):
    attributes = "* text=auto eol=lf\n*.txt ident filter=lfs working-tree-encoding=UTF-16\n"
    write(folder, {".gitattributes": attributes, "dos.txt": b"a\r\n$Id$\r\nb\n", "kept.txt": b"kept\r\n"})


def binary(folder):
    write(folder, {"image.png": bytes(range(256)) * 50, "empty": b""})


def renamed(folder):
    (folder / "deep/er").mkdir(parents=True)
    (folder / "kept.txt").rename(folder / "deep/er/moved.txt")


def odd_names(folder):
    names = ["né/日本語.py", "a b", "-rf", ":(glob)*", "new\nline", 'quo"te\\', "tab\t", os.fsdecode(b"\xff")]
    write(folder, dict.fromkeys(names, "text"))


def nested_repositories(folder):
    committed(write(folder / "vendor/lib/inner", {"deep.py": "deep"}))
    committed(write(folder / "vendor/lib", {"lib.py": "lib"}))
    (folder / "bare").mkdir()
    git(folder / "bare", "init", "-q")


def file_becomes_folder(folder):
    (folder / "kept.txt").unlink()
    write(folder, {"kept.txt/inside": "inside"})


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(
    "change",
    [links, executable, line_endings, binary, renamed, odd_names, nested_repositories, file_becomes_folder],
)
def test_a_change_comes_back_elsewhere_from_the_packs_and_can_be_undone(
    repository, folder, tmp_path, change, is_repository
):
    if is_repository:
        committed(folder)
    work_tree, at_first = track(repository, folder), contents(folder)
    first = work_tree.snapshot().tree
    change(folder)
    second, changed = work_tree.snapshot(), contents(folder)

    other = Repository.create(tmp_path / "other.git")
    other.unpack(repository.pack([first], []))
    other.unpack(repository.pack([second.tree], [first]))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    copy = WorkTree.open(other, elsewhere)
    copy.check_out(copy.snapshot(), second.tree)
    assert contents(elsewhere) == changed != at_first

    assert work_tree.check_out(second, first) == (first, [])
    assert contents(folder) == at_first


def test_the_users_repository_is_not_touched_even_under_a_git_hook(repository, folder, monkeypatch):
    committed(folder)
    write(folder, {"staged.txt": "staged"})
    git(folder, "add", "staged.txt")
    theirs = {path: path.stat().st_mtime_ns for path in (folder / ".git").rglob("*")}
    monkeypatch.setenv("GIT_INDEX_FILE", str(folder / ".git/index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(folder / ".git/objects"))

    work_tree = track(repository, folder)
    first = work_tree.snapshot().tree
    write(folder, {"new.txt": "new"})
    work_tree.check_out(work_tree.snapshot(), first)
    work_tree.ignored()
    assert {path: path.stat().st_mtime_ns for path in (folder / ".git").rglob("*")} == theirs


def test_secrets_and_large_files_are_left_out_with_the_reason(repository, folder, monkeypatch):
    monkeypatch.setattr(_left_out, "MAX_FILE_BYTES", 2**20)
    secrets = [".env", "deploy/.env.production", "id_rsa", "tls/server.KEY", ".aws/config"]
    write(folder, {**dict.fromkeys(secrets, "hunter2"), "data.bin": bytes(2**20 + 1), ".env.example": "KEY="})
    os.mkfifo(folder / "pipe")
    version = track(repository, folder).snapshot()
    assert version.left_out == {**dict.fromkeys(secrets, "may hold secrets"), "data.bin": "is over 1 MB"}
    assert repository.paths(version.tree) == [".env.example", "kept.txt"]


def test_the_rules_of_the_repository_around_the_folder_and_of_the_user_hold(
    repository, tmp_path, monkeypatch
):
    rules = "\ufeff*.log\r\n/packages/*/generated/\r\n/top-only.txt\r\n**/tmp/*\r\n!keep.log\r\n"
    top = committed(write(tmp_path / "top", {".gitignore": rules}))
    write(top, {".git/info/exclude": "notes.md\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(write(tmp_path / "config", {"git/ignore": "*.swp\n"})))
    names = ["a.log", "keep.log", "generated/x.py", "top-only.txt", "x/tmp/y", "notes.md", "a.swp", "main.py"]
    folder = write(top / "packages/api", dict.fromkeys(names, ""))
    theirs = git(folder, "ls-files", "--others", "--exclude-standard").split()
    assert tracked_paths(repository, folder) == theirs == ["keep.log", "main.py", "top-only.txt"]


@pytest.mark.parametrize("rule", ["out/", "/out/*", "*"])
def test_a_folder_that_its_repository_ignores_is_tracked(repository, tmp_path, rule):
    top = write(tmp_path / "top", {".gitignore": rule})
    git(top, "init", "-q")
    assert tracked_paths(repository, write(top / "out", {"main.py": ""})) == ["main.py"]


@pytest.mark.parametrize("obstacle", ["thing/file", "thing", "thing/file/inner"])
def test_an_ignored_file_in_the_way_is_never_replaced(repository, folder, obstacle):
    work_tree = track(repository, folder)
    write(folder, {"thing/file": "the run's", "other": "other"})
    target = work_tree.snapshot().tree
    shutil.rmtree(folder / "thing")
    (folder / "other").unlink()
    work_tree.snapshot()
    repository.ignore(b"thing\n")
    write(folder, {obstacle: "precious"})

    _, blocked = work_tree.check_out(work_tree.snapshot(), target)
    assert blocked == ["thing/file"]
    assert ((folder / obstacle).read_text(), (folder / "other").read_text()) == ("precious", "other")


@pytest.mark.parametrize("is_ignored", [False, True])
def test_restoring_does_not_write_through_a_link(repository, folder, tmp_path, is_ignored):
    outside = write(tmp_path / "outside", {"file": "precious"})
    work_tree = track(repository, write(folder, {"sub/file": "the run's", "sub/new": "new"}))
    target = work_tree.snapshot().tree
    shutil.rmtree(folder / "sub")
    (folder / "sub").symlink_to(outside)
    (folder / "kept.txt").unlink()
    (folder / "kept.txt").symlink_to(outside / "file")
    if is_ignored:
        repository.ignore(b"sub\n")

    work_tree.check_out(work_tree.snapshot(), target)
    assert contents(outside) == {"file": (b"precious", False)}
    assert (folder / "sub").is_symlink() == is_ignored
    assert (folder / "kept.txt").read_text() == "kept\n"


def test_an_edit_since_the_snapshot_is_not_overwritten(repository, folder):
    work_tree = track(repository, folder)
    first = work_tree.snapshot().tree
    write(folder, {"kept.txt": "second\n"})
    second = work_tree.snapshot()
    write(folder, {"kept.txt": "a person was quicker\n"})
    with pytest.raises(StorageError, match="kept.txt"):
        work_tree.check_out(second, first)
    assert (folder / "kept.txt").read_text() == "a person was quicker\n"


def test_a_folder_with_too_much_in_it_is_refused(repository, folder, monkeypatch):
    monkeypatch.setattr(_work_tree, "MAX_NEW_FILES", 2)
    with pytest.raises(InvalidInputError, match="at most 2 files.*gitignore"):
        track(repository, write(folder, {"a": "", "b": ""})).snapshot()


def test_a_folder_and_those_around_and_inside_it_have_one_holder(folder, tmp_path):
    (folder / "inner").mkdir()
    (tmp_path / "beside").mkdir()
    with holding(folder), holding(tmp_path / "beside"):
        for other in (folder, folder / "inner", tmp_path):
            with pytest.raises(RunRefusedError, match="Another run is tracking"), holding(other):
                pass
    with holding(folder):
        pass
