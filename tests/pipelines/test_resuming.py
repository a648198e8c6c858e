import json
import time

import pytest

from prefect_agentcore import open_run, pipeline, resume, step
from prefect_agentcore.errors import RecordError, RunNotFoundError, RunRefusedError
from tests.support.pipelines import Switch, flow_of, last_flow_run_id, statuses, task_runs


def failed(flow, *arguments):
    with pytest.raises(RuntimeError, match="switch"):
        flow(*arguments)
    return open_run("last")


def test_a_flow_retry_restores_finished_steps_and_does_not_call_the_function_again():
    ran = []

    @step
    def first(ctx):
        ran.append(ctx.state["now"])

    @step(after=first)
    def second(ctx):
        ran.append("second")
        if ran.count("second") == 1:
            raise RuntimeError

    @pipeline(steps=[first, second], retries=1)
    def retried():
        return {"now": time.time()}

    run = retried()
    assert ran == [run.state["now"], "second", "second"]
    assert statuses(run) == {"first": "restored", "second": "done"}


def test_a_resume_keeps_the_id_and_shows_restored_tasks_with_their_edges():
    switch = Switch()
    skipped = step(lambda ctx: 1 / 0, name="skipped", skip_when=lambda state: switch.broken)
    excused = step(switch.check, name="excused", optional=True)
    flow = flow_of(
        step(lambda ctx: {"a": 1}, name="a"), skipped, excused, step(switch.check, name="b", after="a")
    )
    first = failed(flow)
    switch.broken = False
    run = resume(flow, first.id[:8])

    assert (run.id, run.name, run.status) == (first.id, first.name, "done")
    assert statuses(run) == {"a": "restored", "skipped": "skipped", "excused": "failed", "b": "done"}
    tasks = task_runs(last_flow_run_id(run), 4)
    assert tasks["a"].state.name == "Restored"
    assert [edge.id for edge in tasks["b"].task_inputs["after"]] == [tasks["a"].id]
    assert open_run(last_flow_run_id(run)).id == open_run(first.name).id == first.id
    assert last_flow_run_id(resume(flow, run.id)) == last_flow_run_id(run)


@pytest.mark.slow
def test_more_than_a_hundred_restored_steps_show_as_one_task():
    switch = Switch()
    each = step(lambda ctx: ctx.item, name="each", for_each="n")
    flow = flow_of(each, step(switch.check, after=each), initial={"n": [*range(101)]})
    failed(flow)
    switch.broken = False
    run = resume(flow, "last")
    assert set(task_runs(last_flow_run_id(run), 2)) == {"check", "101 restored steps"}
    assert run.state["each"] == [*range(101)]


def test_a_step_added_or_removed_leaves_the_others_restored_and_in_order():
    switch = Switch()
    a, b, new = (
        step(lambda ctx, name=name: ctx.state.append("log", name), name=name) for name in ("a", "b", "new")
    )
    failed(flow_of(a, b, step(switch.check, after=b)))
    switch.broken = False
    run = resume(flow_of(new, b, step(switch.check, after=b)), "last")
    assert statuses(run) == {"new": "done", "b": "restored", "check": "done"}
    assert open_run(run.id).state == run.state == {"log": ["new", "b"]}


def test_another_pipeline_or_explicit_version_is_refused_before_any_work():
    broken = step(Switch().check)
    run = failed(flow_of(broken, version="1"))
    with pytest.raises(RunRefusedError, match="of pipeline 'under-test', not 'other'"):
        resume(flow_of(broken, name="other", version="1"), run.id)
    with pytest.raises(RunRefusedError, match="version='1'.*version='2'"):
        resume(flow_of(broken).with_options(version="2"), run.id)
    with pytest.raises(RunRefusedError, match="no parameter 'extra'"):
        resume(flow_of(broken, version="1"), run.id, parameters={"extra": 1})
    assert last_flow_run_id(open_run(run.id)) == run.id


def test_an_unknown_or_ambiguous_name_is_refused():
    flow = flow_of(step(lambda ctx: None, name="a"), flow_run_name="nightly")
    flow(), flow()
    with pytest.raises(RunNotFoundError, match="fits 2 runs"):
        resume(flow, "nightly")
    for name in ("nope", "", "../x"):
        with pytest.raises(RunNotFoundError, match="No run goes by"):
            resume(flow, name)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:20], "corrupt"),
        (lambda text: "", "corrupt"),
        (lambda text: json.dumps({"format": 1}), "corrupt"),
        (lambda text: json.dumps({**json.loads(text), "format": 3}), "format 3.*Upgrade"),
    ],
)
@pytest.mark.parametrize("pattern", ["run.json", "*.finished.json"])
def test_a_damaged_record_is_named_and_never_read_as_empty(default_store, damage, message, pattern):
    flow = flow_of(step(Switch().check))
    failed(flow)
    path = next(default_store.rglob(pattern))
    path.write_text(damage(path.read_text()))
    with pytest.raises(RecordError, match=message) as caught:
        resume(flow, "last")
    assert path.name in str(caught.value)


def test_a_changed_parameter_runs_again_only_the_steps_that_read_it():
    switch = Switch()
    steps = [
        step(lambda ctx: {"loud": ctx.state["word"].upper()}, name="reads"),
        step(lambda ctx: {"other": ctx.state["fixed"]}, name="ignores"),
        step(switch.check, after=["reads", "ignores"]),
    ]

    @pipeline(steps=steps)
    def shout(word: str, /, *, fixed: int = 1):
        return {"word": word, "fixed": fixed}

    failed(shout, "a")
    switch.broken = False
    run = resume(shout, "last", parameters={"word": "b"})
    assert statuses(run) == {"reads": "done", "ignores": "restored", "check": "done"}
    assert (run.state["loud"], run.steps["reads"].reason) == ("B", "It was stale: state['word'] changed.")


def test_a_resume_goes_back_to_the_runs_work_folder(tmp_path, monkeypatch):
    switch = Switch()
    (folder := tmp_path / "work").mkdir()
    flow = flow_of(step(lambda ctx: switch.check() or {"at": ctx.workdir}, name="where"))
    monkeypatch.chdir(folder)
    failed(flow)
    monkeypatch.chdir(tmp_path)
    switch.broken = False
    folder.rmdir()
    with pytest.raises(RunRefusedError, match="work folder"):
        resume(flow, "last")
    folder.mkdir()
    assert resume(flow, "last").state["at"] == str(folder)


def test_a_non_idempotent_step_never_runs_twice_unless_forced():
    switch, sent = Switch(), []

    @step(idempotent=False)
    def email(ctx):
        sent.append(1)
        switch.check()

    flow = flow_of(email, retries=1)
    with pytest.raises(RunRefusedError, match="not idempotent.*\n.*--force"):
        flow()
    with pytest.raises(RunRefusedError):
        resume(flow, "last", force=True)
    assert len(sent) == 2  # The force did not carry over to Prefect's retry.
    switch.broken = False
    assert resume(flow, "last", force=True).status == "done"
