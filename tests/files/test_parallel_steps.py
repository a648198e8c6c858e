"""Steps that can run beside each other work in private folders, which a join merges."""

import os
import re
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from prefect.task_runners import ProcessPoolTaskRunner

from prefect_agentcore import nested, open_run, pipeline, rerun, resume, step
from prefect_agentcore.errors import FileConflictError
from prefect_agentcore.extractors import python_symbols
from tests.support.folders import append, git, numbered, replace_in, texts, write
from tests.support.pipelines import Switch, statuses
from tests.support.tracked import adds, failed, tracked


def rewrites(name, line, **options):
    return step(
        lambda ctx: replace_in(ctx.workdir / "app.py", f"line {line}\n", f"{name}\n"), name=name, **options
    )


def looks(name, **options):
    return step(lambda ctx: {name: texts(ctx.workdir), f"{name} in": str(ctx.workdir)}, name=name, **options)


def test_each_sees_only_its_ancestors_files_and_a_join_merges(repo):
    has_written = threading.Event()

    @step(after="first")
    def slow(ctx):
        assert has_written.wait(120)
        return {"slow": texts(ctx.workdir)}

    steps = [adds("first"), rewrites("a", 2, after="first"), rewrites("b", 15, after="first"), slow]
    later = adds("later", to="later.py", after="a", then=has_written.set)
    run = tracked(repo, *steps, later, looks("end", after=["later", "b", "slow"]))()

    assert run.state["slow"] == {"app.py": numbered(20) + "first\n"}
    merged = numbered(20).replace("line 2\n", "a\n").replace("line 15\n", "b\n") + "first\n"
    assert run.state["end"] == texts(repo) == {"app.py": merged, "later.py": "later\n"}
    assert run.state["end in"] == str(repo)


def test_an_edit_follows_a_rename(repo):
    moves = step(lambda ctx: (ctx.workdir / "app.py").rename(ctx.workdir / "main.py") and None, name="moves")
    tracked(repo, moves, rewrites("edit", 4))()
    assert texts(repo) == {"main.py": numbered(20).replace("line 4\n", "edit\n")}


@pytest.mark.parametrize("fix", ["order", "code"])
def test_a_conflict_names_both_steps_and_the_lines_and_a_fix_resumes(repo, fix):
    def sets(name, **options):
        def body(ctx):
            lines = (ctx.workdir / "app.py").read_text().splitlines(keepends=True)
            (ctx.workdir / "app.py").write_text("".join([*lines[:6], f"{name}\n", *lines[7:]]))

        return step(body, name=name, **options)

    bystander = rewrites("b", 18)
    with pytest.raises(FileConflictError) as conflict:
        tracked(repo, sets("a"), bystander, sets("c"), adds("end", after=["a", "b", "c"]))()
    assert (conflict.value.steps, conflict.value.path) == (("a", "c"), "app.py")
    assert "At line 7, a has:\n    a\nAt line 7, c has:\n    c\nOrder them with after=" in str(conflict.value)
    assert (open_run("last").status, texts(repo)) == ("failed", {"app.py": numbered(20)})

    fixed = sets("c", after="a") if fix == "order" else rewrites("c", 1)
    run = resume(tracked(repo, sets("a"), bystander, fixed, adds("end", after=["a", "b", "c"])), "last")
    assert statuses(run) == {"a": "restored", "b": "restored", "c": "done", "end": "done"}
    words = [line for line in texts(repo)["app.py"].splitlines() if not line.startswith("line")]
    assert words == (["c", "b", "end"] if fix == "order" else ["c", "a", "b", "end"])


@pytest.mark.parametrize(
    "other",
    [
        lambda folder: (folder / "app.py").unlink(),
        lambda folder: write(folder, {"app.py": b"\0binary"}),
        lambda folder: write(folder, {"new/inside": ""}),
    ],
)
def test_other_kinds_of_conflict_name_the_file(repo, other):
    first = step(lambda ctx: write(ctx.workdir, {"app.py": "rewritten", "new": "a file"}) and None, name="a")
    with pytest.raises(
        FileConflictError, match=r"'a' and 'b' run in parallel and both change (app.py|new)\."
    ):
        tracked(repo, first, step(lambda ctx: other(ctx.workdir) and None, name="b"))()


def test_a_fan_out_holds_no_more_folders_than_its_concurrency_and_items_see_nothing_of_each_other(repo):
    @step(for_each="names", concurrency=3)
    def make(ctx):
        seen = sorted(os.listdir(ctx.workdir))
        write(ctx.workdir, {f"{ctx.item}/module.py": ctx.item, "__pycache__/x.pyc": "", "empty/.env": ""})
        home = ctx.workdir.parents[2]
        return [seen, len([*home.glob("steps/*"), *home.glob("spare/*")])]

    names = [f"item{number}" for number in range(12)]
    run = tracked(repo, make, initial={"names": names})()
    assert all(
        seen == [".git", "app.py"] and folders <= 4 for seen, folders in run.state["make"]
    )  # One may be moving.
    assert texts(repo) == {"app.py": numbered(20), **{f"{name}/module.py": name for name in names}}


def test_a_private_folder_has_one_path_through_retries_and_resumes(repo, said, get_back):
    switch, places = Switch(), []

    @step(retries=1)
    def flaky(ctx):
        places.append(ctx.workdir)
        append(ctx.workdir / "app.py", "flaky\n")
        switch.check()

    flow = tracked(repo, flaky, adds("other", to="other.py"))
    failed(flow)
    assert texts(get_back(said("is set aside")))["app.py"].endswith("line 20\nflaky\n")
    switch.broken = False
    resume(flow, "last")
    assert (len(places), len(set(places)), places[0].name, places[0].exists()) == (3, 1, "repo", False)
    assert texts(repo) == {"app.py": numbered(20) + "flaky\n", "other.py": "other\n"}


def test_a_rerun_of_one_branch_keeps_the_other_and_an_edit_of_it(repo):
    flow = tracked(repo, adds("a", to="a.py"), adds("b", to="b.py"), adds("end", after=["a", "b"]))
    first = flow()
    append(repo / "b.py", "mine\n")
    expected = texts(repo)
    assert statuses(rerun(flow, first.id, from_step="a")) == {"a": "done", "b": "restored", "end": "done"}
    assert texts(repo) == expected


def test_extractors_and_watch_use_the_private_folder(repo):
    switch = Switch()
    models = adds("models", "class Order: ...", to="models.py", extract=python_symbols("models.py"))
    api = step(lambda ctx: {"told": ctx.results.prompt}, name="api", after="models", watch="*.py")
    flow = tracked(repo, models, api, adds("docs", to="docs.py", then=switch.check))
    assert "Order" in failed(flow).state["told"]
    switch.broken = False
    assert statuses(resume(flow, "last")) == {"models": "restored", "docs": "done", "api": "restored"}


def test_loops_and_nested_pipelines_go_on_from_their_own_files(repo):
    @pipeline(steps=[adds("one", to="inner.py"), adds("two", to="inner.py", after="one")])
    def inner(): ...

    @step(until=lambda state: state["lines"] == 3, max_rounds=5)
    def loop(ctx):
        append(ctx.workdir / "loop.py", "round\n")
        return {"lines": len((ctx.workdir / "loop.py").read_text().split())}

    tracked(repo, nested(inner), loop)()
    assert texts(repo) == {"app.py": numbered(20), "inner.py": "one\ntwo\n", "loop.py": "round\n" * 3}


def test_git_shows_a_step_its_own_changes_in_a_private_folder(repo):
    write(repo, {".gitignore": "data/\n", "data/rows.csv": ""})

    @step(after="first")
    def edits(ctx):
        write(ctx.workdir, {"app.py": "changed\n", "new.py": ""})
        return {"status": git(ctx.workdir, "status", "--porcelain").splitlines()}

    run = tracked(repo, adds("first", to="first.py"), edits, adds("other", to="other.py"))()
    assert run.state["status"] == [" M app.py", "?? new.py"]


def test_a_change_to_the_real_folder_is_reported_and_kept(repo, said):
    strays = step(lambda ctx: append(repo / "stray.txt", "stray"), name="strays")
    tracked(repo, strays, adds("other"))()
    assert "stray.txt" in said("The real work folder changed while")
    assert texts(repo) == {"app.py": numbered(20) + "other\n", "stray.txt": "stray"}


def test_ignored_files_are_usable_and_untracked_outputs_are_kept_and_named(repo, said):
    files = {".gitignore": "data/\nbuild/\n", "data/rows.csv": "1,2", "build/old": "", ".env": "KEY=1"}
    write(repo, {**files, "node_modules/left-pad/index.js": "pad", "packages/ui/index.js": "old"})
    (repo / "node_modules/@own").mkdir()
    (repo / "node_modules/@own/ui").symlink_to("../../packages/ui")

    @step
    def builds(ctx):
        write(ctx.workdir, {"packages/ui/index.js": "new", "build/app.bin": "built"})
        paths = ["data/rows.csv", ".env", "node_modules/left-pad/index.js", "node_modules/@own/ui/index.js"]
        return {"read": [(ctx.workdir / path).read_text() for path in paths]}

    assert tracked(repo, builds, adds("other"))().state["read"] == ["1,2", "KEY=1", "pad", "new"]
    kept = re.fullmatch(r".* builds made: build/app.bin. They are kept in (.*)\.", said("untracked files"))
    assert texts(Path(kept[1])) == {"build/app.bin": "built"}
    assert (os.listdir(repo / "build"), (repo / "data/rows.csv").read_text()) == (["old"], "1,2")


FINDER = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, {real!r} + "/shop/__init__.py") if name == "shop" else None

sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder"])
def test_programs_run_there_import_the_copy_under_an_editable_install(repo, install):
    write(repo, {"src/shop/__init__.py": "", "src/shop/prices.py": "TAX = 'old'"})
    venv.create(repo / ".venv", symlinks=True)
    [packages] = repo.glob(".venv/lib/*/site-packages")
    code = "import installed, shop.prices; print(shop.prices.TAX)"
    write(packages, {"installed.py": "", "finder.py": FINDER.format(real=str(repo / "src"))})
    write(packages, {"shop.pth": str(repo / "src") if install == "path" else "import finder"})
    write(repo, {".venv/bin/tests": f"#!{repo}/.venv/bin/python\n{code}"}).joinpath(".venv/bin/tests").chmod(
        0o755
    )

    def output(*command, cwd, env=None):
        return subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True).stdout.strip()

    @step
    def edits(ctx):
        write(ctx.workdir, {"src/shop/prices.py": "TAX = 'the copy'"})
        answers = [
            output(".venv/bin/python", "-c", code, cwd=ctx.workdir),
            output(".venv/bin/tests", cwd=ctx.workdir, env={}),
            output(repo / ".venv/bin/tests", cwd=ctx.workdir / "src"),  # As when it is activated.
            output(repo / ".venv/bin/tests", cwd=repo),
        ]
        return {"answers": answers}

    assert tracked(repo, edits, adds("other"))().state["answers"] == ["the copy"] * 3 + ["old"]


def test_a_systems_own_sitecustomize_still_runs(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "site", {"sitecustomize.py": "print('ours')"})))
    runs = step(
        lambda ctx: {"said": subprocess.check_output([sys.executable, "-c", ""], text=True)}, name="runs"
    )
    assert tracked(repo, runs, adds("other"))().state["said"] == "ours\n"


@pytest.mark.slow
def test_a_process_pool_works(repo):
    steps = [adds("first"), rewrites("a", 2, after="first"), rewrites("b", 15, after="first")]
    flow = tracked(
        repo, *steps, adds("end", after=["a", "b"]), task_runner=ProcessPoolTaskRunner(max_workers=2)
    )
    first = flow()
    expected = numbered(20).replace("line 2\n", "a\n").replace("line 15\n", "b\n") + "first\nend\n"
    assert texts(repo) == {"app.py": expected}
    rerun(flow, first.id, from_step="a")
    assert texts(repo) == {"app.py": expected}
