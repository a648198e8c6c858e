"""`when`, `if_exhausted`, and nested pipelines that fan out or append."""

import pytest

from prefect_agentcore import nested, open_run, pipeline, rerun, resume, step
from prefect_agentcore.errors import DeclarationError, RunWaiting, StepFailedError
from tests.support.agents import failing
from tests.support.pipelines import Switch, flow_of, statuses


def notes(name, **options):
    return step(lambda ctx: ctx.state.append("ran", name), name=name, **options)


def kind_is(kind):
    return lambda state: state["kind"] == kind


BRANCHES = [
    notes("check", when=kind_is("refund")),
    notes("send_refund", after="check"),
    notes("answer", when=kind_is("question")),
    notes("close", after=["send_refund", "answer"]),
]


@pytest.mark.parametrize(
    ("kind", "ran"),
    [("refund", ["check", "send_refund", "close"]), ("question", ["answer", "close"]), ("spam", [])],
)
def test_a_step_is_taken_if_its_when_holds_and_any_parent_was_taken(kind, ran):
    run = flow_of(*BRANCHES, initial={"kind": kind, "ran": []})()
    assert run.state["ran"] == ran
    assert {name for name, status in statuses(run).items() if status != "skipped"} == set(ran)
    if kind == "spam":
        assert "`when` is false" in run.steps["check"].reason
        assert "no step before it" in run.steps["send_refund"].reason


def test_a_step_that_skip_when_skips_still_leads_on():
    steps = notes("a", skip_when=lambda state: True), notes("b", after="a")
    assert flow_of(*steps)().state["ran"] == ["b"]


def test_a_rerun_with_another_value_takes_the_other_branch():
    flow = flow_of(
        notes("start"),
        *(notes(kind, after="start", when=kind_is(kind)) for kind in "ab"),
        initial={"kind": "a"},
    )
    second = rerun(flow, flow().id, from_step="b", state={"kind": "b"})
    assert (second.state["ran"], statuses(second)) == (
        ["start", "b"],
        {"start": "restored", "a": "skipped", "b": "done"},
    )


def test_a_resume_keeps_a_choice_until_its_code_changes(tmp_path):
    switch = Switch()
    end = step(switch.check, name="end", after=["make", "other"])

    def flow(when):
        make = step(lambda ctx: {"made": (ctx.workdir / "out").write_text("x")}, name="make", when=when)
        return flow_of(make, notes("other"), end)

    once = flow(lambda state: not (tmp_path / "out").exists())
    with pytest.raises(RuntimeError):
        once()
    with pytest.raises(RuntimeError):
        resume(once, "last")
    assert statuses(open_run("last"))["make"] == "restored"

    switch.broken = False
    run = resume(flow(lambda state: False), "last")
    assert (statuses(run)["make"], "made" in run.state) == ("skipped", False)


def test_adding_a_when_that_holds_makes_nothing_stale():
    end = step(Switch().check, name="end", after="a")
    with pytest.raises(RuntimeError):
        flow_of(notes("a"), end)()
    with pytest.raises(RuntimeError):
        resume(flow_of(notes("a", when=lambda state: True), end), "last")
    assert statuses(open_run("last"))["a"] == "restored"


@pytest.mark.parametrize("optional", [False, True])
def test_a_when_that_raises_fails_its_step(optional):
    flow = flow_of(notes("a", when=lambda state: state["typo"], optional=optional), notes("b", after="a"))
    if optional:
        assert flow().state["ran"] == ["b"]
    else:
        with pytest.raises(KeyError):
            flow()
        fixed = flow_of(notes("a", when=lambda state: True), notes("b", after="a"))
        assert (statuses(open_run("last"))["a"], resume(fixed, "last").state["ran"]) == ("failed", ["a", "b"])


def test_groups_and_nested_pipelines_can_be_branches():
    @pipeline(steps=[notes("inner", when=lambda state: False)])
    def child(): ...

    never = lambda state: False  # noqa: E731
    steps = [notes("each", for_each="missing", when=never), nested(child), notes("after", after="child")]
    assert statuses(flow_of(*steps)()) == {
        "each": "skipped",
        "child/inner": "skipped",
        "child": "done",
        "after": "done",
    }


def test_a_loop_may_go_on_with_what_there_is_and_a_resume_may_give_it_more_rounds():
    switch = Switch()

    def flow(rounds):
        loop = notes(
            "loop", until=lambda state: len(state["ran"]) == 3, max_rounds=rounds, if_exhausted="continue"
        )
        return flow_of(loop, step(switch.check, name="end", after=loop))

    with pytest.raises(RuntimeError):
        flow(2)()
    assert "used up its 2 rounds" in open_run("last").steps["loop"].reason
    switch.broken = False
    run = resume(flow(5), "last")
    assert (run.state["ran"], run.steps["loop"].reason) == (["loop"] * 3, None)


def researcher(ran, then=lambda question: None, **options):
    @step(**options)
    def search(ctx):
        ran.append(f"search {ctx.state['question']}")
        return {"hits": ctx.state["question"].upper()}

    @step(after=search)
    def read(ctx):
        ran.append(f"read {ctx.state['question']}")
        then(ctx)
        ctx.state.append("notes", ctx.state["hits"], ctx.state["depth"])

    @pipeline(steps=[search, read])
    def research(question: str, depth: int):
        return {"question": question, "depth": depth}

    return research


def fanned_out(child, **options):
    each = nested(child, for_each="questions", item="question", inputs=["depth"], **options)
    return flow_of(each, initial={"questions": ["a", "b/c", "d"], "depth": 1, "notes": ["mine"]})


@pytest.mark.slow
def test_each_item_gives_its_outputs_and_adds_to_a_list():
    run = fanned_out(researcher([]), outputs=["hits"], appends=["notes"])()
    assert run.state["research"] == [{"hits": "A"}, {"hits": "B/C"}, {"hits": "D"}]
    assert run.state["notes"] == ["mine", "A", 1, "B/C", 1, "D", 1]
    assert list(run.steps)[:3] == ["research[a]/search", "research[a]/read", "research[a]"]


@pytest.mark.slow
def test_each_item_resumes_and_reruns_by_itself():
    ran, fail = [], failing()
    flow = fanned_out(researcher(ran, lambda ctx: ctx.state["question"] == "d" and fail()), outputs=["hits"])
    with pytest.raises(RuntimeError):
        flow()
    assert statuses(open_run("last"))["research[d]"] == "failed"
    ran.clear()
    run = resume(flow, "last")
    rerun(flow, run.id, from_step="research[a]/read")
    assert ran == ["read d", "read a"]


@pytest.mark.slow
def test_each_item_asks_for_itself():
    flow = fanned_out(researcher([], lambda ctx: ctx.ask("go", "Go?")))
    with pytest.raises(RunWaiting):
        flow()
    with pytest.raises(RunWaiting) as waiting:
        resume(flow, "last", answers={"research[a]/read:go": True})
    assert [each.step for each in waiting.value.run.questions] == ["research[b/c]/read", "research[d]/read"]


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [{"optional": True}, {"max_failures": 1}])
def test_a_failed_item_can_be_left_out_and_retried(tolerance):
    ran, fail = [], failing()
    child = researcher(ran, lambda ctx: ctx.state["question"] == "a" and fail())
    flow = fanned_out(child, outputs=["hits"], **tolerance)
    run = flow()
    assert (len(run.state["research"]), run.steps["research"].reason) == (2, "1 of its 3 items failed: a.")
    ran.clear()
    assert (len(resume(flow, run.id, retry_failed=True).state["research"]), ran) == (3, ["read a"])


@pytest.mark.slow
def test_parallel_nested_pipelines_add_to_one_list():
    child = researcher([])
    steps = (nested(child, name=n, inputs={"question": n, "depth": "depth"}, appends=["notes"]) for n in "xy")
    assert flow_of(*steps, initial={"x": "p", "y": "q", "depth": 0})().state["notes"] == ["P", 0, "Q", 0]


@pytest.mark.slow
def test_appending_what_is_no_list_names_the_key():
    with pytest.raises(StepFailedError, match="need a list for 'hits', and got a str"):
        fanned_out(researcher([]), appends=["hits"])()


def test_items_without_a_name_cannot_have_effects():
    each = nested(researcher([], idempotent=False), for_each="questions", item="question", inputs=["depth"])
    with pytest.raises(StepFailedError, match="need a key="):
        flow_of(each, initial={"questions": [{}], "depth": 1})()


def test_bad_combinations_fail_at_import_with_every_fault():
    child = researcher([])
    steps = [
        notes("a", when=True, if_exhausted="continue", max_failures=2, rate_limit=5),
        notes(
            "b", for_each="x", max_failures=1.5, optional=True, until=bool, max_rounds=1, if_exhausted="go"
        ),
        nested(child, name="c", item="question", inputs=["question", "depth"], outputs=["n"], appends=["n"]),
        nested(child, name="d", for_each="x", inputs=["depth"], appends=["d"], rate_limit="openai"),
        nested(child, name="e", for_each="x", item="depth", inputs=["question", "depth"], appends="notes"),
    ]
    with pytest.raises(DeclarationError) as error:
        flow_of(*steps)
    expected = {
        "a": [
            "when must be",
            "if_exhausted needs until",
            "max_failures needs for_each",
            "rate_limit must be",
        ],
        "b": ["if_exhausted must be", "a share below 1", "optional excuses", "both for_each and until"],
        "c": ["item needs for_each", "both outputs and appends"],
        "d": ["'rate_limit' is not an option", "cannot be in appends", "inputs and item='item' do not fit"],
        "e": ["appends must be a list", "cannot be in inputs"],
    }
    for name, faults in expected.items():
        own = [fault for fault in error.value.faults if fault.startswith(f"Step {name!r}")]
        assert (len(own), [words for words in faults if words not in " ".join(own)]) == (len(faults), [])


def test_a_branch_that_has_had_its_effect_says_so_when_it_is_no_longer_taken():
    flow = flow_of(notes("a", when=kind_is("a"), idempotent=False), notes("b"), initial={"kind": "a"})
    second = rerun(flow, flow().id, from_step="b", state={"kind": "b"})
    assert "what it did then is not undone" in second.steps["a"].reason
