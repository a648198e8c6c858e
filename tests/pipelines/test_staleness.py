import logging
import runpy

import pytest

from prefect_agentcore import resume, step
from prefect_agentcore.errors import RunRefusedError
from tests.support.pipelines import Switch, flow_of, statuses, write_script


def interrupted(*steps):
    """Run `steps` up to a failure after them all. Gives a function that finishes the run."""
    switch = Switch()
    flow = flow_of(*steps, step(switch.check, name="last", after=steps))
    with pytest.raises(RuntimeError, match="switch"):
        flow()
    switch.broken = False
    return lambda **options: resume(flow, "last", **options)


@pytest.fixture
def base(tmp_path):
    (path := tmp_path / "base.py").write_text("one")
    return path


def read_base(ctx):
    return {"text": (ctx.workdir / "base.py").read_text()}


@pytest.mark.slow
def test_a_stale_step_runs_again_with_its_descendants_and_says_why(base, caplog):
    finish = interrupted(
        step(read_base, name="risks", watch="*.py"),
        step(lambda ctx: None, name="child", after="risks"),
        step(lambda ctx: None, name="sibling", watch="*.md"),
    )
    base.write_text("two")
    with caplog.at_level(logging.INFO):
        run = finish()
    assert statuses(run) == {"risks": "done", "sibling": "restored", "child": "done", "last": "done"}
    assert run.state["text"] == "two"
    assert "risks is stale: base.py changed" in caplog.text


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda base: base.with_name("new.py").touch(), "done"),
        (lambda base: base.unlink(), "done"),
        (lambda base: base.write_text("one"), "restored"),
        (lambda base: base.with_name("notes.txt").touch(), "restored"),
    ],
)
def test_only_content_that_the_globs_cover_counts(base, change, status):
    finish = interrupted(step(lambda ctx: None, name="watcher", watch="*.py"))
    change(base)
    assert finish().steps["watcher"].status == status


@pytest.mark.parametrize(("edit_afterwards", "status"), [(False, "restored"), (True, "done")])
def test_the_runs_own_edits_are_not_staleness(base, edit_afterwards, status):
    def edit(text):
        return lambda ctx: base.write_text(text) and None

    finish = interrupted(
        step(read_base, watch="*.py"),
        step(edit("two"), name="fix", after="read_base"),
        step(edit("three"), name="format", after="fix"),
    )
    if edit_afterwards:
        base.write_text("four")
    assert finish().steps["read_base"].status == status


def test_a_stale_non_idempotent_step_keeps_its_result_until_it_is_forced(base):
    finish = interrupted(step(read_base, watch="*.py", idempotent=False))
    base.write_text("two")
    with pytest.raises(RunRefusedError, match="has run. It was stale: base.py changed") as refused:
        finish()
    assert refused.value.__notes__[0].endswith(" --force")
    base.write_text("one")
    assert finish().steps["read_base"].status == "restored"


def test_a_checkpoint_of_stale_work_is_dropped(base):
    switch = Switch()

    @step(watch="*.py")
    def long(ctx):
        ctx.state.append("texts", base.read_text())
        ctx.checkpoint()
        switch.check()

    with pytest.raises(RuntimeError):
        flow_of(long)()
    switch.broken = False
    base.write_text("two")
    assert resume(flow_of(long), "last").state == {"texts": ["two"]}


SCRIPT = """
    import os, time
    from prefect_agentcore import pipeline, step

    PROMPT = "Be brief."
    STARTED = time.time()
    UNUSED = 1

    def ask():
        return PROMPT if STARTED else None

    def make(name, factor):
        return step(lambda ctx: {name: 2 * factor}, name=name)

    @step(retries=0)
    def first(ctx):
        return {"answer": ask()}

    @step(after=["first", "made"])
    def last(ctx):
        assert not os.path.exists("broken")

    @pipeline(steps=[first, make("made", 1), last])
    def edited():
        pass
"""


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("UNUSED = 1", "UNUSED = 22  # A comment.\n\n", None),
        ("retries=0", "retries=3, tags=['x']", None),
        ('return {"answer": ask()}', '"Asks."; return {"answer" :  ask( )}', None),
        ('{"answer": ask()}', '{"answer": ask() + "!"}', "first"),
        ("Be brief.", "Be very thorough.", "first"),
        ("else None", "else 'never'", "first"),
        ("retries=0", "version='second'", "first"),
        ('"made", 1)', '"made", 100)', "made"),
    ],
)
def test_the_fingerprint_sees_code_and_prompts_but_not_layout_or_the_module_name(tmp_path, old, new, stale):
    script = write_script(tmp_path / "edited.py", SCRIPT)
    (tmp_path / "broken").touch()
    with pytest.raises(AssertionError):
        runpy.run_path(str(script), run_name="__main__")["edited"]()
    (tmp_path / "broken").unlink()
    assert old in SCRIPT
    write_script(script, SCRIPT.replace(old, new))
    run = resume(runpy.run_path(str(script), run_name="imported")["edited"], "last")
    assert [name for name in ("first", "made") if run.steps[name].status == "done"] == [
        *filter(None, [stale])
    ]
