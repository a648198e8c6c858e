"""Random edits by steps and by a person."""

import itertools
import random

import pytest

from prefect_agentcore import open_run, rerun, resume, step
from prefect_agentcore.errors import FileConflictError
from prefect_agentcore.files import FileChange, Repository, StepEdit, Timeline, WorkTree
from prefect_agentcore.files._lines import merge_lines
from prefect_agentcore.runs import FileVersions, scratch_repository
from tests.support.folders import contents, numbered, texts, write
from tests.support.tracked import tracked

NAMES = ["app.py", "lib/a.py", "lib/b.py", "notes"]


def edit_at_random(folder, chance, text):
    path = folder / chance.choice(NAMES)
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    kind = chance.choice(["insert", "insert", "replace", "rewrite", "delete", "rename"])
    if kind == "delete" and lines:
        path.unlink()
    elif kind == "rename" and lines:
        (folder / "lib").mkdir(exist_ok=True)
        path.replace(folder / chance.choice(NAMES))
    else:
        at = chance.randint(0, len(lines))
        lines[at : at + (kind == "replace")] = [f"{text}\n"]
        write(folder, {path.relative_to(folder): f"{text}\n" if kind == "rewrite" else "".join(lines)})


def recoverable(run):
    """Each file of each version that `files` can export: the start, and those that were saved."""
    with scratch_repository() as repository:
        versions = FileVersions(run, repository)
        trees = [versions.timeline.start, *(saved.tree for saved in versions.saved())]
        return {
            (path, repository.content(f"{tree}:{path}")) for tree in trees for path in repository.paths(tree)
        }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_byte_that_a_person_wrote_is_ever_unrecoverable(repo, seed):
    chance, runs, written = random.Random(seed), [], set()
    will_fail = {}

    def editor(name, **options):
        def body(ctx):
            own = random.Random(f"{seed} {name} {len(runs)}")
            for _ in range(2):
                edit_at_random(ctx.workdir, own, name)
            if will_fail.pop(name, False):
                raise RuntimeError("a passing fault")

        return step(body, name=name, **options)

    steps = [editor("one"), editor("left", after="one"), editor("right", after="one")]
    flow = tracked(repo, *steps, editor("end", after=["left", "right"]), publish="none")
    for turn in range(5):
        before = contents(repo)
        for number in range(chance.randint(1, 3)):
            edit_at_random(repo, chance, f"by a person {turn}.{number}")
        written |= {(path, file[0]) for path, file in contents(repo).items() if before.get(path) != file}

        name = chance.choice(["one", "left", "right", "end"])
        will_fail[chance.choice(["one", "left", "end", "none"])] = True
        try:
            if not runs:
                flow()
            elif open_run(runs[-1]).status != "done" and chance.random() < 0.7:
                resume(flow, runs[-1], keep_files=chance.random() < 0.2)
            else:
                rerun(flow, chance.choice(runs), from_step=name)
        except (RuntimeError, FileConflictError):
            pass
        runs.append(open_run("last").id)
    assert written and written <= set().union(*(recoverable(open_run(id_)) for id_ in set(runs)))


@pytest.mark.parametrize("seed", range(4))
def test_the_fold_is_the_same_in_any_order_and_undoes_a_step_that_is_left_out(tmp_path, seed):
    chance, repository = random.Random(seed), Repository.create(tmp_path / "ours.git")
    work_tree = WorkTree.open(repository, write(tmp_path / "folder", {"app.py": numbered(40)}))
    start, edits = work_tree.snapshot().tree, {}

    def with_lines(numbers):
        lines = (f"step {n}\n" if n in numbers else f"line {n}\n" for n in range(1, 41))
        return {"app.py": "".join(lines), **{f"{n}.py": f"new {n}\n" for n in numbers}}

    for number in chance.sample(range(1, 41, 3), 3):
        write(work_tree.path, with_lines([number]))
        after = work_tree.snapshot()
        edits[number] = StepEdit(str(number), (chance.random(),), FileChange(before=start, after=after.tree))
        work_tree.check_out(after, start)

    for numbers in itertools.chain(*(itertools.permutations(edits, count) for count in (2, 3))):
        tree = Timeline(repository, start).tree([edits[number] for number in numbers])
        work_tree.check_out(work_tree.snapshot(), tree)
        assert texts(work_tree.path) == with_lines(numbers)


@pytest.mark.parametrize("seed", range(30))
def test_edits_of_different_lines_both_survive_a_merge_by_line(tmp_path, seed):
    chance, repository = random.Random(seed), Repository.create(tmp_path / "ours.git")
    owners = [chance.choice(["nobody", "loser", "winner"]) for _ in range(8)]
    edits = [chance.choice(["", f"new {n}\r\n", f"first {n}\nsecond {n}\n"]) for n in range(8)]

    def text(*editors):
        return "".join(edits[n] if owners[n] in editors else f"line {n}\n" for n in range(8)).encode()

    merged = merge_lines(repository, text(), text("loser"), text("winner"), keep_both=True)
    assert merged == (text("loser", "winner"), False)
