"""`files`, `blame`, `diff` and a step's card."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from prefect_agentcore import rerun, step
from tests.support.agents import failing
from tests.support.folders import contents, git, numbered, replace_in, texts, write
from tests.support.pipelines import eventually, flow_of, published
from tests.support.tracked import adds, failed, tracked


@pytest.fixture
def run(repo):
    """`a` and `b` edit app.py in parallel, between `first` and `last`."""

    @step(after="first")
    def a(ctx):
        replace_in(ctx.workdir / "app.py", "line 2\n", "by a\n")

    @step(after="first")
    def b(ctx):
        replace_in(ctx.workdir / "app.py", "line 15\n", "by b\n")
        write(ctx.workdir, {"né/logo.png": b"\0\xff", "dos.txt": b"caf\xe9\r\n"})
        os.symlink("app.py", ctx.workdir / "link")

    @step(after=[a, b])
    def last(ctx):
        (ctx.workdir / "old.py").rename(ctx.workdir / "new.py")
        (ctx.workdir / "app.py").chmod(0o755)

    shutil.copytree(write(repo, {"old.py": "old\n"}), repo.with_name("at-first"))
    return tracked(repo, adds("first"), a, b, last)()


def test_files_lists_what_changed_and_who_changed_it(run, cli):
    assert cli("files", run.id)[1].splitlines() == [
        "FILE         CHANGE   LINES  BY",
        "app.py       changed  +3 -2  first, a, b, last",
        "dos.txt      added    +1 -0  b",
        "link         added    +1 -0  b",
        "new.py       added    +1 -0  last",
        "né/logo.png  added           b",
        "old.py       deleted  +0 -1  last",
    ]
    assert json.loads(cli("files", run.id, "--at", "a", "--json")[1]) == [
        {"path": "app.py", "change": "changed", "lines_added": 2, "lines_removed": 1, "by": ["first", "a"]}
    ]


def test_a_patch_and_an_export_each_give_the_result(run, repo, cli, tmp_path):
    command = [sys.executable, "-m", "prefect_agentcore.cli", "files", run.id, "--patch"]
    git(tmp_path / "at-first", "apply", stdin=subprocess.check_output(command))
    assert cli("files", run.id, "--export", "out")[0] == 0
    assert contents(tmp_path / "at-first") == contents(tmp_path / "out") == contents(repo)

    code, _, error = cli("files", run.id, "--export", "out")
    assert (code, "is not empty" in error) == (1, True)


def test_blame_sees_through_merges_and_renames(run, cli):
    assert cli("blame", run.id, "app.py:1-2")[1].splitlines() == ["1  (start)  line 1", "2  a        by a"]
    assert cli("blame", run.id, "repo/app.py:15")[1] == "15  b  by b\n"
    assert cli("blame", run.id, "./app.py:21")[1] == "21  first  first\n"
    assert cli("blame", run.id, "app.py:15", "--at", "a")[1] == "15  (start)  line 15\n"
    assert cli("blame", run.id, "new.py")[1] == "1  (start)  old\n"

    for arguments, says in [
        (["blame", run.id, "apps.py"], "Try: app.py"),
        (["blame", run.id, "app.py:22"], "the lines 1 to 21"),
        (["blame", run.id, "app.py:0"], "the lines 1 to 21"),
        (["blame", run.id, "app.py:5-3"], "the lines 1 to 21"),
        (["blame", run.id, "né/logo.png"], "is no text"),
        (["files", run.id, "--at", "frist"], "Try: first"),
        (["files", run.id, "--saved", "abc"], "no saved version"),
        (["files", flow_of(adds("one"))().id], "Set track_files=True"),
    ]:
        code, _, error = cli(*arguments)
        assert (code, says in error) == (1, True), error


def test_the_files_of_a_failed_step_can_be_read(repo, cli, tmp_path):
    run = failed(tracked(repo, adds("one"), adds("two", after="one", then=failing())))
    cli("files", run.id, "--export", "finished")
    cli("files", run.id, "--at", "two", "--export", "failed")
    assert texts(tmp_path / "finished") == {"app.py": numbered(20) + "one\n"}
    assert texts(tmp_path / "failed") == {"app.py": numbered(20) + "one\ntwo\n"}


def test_a_rerun_outlives_its_source_and_diff_shows_the_files(repo, cli):
    first = tracked(repo, adds("one"), adds("two", after="one"))()
    second = rerun(
        tracked(repo, adds("one"), adds("two", to="two.py", after="one")), first.id, from_step="two"
    )
    lines = cli("diff", first.id, second.id)[1]
    assert "Files\n  ~ app.py (+0 -1)\n  + two.py (+1 -0)\n" in lines
    assert "two: differs in files app.py and two.py" in lines.replace(", two.py", " and two.py")
    cli("prune", first.id)
    assert cli("blame", second.id, "app.py:21")[1] == "21  one  one\n"


def test_a_corrupt_pack_is_named(run, cli, default_store):
    pack = min(default_store.rglob("*.pack"))
    pack.write_bytes(pack.read_bytes()[:40])
    code, _, error = cli("files", run.id)
    assert (code, f"damaged: pack {pack.name}" in error) == (1, True)


@pytest.mark.parametrize("publish", ["full", "summary"])
def test_a_steps_card_shows_its_changes(repo, publish):
    run = tracked(repo, adds("one", "a private thought"), publish=publish)()
    card = eventually(lambda: published(run.id).get("Results of one"))
    assert "### Changed files" in card and "changed" in card.partition("app")[2]
    assert ("+a private thought" in card) == (publish == "full")
