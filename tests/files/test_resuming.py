"""What a resume, a rerun and a stale step do with a tracked folder."""

import json
import shutil
import subprocess
import sys

import pytest
from prefect_dask import DaskTaskRunner

from prefect_agentcore import rerun, resume, step
from prefect_agentcore._settings import work_home
from prefect_agentcore.errors import InvalidInputError, RunRefusedError, RunStopped, RunWaiting
from prefect_agentcore.extractors import python_symbols
from tests.support.agents import failing
from tests.support.folders import append, committed, contents, git, numbered, replace_in, texts, write
from tests.support.pipelines import Switch, command, flow_of, statuses, write_script
from tests.support.tracked import adds, failed, tracked


def test_a_failed_steps_edits_are_rolled_back_named_and_can_be_had_back(repo, said, get_back):
    switch = Switch()
    flow = tracked(repo, adds("one"), adds("two", after="one", then=switch.check))
    failed(flow)
    assert texts(repo) == {"app.py": numbered(20) + "one\ntwo\n"}  # For whoever looks into the failure.

    switch.broken = False
    write(repo, {"notes.md": "mine"})
    assert statuses(resume(flow, "last")) == {"one": "restored", "two": "done"}
    assert texts(repo) == {"app.py": numbered(20) + "one\ntwo\n", "notes.md": "mine"}
    assert said("Changed outside the run") == "Changed outside the run, and kept: notes.md."
    rolled_back = said("Rolled back")
    assert "unfinished attempt did to app.py." in rolled_back
    assert texts(get_back(rolled_back))["app.py"].endswith("one\ntwo\n")


def test_a_flag_keeps_everything(repo):
    switch = Switch()
    flow = tracked(repo, adds("one", then=switch.check))
    failed(flow)
    switch.broken = False
    resume(flow, "last", keep_files=True)
    assert texts(repo) == {"app.py": numbered(20) + "one\none\n"}


@pytest.mark.parametrize("where", ["task", "flow"])
def test_a_retry_starts_on_the_same_files(repo, where):
    flaky = adds("one", then=failing(), retries=1 if where == "task" else 0)
    tracked(repo, flaky, retries=1 if where == "flow" else 0)()
    assert texts(repo) == {"app.py": numbered(20) + "one\n"}


def test_an_optional_step_that_fails_leaves_no_files_and_no_facts(repo):
    broken = adds(
        "one",
        "class Half: ...",
        to="half.py",
        then=failing(),
        optional=True,
        extract=python_symbols("half.py"),
    )
    run = tracked(repo, broken, adds("two", after="one"))()
    assert texts(repo) == {"app.py": numbered(20) + "two\n"}
    assert "Half" not in run.told("two").prompt


@pytest.mark.parametrize("retries", [0, 1])
def test_a_checkpoint_holds_its_files(repo, retries):
    fail = failing()

    @step(retries=retries)
    def work(ctx):
        if not ctx.state.get("half"):
            append(ctx.workdir / "app.py", "first half\n")
            ctx.state["half"] = True
            ctx.checkpoint()
        append(ctx.workdir / "app.py", "second half\n")
        fail()

    flow = tracked(repo, work)
    flow() if retries else resume(flow, failed(flow).id)
    assert texts(repo) == {"app.py": numbered(20) + "first half\nsecond half\n"}


@pytest.mark.slow
def test_a_rerun_starts_from_the_files_as_the_step_found_them_plus_outside_edits(repo):
    flow = tracked(repo, adds("one"), adds("two", after="one"), adds("three", to="new.py", after="two"))
    first = flow()
    replace_in(repo / "app.py", "line 3\n", "my line\n")
    expected = texts(repo)
    second = rerun(flow, first.id, from_step="two")
    assert texts(repo) == expected

    # What one rerun did is no outside edit to the next, whichever run that is made from.
    other = tracked(
        repo, adds("one"), adds("two", "other", after="one"), adds("three", to="new.py", after="two")
    )
    rerun(other, second.id, from_step="two")
    assert texts(repo)["app.py"] == expected["app.py"].replace("two", "other")
    rerun(flow, first.id, from_step="two")
    assert texts(repo) == expected


@pytest.mark.slow
def test_an_edit_of_what_a_step_read_makes_it_stale_and_it_does_not_meet_its_own_work(repo, said):
    switch = Switch()

    @step
    def generate(ctx):
        append(ctx.workdir / "app.py", (ctx.workdir / "spec.txt").read_text())

    flow = tracked(
        write(repo, {"spec.txt": "old\n"}), generate, step(switch.check, name="check", after=generate)
    )
    failed(flow)
    switch.broken = False
    write(repo, {"spec.txt": "new\n"})
    resume(flow, "last")
    assert said("is stale") == "generate is stale: spec.txt changed"
    assert texts(repo) == {"app.py": numbered(20) + "new\n", "spec.txt": "new\n"}


def test_the_runs_own_edits_and_an_edit_that_was_taken_back_make_nothing_stale(repo):
    switch = Switch()
    look = step(lambda ctx: {"size": len((ctx.workdir / "app.py").read_text())}, name="look", watch="*.py")
    flow = tracked(repo, look, adds("one", after="look"), adds("two", after="one", then=switch.check))
    failed(flow)
    replace_in(repo / "app.py", "line 3\n", "my line\n")
    with pytest.raises(RunStopped):  # It sees the edit, and starts no step.
        resume(tracked(repo, look, max_seconds=1e-9), "last")
    replace_in(repo / "app.py", "my line\n", "line 3\n")
    switch.broken = False
    assert statuses(resume(flow, "last")) == {"look": "restored", "one": "restored", "two": "done"}


def test_a_persons_edit_of_a_steps_own_lines_stays_with_a_warning(repo, said):
    seen = []
    look = step(lambda ctx: seen.append((ctx.workdir / "app.py").read_text()), name="one")
    first = tracked(repo, adds("one"))()
    replace_in(repo / "app.py", "one\n", "one, improved\n")
    rerun(tracked(repo, look), first.id, from_step="one")
    assert seen == [numbered(20) + "one, improved\n"]
    assert "app.py" in said("The edit stays")


@pytest.mark.parametrize("file", ["app.py", "new.py"])
def test_a_persons_lines_next_to_a_steps_do_not_keep_those(repo, file):
    flow = tracked(repo, adds("one", to=file))
    first = flow()
    append(repo / file, "mine\n")
    rerun(flow, first.id, from_step="one")
    assert texts(repo)[file].removeprefix(numbered(20)) == "mine\none\n"


@pytest.mark.parametrize("undo", [("checkout", "."), ("stash", "--include-untracked")])
def test_a_step_whose_change_was_taken_back_is_stale(repo, said, undo):
    switch = Switch()
    committed(write(repo, {"other.py": ""}))
    flow = tracked(repo, adds("one"), adds("two", after="one"), step(switch.check, name="end", after="two"))
    failed(flow)
    git(repo, *undo)
    switch.broken = False
    resume(flow, "last")
    assert said("is stale") == "one is stale: its change to app.py was taken back"
    assert texts(repo)["app.py"] == numbered(20) + "one\ntwo\n"


def test_a_clone_that_is_a_commit_ahead_in_the_same_file_gets_the_finished_work(repo, tmp_path):
    switch = Switch()
    flow = tracked(repo, adds("one"), step(switch.check, name="end", after="one"))
    failed(flow)
    shutil.rmtree(repo)
    write(repo, {"app.py": numbered(20).replace("line 2\n", "upstream\n")})
    switch.broken = False
    resume(flow, "last")
    assert texts(repo) == {"app.py": numbered(20).replace("line 2\n", "upstream\n") + "one\n"}


@pytest.mark.slow
def test_the_pipelines_own_file_is_never_rolled_back(repo):
    script = write_script(
        repo / "build.py",
        SCRIPT.replace(
            '"two.py").write_text("two")', '"build.py").write_text(open(__file__).read() + "# Fixed.")'
        ),
    )
    subprocess.run([sys.executable, script], check=True)
    assert command("rerun", "last", "--from", "two").returncode == 0
    assert script.read_text().endswith("# Fixed.# Fixed.")


def test_a_person_may_edit_a_draft_while_the_step_waits(repo):
    @step
    def draft(ctx):
        if not ctx.state.get("drafted"):
            write(ctx.workdir, {"plan.md": "The plan.\n"})
            ctx.state["drafted"] = True
            ctx.checkpoint()
        ctx.ask("go", "Is plan.md right?")
        return {"plan": (ctx.workdir / "plan.md").read_text()}

    flow = tracked(repo, draft)
    with pytest.raises(RunWaiting):
        flow()
    write(repo, {"plan.md": "A better plan.\n"})
    assert resume(flow, "last", answers={"go": True}).state["plan"] == "A better plan.\n"


@pytest.mark.slow
@pytest.mark.parametrize("found", ["nothing", "an empty folder", "a new clone", "a copy", "a newer clone"])
def test_a_folder_that_the_run_has_not_worked_in_is_rebuilt(repo, tmp_path, found):
    switch = Switch()
    committed(write(repo, {"other.py": "other\n"}))
    look = step(lambda ctx: {"text": (ctx.workdir / "app.py").read_text()}, name="look", after="one")
    new = adds("new", "class New: ...", to="new.py", after="look", extract=python_symbols("new.py"))
    flow = tracked(repo, adds("one"), look, new, adds("two", after="new", then=switch.check))
    failed(flow)
    expected = texts(repo)

    old = repo.rename(tmp_path / "old")
    if found == "an empty folder":
        repo.mkdir()
    elif found == "a copy":
        shutil.copytree(old, repo)
    elif found != "nothing":
        git(tmp_path, "clone", "-q", str(old), str(repo))
    if found == "a newer clone":
        expected |= texts(write(repo, {"other.py": "upstream\n"})) | {"app.py": expected["app.py"]}
    switch.broken = False
    assert list(statuses(resume(flow, "last")).values()) == ["restored"] * 3 + ["done"]
    assert texts(repo) == expected


def test_a_file_that_a_person_deleted_stays_deleted(repo):
    switch = Switch()
    flow = tracked(
        write(repo, {"old.py": ""}), adds("one", to="new.py"), adds("two", after="one", then=switch.check)
    )
    failed(flow)
    (repo / "old.py").unlink()
    switch.broken = False
    resume(flow, "last")
    assert sorted(texts(repo)) == ["app.py", "new.py"]


def test_ignored_files_survive_a_step_that_deletes_their_rule(repo):
    write(repo, {".gitignore": "data/\n", "data/precious.csv": "1,2"})
    fail = failing()

    @step(retries=1)
    def careless(ctx):
        (ctx.workdir / ".gitignore").unlink()
        fail()

    tracked(repo, careless)()
    assert sorted(texts(repo)) == ["app.py", "data/precious.csv"]


def test_secrets_are_named_and_reach_no_pack(repo, said, cli, tmp_path):
    run = tracked(write(repo, {".env": "KEY=hunter2"}), adds("one"), store=repo / "runs")()
    assert said("Left out").endswith(": .env (may hold secrets).")
    cli("files", run.id, "--store", str(repo / "runs"), "--export", str(tmp_path / "out"))
    assert list(texts(tmp_path / "out")) == ["app.py"]


def test_reuse_restores_files(repo, tmp_path):
    ran = []
    made = adds(
        "one",
        "class Made: ...",
        then=lambda: ran.append(1),
        reuse=True,
        watch="*.py",
        extract=python_symbols("*.py"),
    )
    write(repo, {"app.py": "x = 1\n"})
    tracked(repo, made)()
    other = write(tmp_path / "other", {"app.py": "x = 1\n", "unrelated.txt": "mine"})
    run = tracked(other, made)()
    assert (ran, texts(other)) == ([1], {"app.py": "x = 1\nclass Made: ...\n", "unrelated.txt": "mine"})
    assert run.steps["one"].reused_from


def test_a_step_is_not_reused_on_another_version_of_a_file_that_it_changed(repo, tmp_path):
    made = adds("one", reuse=True)
    tracked(repo, made)()
    other = write(tmp_path / "other", {"app.py": "other\n"})
    assert tracked(other, made)().steps["one"].reused_from is None
    assert texts(other) == {"app.py": "other\none\n"}


def test_a_refusal_leaves_the_folder_as_it_is(repo):
    flow = tracked(repo, adds("send", then=failing(), idempotent=False))
    failed(flow)
    with pytest.raises(RunRefusedError, match="not idempotent"):
        resume(flow, "last")
    assert texts(repo) == {"app.py": numbered(20) + "send\n"}
    resume(flow, "last", force=True)
    assert texts(repo) == {"app.py": numbered(20) + "send\n"}


def test_two_runs_cannot_track_one_folder(repo):
    @step
    def outer(ctx):
        with pytest.raises(RunRefusedError, match="Another run is tracking"):
            tracked(repo, adds("inner"), name="second")()

    tracked(repo, outer)()
    assert texts(repo) == {"app.py": numbered(20)}


@pytest.mark.parametrize(("version", "says"), [(None, "none on the PATH"), ("2.34.1", "2.34.1")])
def test_without_a_good_git_no_work_starts(repo, tmp_path, monkeypatch, default_store, version, says):
    if version:
        write(tmp_path, {"git": f"#!/bin/sh\necho git version {version}\n"}).joinpath("git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InvalidInputError, match=f"needs git 2.38 or newer.*{says}"):
        tracked(repo, adds("one"))()
    assert (texts(repo), list(default_store.iterdir())) == ({"app.py": numbered(20)}, [])


@pytest.mark.slow
def test_dask_is_refused_by_name(repo):
    cluster = {"processes": False, "n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with pytest.raises(InvalidInputError, match="does not work with DaskTaskRunner"):
        tracked(repo, adds("one"), task_runner=DaskTaskRunner(cluster_kwargs=cluster))()


def test_a_tracked_run_is_not_resumed_untracked(repo):
    broken = adds("one", then=failing())
    failed(tracked(repo, broken))
    with pytest.raises(RunRefusedError, match="Set track_files=True"):
        resume(flow_of(broken, workdir=repo), "last")


def test_without_tracking_a_rerun_on_its_own_edits_is_warned_of(repo, said):
    flow = flow_of(adds("one"), step(lambda ctx: None, name="two", after="one"), workdir=repo)
    rerun(flow, flow().id, from_step="one")
    assert said("track_files=True").startswith(
        "one starts on files that it changed when it last ran: app.py."
    )


def test_prune_removes_the_history_and_all_that_the_machine_kept(repo, cli, default_store):
    run = tracked(repo, adds("a", to="a.log"), adds("b", to=".env"))()
    assert (work_home() / run.id).is_dir()
    assert cli("prune", run.id)[0] == 0
    assert not (work_home() / run.id).exists()
    assert list(default_store.rglob("*.pack")) == []
    assert (repo / "a.log").exists()


SCRIPT = """
    from prefect_agentcore import pipeline, step

    @step
    def one(ctx):
        (ctx.workdir / "one.py").write_text("one")

    @step(after=[one])
    def two(ctx):
        (ctx.workdir / "two.py").write_text("two")
        print("Two is at work.", flush=True)

    @step(after=[two])
    def three(ctx):
        (ctx.workdir / "app.py").unlink()

    @pipeline(steps=[one, two, three], workdir="repo", track_files=True)
    def build(): ...

    if __name__ == "__main__":
        build()
"""


@pytest.mark.slow
def test_a_dry_run_lists_the_files_and_the_programs_own_log_is_left_out(repo, tmp_path):
    with open(repo / "output.txt", "w") as log:
        subprocess.run([sys.executable, write_script(tmp_path / "build.py", SCRIPT)], stdout=log, check=True)
    before = contents(repo)
    plan = json.loads(command("rerun", "last", "--from", "two", "--dry-run", "--json").stdout)
    assert {row["step"]: row["files"] for row in plan} == {"one": [], "two": ["two.py"], "three": ["app.py"]}
    assert contents(repo) == before
