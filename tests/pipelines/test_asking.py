import asyncio
import time

import pytest

from prefect_agentcore import RunStopped, RunWaiting, open_run, resume, step
from prefect_agentcore.errors import InvalidInputError
from tests.support.pipelines import flow_of, flow_run, statuses


def waiting(call):
    with pytest.raises(RunWaiting) as caught:
        call()
    return caught.value.run


def test_a_run_with_nobody_there_waits_and_uses_no_retry():
    attempts = []

    @step(retries=2, idempotent=True)
    def gate(ctx):
        attempts.append(1)
        try:
            return {"size": ctx.ask("size", "Which size?", kind="choice", options=["S", "M"])}
        except Exception:
            return {"size": "swallowed"}

    flow = flow_of(gate, step(lambda ctx: {"other": 1}, name="other"), retries=2)
    run = waiting(flow)
    assert (run.status, statuses(run), attempts) == ("waiting", {"gate": "waiting", "other": "done"}, [1])
    prefect_run = flow_run(run.id)
    assert (prefect_run.state.name, prefect_run.run_count) == ("Waiting", 1)

    assert waiting(lambda: resume(flow, run.id)).questions == run.questions
    assert attempts == [1]
    with pytest.raises(InvalidInputError, match="one of: S, M"):
        resume(flow, run.id, answers={"size": "XL"})
    with pytest.raises(InvalidInputError, match="not waiting for 'colour'"):
        resume(flow, run.id, answers={"colour": "red"})
    assert resume(flow, run.id, answers={"size": " m"}).state == {"size": "M", "other": 1}
    first = flow_run(run.id).state
    assert (first.name, first.message.startswith("Continued by flow run")) == ("Continued", True)


def test_approving_one_of_several_questions_approves_only_that_one():
    deployed = []

    @step(for_each="regions", idempotent=False)
    async def deploy(ctx):
        async def ask():
            return ctx.ask("go", "Deploy?")

        async with asyncio.TaskGroup() as group:
            approved = group.create_task(ask())
        if approved.result():
            deployed.append(ctx.item)

    flow = flow_of(deploy, initial={"regions": ["eu", "us", "ap"]})
    run = waiting(flow)
    with pytest.raises(InvalidInputError, match=r"Several steps ask 'go'.*deploy\[eu\]:go"):
        resume(flow, run.id, answers={"go": True})
    run = waiting(lambda: resume(flow, run.id, answers={"deploy[us]:go": "yes", "deploy[ap]:go": False}))
    assert (deployed, [question.step for question in run.questions]) == (["us"], ["deploy[eu]"])
    assert resume(flow, run.id, answers={"go": True}).status == "done"
    assert deployed == ["us", "eu"]


def test_an_answer_does_not_cover_a_different_prompt():
    versions = iter([1, 2])
    flow = flow_of(step(lambda ctx: {"ok": ctx.ask("ship", f"Ship version {next(versions)}?")}, name="gate"))
    waiting(flow)
    run = waiting(lambda: resume(flow, "last", answers={"ship": True}))
    assert [question.prompt for question in run.questions] == ["Ship version 2?"]


def test_work_before_a_question_is_kept_by_a_checkpoint():
    drafts = []

    @step
    def write(ctx):
        if "draft" not in ctx.state:
            drafts.append(1)
            ctx.state["draft"] = "text"
            ctx.checkpoint()
        return {"title": ctx.ask("title", "Title?", kind="text"), "ok": ctx.ask("ok", "Publish?")}

    waiting(flow_of(write))
    waiting(lambda: resume(flow_of(write), "last", answers={"title": "Q3"}))
    assert resume(flow_of(write), "last", answers={"ok": "no"}).state == {
        "draft": "text",
        "title": "Q3",
        "ok": False,
    }
    assert drafts == [1]


@pytest.mark.parametrize("options", [{"kind": "poll"}, {"kind": "choice"}, {"options": ["a"]}])
def test_a_malformed_question_fails_its_step(options):
    with pytest.raises(InvalidInputError, match="Question 'q'"):
        flow_of(step(lambda ctx: ctx.ask("q", "Well?", **options), name="gate"))()


@pytest.mark.slow
def test_max_seconds_stops_between_steps_with_parallel_ones_recorded():
    def nap(ctx):
        time.sleep(6)

    steps = [step(nap, name="a"), step(nap, name="b"), step(lambda ctx: None, name="c", after=["a", "b"])]
    flow = flow_of(*steps, max_seconds=5.9, retries=1)
    with pytest.raises(RunStopped, match="max_seconds") as stopped:
        flow()
    assert statuses(stopped.value.run) == {"a": "done", "b": "done", "c": "pending"}
    assert (open_run("last").status, flow_run(stopped.value.run.id).state.name) == ("stopped", "Stopped")
    assert resume(flow, "last").status == "done"


@pytest.mark.slow
def test_a_budget_that_runs_out_during_the_last_step_stops_nothing():
    assert flow_of(step(lambda ctx: time.sleep(6), name="a"), max_seconds=5.9)().status == "done"
