import threading
import time

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from prefect_agentcore import RunWaiting, nested, open_run, pipeline, resume, step
from prefect_agentcore.errors import StepFailedError
from tests.support.pipelines import Switch, bundles, flow_of, statuses, task_runs


def test_items_are_tasks_whose_returns_are_collected_in_item_order():
    @step(for_each="files")
    def review(ctx):
        time.sleep(0.2 if ctx.item == "src/a.py" else 0)
        assert ctx.state["review"] == []
        ctx.state.merge("sizes", {ctx.item: len(ctx.item)})
        return ctx.item.upper()

    report = step(lambda ctx: {"report": ctx.state["review"]}, name="report", after=review)
    run = flow_of(review, report, initial={"files": ["src/a.py", "b.py"]})()
    assert run.state["report"] == ["SRC/A.PY", "B.PY"]
    assert run.state["sizes"] == {"src/a.py": 8, "b.py": 4}
    assert list(run.steps) == ["review[src/a.py]", "review[b.py]", "review", "report"]
    assert len(task_runs(run.id, 3)["report"].task_inputs["after"]) == 2
    assert run.log.element_provenance("review", 1).runtime_stage_id == "review[b.py]"


def test_no_more_items_run_at_once_than_the_limit():
    pair, running, peaks = threading.Barrier(2, timeout=60), [], []

    def work(ctx):
        running.append(ctx.item)
        peaks.append(len(running))
        pair.wait()
        time.sleep(0.05)
        running.remove(ctx.item)

    flow_of(step(work, for_each="n", concurrency=2), initial={"n": [*range(6)]})()
    assert max(peaks) == 2


@pytest.mark.parametrize(
    ("items", "key", "labels"),
    [
        ([], None, []),
        ([{"id": "x"}, {"id": "y"}], None, ["each[0]", "each[1]"]),
        ([{"id": "x"}, {"id": "y"}], lambda item: item["id"], ["each[x]", "each[y]"]),
    ],
)
def test_an_item_is_named_by_its_key_or_its_position(items, key, labels):
    run = flow_of(
        step(lambda ctx: ctx.item, name="each", for_each="items", key=key), initial={"items": items}
    )()
    assert (list(run.steps), run.state["each"]) == ([*labels, "each"], items)


@pytest.mark.parametrize(
    ("initial", "message"),
    [({"items": ["a", "a"]}, "have the key 'a'"), ({"items": "ab"}, "holds a str"), ({}, "is not set")],
)
def test_a_fan_out_refuses_what_it_cannot_name(initial, message):
    with pytest.raises(StepFailedError, match=message):
        flow_of(step(lambda ctx: 1 / 0, name="each", for_each="items"), initial=initial)()
    assert statuses(open_run("last")) == {"each": "failed"}


def test_a_resume_runs_only_the_items_that_did_not_finish():
    switch, ran = Switch(), []

    @step(for_each="items")
    def each(ctx):
        ran.append(ctx.item)
        if ctx.item == 2:
            switch.check()
        return ctx.item * 10

    flow = flow_of(each, initial={"items": [1, 2, 3]})
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    assert resume(flow, "last").state["each"] == [10, 20, 30]
    assert sorted(ran) == [1, 2, 2, 3]


@pytest.mark.slow
def test_a_failed_optional_item_leaves_no_element():
    run = flow_of(
        step(lambda ctx: 6 // ctx.item, name="each", for_each="n", optional=True), initial={"n": [1, 0, 2]}
    )()
    assert (run.state["each"], run.steps["each[0]"].status) == ([6, 3], "failed")


def test_a_groups_guard_is_asked_once_even_across_a_resume(tmp_path):
    switch = Switch()

    @step(for_each="items", concurrency=1, skip_when=lambda state: (tmp_path / "out").exists())
    def each(ctx):
        (tmp_path / "out").touch()
        if ctx.item == 2:
            switch.check()
        return ctx.item

    flow = flow_of(each, initial={"items": [1, 2]})
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    assert resume(flow, "last").state["each"] == [1, 2]
    assert statuses(flow()) == {"each": "skipped"}


def counting(max_rounds, **options):
    def fix(ctx):
        ctx.state.append("rounds", [ctx.round, len(ctx.state.get("rounds", []))])

    return step(fix, until=lambda state: len(state["rounds"]) == 3, max_rounds=max_rounds, **options)


def test_each_round_has_its_own_identity_and_sees_the_one_before():
    run = flow_of(counting(5))()
    assert run.state["rounds"] == [[1, 0], [2, 1], [3, 2]]
    assert list(run.steps) == ["fix#1", "fix#2", "fix#3", "fix"]


def test_a_loop_that_uses_up_its_rounds_fails_and_goes_on_when_given_more():
    with pytest.raises(StepFailedError, match="used up its 2 rounds"):
        flow_of(counting(2))()
    run = resume(flow_of(counting(3)), "last")
    assert statuses(run) == {"fix#1": "restored", "fix#2": "restored", "fix#3": "done", "fix": "done"}


def test_an_optional_loop_that_uses_up_its_rounds_keeps_them():
    last = step(lambda ctx: {"count": len(ctx.state["rounds"])}, name="last", after="fix")
    run = flow_of(counting(2, optional=True), last)()
    assert (run.state["count"], run.steps["fix"].status) == (2, "failed")


def test_a_condition_that_looks_at_files_does_not_cut_off_recorded_rounds(tmp_path):
    switch = Switch()

    @step(until=lambda state: (tmp_path / "fixed").exists(), max_rounds=5)
    def fix(ctx):
        ctx.state.append("rounds", ctx.round)
        if ctx.round == 3:
            (tmp_path / "fixed").touch()

    flow = flow_of(fix, step(switch.check, after=fix))
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    assert resume(flow, "last").state["rounds"] == [1, 2, 3]


def design_pipeline(second=lambda ctx: None):
    @step
    def screens(ctx):
        assert dict(ctx.state) == {"topic": ctx.state["topic"]}
        return {"screens": f"screens for {ctx.state['topic']}", "scratch": 1}

    @pipeline(steps=[screens, step(second, name="polish", after=screens)])
    def design(topic: str):
        return {"topic": topic}

    return design


def test_a_nested_pipeline_is_a_subflow_with_a_state_of_its_own():
    first = step(lambda ctx: {"subject": "orders"}, name="first")
    design = nested(design_pipeline(), after=first, inputs={"topic": "subject"}, outputs=["screens"])
    last = step(lambda ctx: {"keys": sorted(ctx.state)}, name="last", after=design)
    run = flow_of(first, design, last)()

    assert run.state == {"subject": "orders", "screens": "screens for orders", "keys": ["screens", "subject"]}
    labels = [bundle["stage"] for bundle in bundles(run)]
    assert labels == [
        "(input)",
        "first",
        "design/(input)",
        "design/screens",
        "design/polish",
        "design",
        "last",
    ]
    assert [run.nested_in(index) for index in (1, 2, 4, 5)] == [(), ("design",), ("design",), ()]
    assert run.log.value_at("design/scratch") == 1

    tasks = task_runs(run.id, 4)  # Prefect adds one to track the subflow.
    assert [edge.id for edge in tasks["last"].task_inputs["after"]] == [tasks["design"].id]
    with get_client(sync_client=True) as client:
        (child,) = client.read_flow_runs(flow_run_filter=FlowRunFilter(parent_flow_run_id={"any_": [run.id]}))
    assert (child.name, child.state.name) == ("design", "Completed")
    assert set(task_runs(child.id, 2)) == {"design/screens", "design/polish"}


@pytest.mark.slow
def test_a_nested_pipeline_resumes_at_its_own_position():
    switch = Switch()
    design = nested(
        design_pipeline(switch.check), inputs=lambda state: {"topic": "x"}, outputs={"out": "screens"}
    )
    with pytest.raises(RuntimeError, match="switch"):
        flow_of(design)()
    assert statuses(open_run("last")) == {
        "design/screens": "done",
        "design/polish": "failed",
        "design": "failed",
    }
    switch.broken = False
    run = resume(flow_of(design), "last")
    assert statuses(run) == {"design/screens": "restored", "design/polish": "done", "design": "done"}
    assert run.state == {"out": "screens for x"}


def test_a_nested_pipeline_passes_its_questions_up():
    child = design_pipeline(lambda ctx: {"colour": ctx.ask("colour", "Which?", kind="text")})
    flow = flow_of(nested(child, inputs=["topic"], outputs=["colour"]), initial={"topic": "x"})
    with pytest.raises(RunWaiting) as waiting:
        flow()
    assert [question.step for question in waiting.value.run.questions] == ["design/polish"]
    assert waiting.value.run.steps["design"].status == "waiting"
    assert resume(flow, "last", answers={"colour": "red"}).state["colour"] == "red"


@pytest.mark.slow
def test_an_optional_nested_pipelines_failure_is_excused_once_and_for_all():
    switch, tries = Switch(), []
    child = design_pipeline(lambda ctx: tries.append(1) or 1 / 0)
    design = nested(child, inputs=["topic"], outputs=["screens"], optional=True)
    flow = flow_of(design, step(switch.check, after=design), initial={"topic": "x"})
    with pytest.raises(RuntimeError, match="switch"):
        flow()
    switch.broken = False
    run = resume(flow, "last")
    assert (run.state, run.steps["design"].status, tries) == ({"topic": "x"}, "failed", [1])


@pytest.mark.slow
def test_a_nested_pipeline_repeats_and_nests_further():
    @pipeline(steps=[step(lambda ctx: {"n": ctx.state["n"] + ctx.round}, name="add")])
    async def inner(n: int):
        return {"n": n}

    @pipeline(steps=[nested(inner, inputs=["n"], outputs=["n"])])
    def outer(n: int):
        return {"n": n}

    loop = nested(outer, inputs=["n"], outputs=["n"], until=lambda state: state["n"] >= 3, max_rounds=3)
    run = flow_of(loop, initial={"n": 0})()
    assert run.state == {"n": 3}
    assert run.nested_in(run.steps["outer#2/inner/add"].commit) == ("outer#2", "outer#2/inner")


def test_a_missing_output_is_named():
    with pytest.raises(StepFailedError, match="outputs of 'design' name the state key 'nope'"):
        flow_of(nested(design_pipeline(), inputs=["topic"], outputs=["nope"]), initial={"topic": "x"})()


@pytest.mark.slow
def test_a_later_attempt_starts_from_the_checkpoint():
    switch, worked = Switch(), []

    @step(retries=1)
    def long(ctx):
        for page in range(len(ctx.state.get("pages", [])), 4):
            worked.append(page)
            ctx.state.append("pages", page)
            if page == 2:
                switch.check()
            ctx.checkpoint()

    with pytest.raises(RuntimeError):
        flow_of(long)()
    assert open_run("last").state == {}
    switch.broken = False
    assert resume(flow_of(long), "last").state == {"pages": [0, 1, 2, 3]}
    assert worked == [0, 1, 2, 2, 2, 3]
