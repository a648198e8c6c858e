"""`run_step` and `run_pipeline`. No test here has a Prefect server."""

import asyncio
import threading

import pytest
from prefect import get_run_logger
from pydantic import BaseModel, SecretStr

from prefect_agentcore import (
    Fact,
    PermissionPolicy,
    ResultsLedger,
    RunStopped,
    RunWaiting,
    nested,
    pipeline,
    step,
)
from prefect_agentcore.agents import permit
from prefect_agentcore.errors import InvalidInputError, RunRefusedError, StateError
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.testing import run_pipeline, run_step
from tests.support.pipelines import flow_of, python, statuses, write_script


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("Prefect's client was used.")

    monkeypatch.setattr("httpx.Client.send", refuse)
    monkeypatch.setattr("httpx.AsyncClient.send", refuse)


class Plan(BaseModel):
    title: str


def test_a_step_runs_alone_on_what_it_is_given(tmp_path):
    @step(after="outline")
    async def draft(ctx, plan: Plan):
        get_run_logger().info("Drafting.")
        (ctx.workdir / "draft.md").write_text(plan.title)
        return {"told": ctx.results.prompt, "by": ctx.deps.title, "go": ctx.ask("go", "Publish?")}

    state = run_step(
        draft,
        state={"plan": Plan(title="Tides")},
        facts=[Fact(kind="route", name="GET /tides")],
        answers={"go": True},
        deps=Plan(title="the desk"),
        workdir=tmp_path,
    ).state
    assert ("GET /tides" in state["told"], state["by"], state["go"]) == (True, "the desk", True)
    assert (tmp_path / "draft.md").read_text() == "Tides"


def test_a_fan_out_runs_on_one_item_or_on_those_of_the_state():
    shout = step(lambda ctx: ctx.item.upper(), name="shout", for_each="words")
    assert run_step(shout, item="a").state["shout"] == ["A"]
    assert run_step(shout, state={"words": ["a", "b"]}).state["shout"] == ["A", "B"]


@pytest.mark.parametrize("options", [{"optional": True}, {"for_each": "items", "max_failures": 1}])
def test_a_failure_that_a_pipeline_would_excuse_is_raised(options):
    with pytest.raises(ZeroDivisionError):
        run_step(step(lambda ctx: 1 / 0, name="divide", **options), state={"items": [1]})


def test_a_nested_pipeline_is_a_step_too():
    @pipeline(steps=[step(lambda ctx: {"double": ctx.state["n"] * 2}, name="twice")])
    def doubling(n: int):
        return {"n": n}

    assert run_step(nested(doubling, inputs=["n"], outputs=["double"]), state={"n": 4}).state["double"] == 8


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (lambda ctx: None, {}, "what @step or nested"),
        (step(lambda ctx: None, name="plain"), {"item": 1}, "no for_each"),
        (step(lambda ctx: None, name="plain"), {"facts": ["GET /"]}, "takes Facts"),
    ],
)
def test_what_cannot_be_run_is_refused(target, options, message):
    with pytest.raises(InvalidInputError, match=message):
        run_step(target, **options)


@pytest.mark.parametrize(
    "results", ["results-ledger/shared", ResultsLedger(), lambda state: "s3://bucket/ledger"]
)
def test_a_pipeline_keeps_all_in_a_store_of_its_own(results, default_store, work_folder):
    @step
    def save(ctx):
        ctx.add_usage(model="small", input_tokens=1, output_tokens=1, cost=0.5)
        return {"ref": ctx.artifacts.put("text", kind="note").ref}

    run = run_pipeline(
        flow_of(save, store="s3-artifact-store/runs", artifacts="gs://bucket/a", results=results)
    )
    assert (run.artifacts.get(run.state["ref"]).data, run.bill.paid.cost) == ("text", 0.5)
    assert [*default_store.iterdir(), *work_folder.iterdir()] == []


def test_parameters_are_validated_and_secrets_kept_out_of_the_state():
    @pipeline(steps=[step(lambda ctx: None, name="idle")])
    async def typed(plan: Plan, count: int = 2, key: SecretStr | None = None):
        return {"title": plan.title * count, "key": key and key.get_secret_value()}

    async def in_an_async_test():
        return run_pipeline(typed, parameters={"plan": {"title": "a"}})

    assert asyncio.run(in_an_async_test()).state["title"] == "aa"
    with pytest.raises(StateError, match="secret"):
        run_pipeline(typed, parameters={"plan": {"title": "a"}, "key": "hunter22"})
    for parameters in ({}, {"plan": 3}, {"plan": {"title": "a"}, "cuont": 1}):
        with pytest.raises(RunRefusedError, match="Cannot call 'typed'"):
            run_pipeline(typed, parameters=parameters)


def test_answers_go_by_id_by_step_or_by_tool():
    review = step(lambda ctx: ctx.ask("ok", "Fine?"), name="review", for_each="items")
    edit = step(lambda ctx: {"plan": ctx.ask("plan", "Which?", schema=Plan)}, name="edit")

    @step
    def mail(ctx):
        return {"mail": permit(PermissionPolicy(ask=["send"]), ToolCall("send", {"to": "ana"}), []).decision}

    flow = flow_of(review, edit, mail, initial={"items": ["a", "b"]})
    answers = {"ok": True, "review[b]:ok": False, "plan": Plan(title="B"), "send": False}
    state = run_pipeline(flow, answers=answers).state
    assert (state["review"], state["plan"], state["mail"]) == ([True, False], {"title": "B"}, "deny")

    with pytest.raises(RunWaiting, match="Which") as waiting:
        run_pipeline(flow, answers={"ok": True, "send": True})
    assert [question.id for question in waiting.value.run.questions] == ["plan"]


def test_an_iterator_gives_one_answer_each_time():
    revise = step(
        lambda ctx: {"ok": ctx.ask("ok", "Fine?"), "rounds": ctx.round},
        name="revise",
        until=lambda state: state["ok"],
        max_rounds=5,
    )
    assert run_step(revise, answers={"ok": iter([False, False, True])}).state["rounds"] == 3
    with pytest.raises(RunWaiting):
        run_step(revise, answers={"ok": iter([False])})


def test_retries_follow_at_once():
    attempts = []

    @step(retries=2, retry_delay_seconds=3600)
    def flaky(ctx):
        attempts.append(1)
        return {"share": 1 / (len(attempts) // 3)}

    assert (run_step(flaky).state, len(attempts)) == ({"share": 1}, 3)


def test_a_cap_stops_the_run():
    spend = step(lambda ctx: ctx.add_usage(model="m", input_tokens=9, output_tokens=9), name="spend")
    with pytest.raises(RunStopped, match="max_tokens") as stopped:
        run_pipeline(flow_of(spend, step(lambda ctx: None, name="more", after=spend), max_tokens=5))
    assert statuses(stopped.value.run) == {"spend": "done", "more": "pending"}


def test_all_the_items_that_may_run_at_once_do():
    meeting = threading.Barrier(20)
    meet = step(lambda ctx: meeting.wait(60), name="meet", for_each="items")
    assert sorted(run_step(meet, state={"items": list(range(20))}).state["meet"]) == list(range(20))


@pytest.mark.slow
def test_it_needs_no_pytest(work_folder):
    script = """
        import sys
        sys.modules["pytest"] = None
        from prefect_agentcore import step
        from prefect_agentcore.testing import run_step
        print(run_step(step(lambda ctx: {"n": 1}, name="count")).state)
        from prefect_agentcore.testing import ArtifactConformance
    """
    done = python(write_script(work_folder / "plain.py", script))
    assert (done.stdout, "prefect-agentcore[testing]" in done.stderr) == ("{'n': 1}\n", True)
