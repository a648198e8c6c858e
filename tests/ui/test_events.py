"""Each event reaches a real server once, however often the run is resumed."""

import pytest
from prefect.events.worker import EventsWorker
from prefect.task_runners import ProcessPoolTaskRunner

from prefect_agentcore import PermissionPolicy, RunStopped, RunWaiting, open_run, resume, step
from prefect_agentcore.pydantic_ai import PermissionGate
from prefect_agentcore.tasks import classify_action
from tests.support.agents import agent_step, agent_with
from tests.support.openai_stub import OpenAIStub, conversation, tool_calls
from tests.support.pipelines import Switch, flow_of, last_flow_run_id, published
from tests.ui import refunds
from tests.ui.reading import cards, events, rows

pytestmark = pytest.mark.usefixtures("prefect_server", "quick_updates")


@pytest.fixture
def sent(monkeypatch):
    """What is handed to Prefect. The server would hide a repeat, since it stores an id once."""
    found, send = [], EventsWorker.send

    def noting(worker, event):
        if event.event.startswith("agentcore."):
            found.append(event)
        send(worker, event)

    monkeypatch.setattr(EventsWorker, "send", noting)
    return found


def names(found):
    return [event.event.removeprefix("agentcore.") for event in found]


@pytest.mark.slow
def test_a_question_and_its_answer_are_sent_once(sent):
    switch = Switch()

    @step
    def release(ctx):
        region = ctx.ask("where", "Where to?", kind="choice", options=["eu", "us"])
        switch.check()
        return {"region": region}

    flow = flow_of(release)
    for start in (flow, lambda: resume(flow, "last")):
        with pytest.raises(RunWaiting):
            start()
    for answers in ({"where": "eu"}, None):
        with pytest.raises(RuntimeError):
            resume(flow, "last", answers=answers)
        if answers:
            answered_in = last_flow_run_id(open_run("last"))
    switch.broken = False
    run = resume(flow, "last")

    assert names(sent) == ["question.asked", "question.answered"]
    asked, answered = events([run.id, answered_in], 2)
    assert asked["resource"]["prefect.resource.id"] == f"agentcore.run.{run.id}"
    question = {
        "step": "release",
        "id": "where",
        "kind": "choice",
        "prompt": "Where to?",
        "options": ["eu", "us"],
    }
    common = {"version": 1, "run": run.id, "pipeline": "under-test", **question}
    assert answered["payload"] == {**common, "answer": "eu"}
    assert asked["payload"] == {**common, "command": asked["payload"]["command"]}


def test_a_question_is_sent_while_other_steps_still_run(sent):
    asking = step(lambda ctx: {"go": ctx.ask("go", "Go?")}, name="asking")
    waiting = step(lambda ctx: {"seen": events([ctx.run_id], 1)[0]["event"]}, name="waiting")
    with pytest.raises(RunWaiting) as raised:
        flow_of(asking, waiting)()
    assert (raised.value.run.state["seen"], len(sent)) == ("agentcore.question.asked", 1)


@pytest.mark.parametrize(("level", "withheld"), [("summary", {"answer"}), ("none", {"answer", "prompt"})])
def test_less_is_sent_at_a_lower_level(sent, level, withheld):
    flow = flow_of(step(lambda ctx: {"a": ctx.ask("why", "Why?", kind="text")}, name="ask"), publish=level)
    with pytest.raises(RunWaiting):
        flow()
    resume(flow, "last", answers={"why": "Because."})
    assert {"answer", "prompt", "step"} - sent[-1].payload.keys() == withheld


def test_a_cap_is_sent_once_for_each_limit(sent):
    def spend(ctx):
        ctx.add_usage(model="in-house", input_tokens=90, output_tokens=10)

    steps = step(spend, name="a"), step(spend, name="b", after="a"), step(spend, name="c", after="b")
    with pytest.raises(RunStopped):
        flow_of(*steps, max_tokens=50)()
    for limit in (50, 150, 150):
        with pytest.raises(RunStopped):
            resume(flow_of(*steps, max_tokens=limit), "last")
    assert resume(flow_of(*steps, max_tokens=250), "last").status == "done"
    assert names(sent) == ["cap.reached"] * 2
    assert [[event.payload[name] for name in ("cap", "limit", "used")] for event in sent] == [
        ["max_tokens", 50, 100],
        ["max_tokens", 150, 200],
    ]


@pytest.mark.slow
def test_no_verdict_is_sent_or_listed_again_by_a_resume(sent, monkeypatch):
    def deploy(to: str) -> str:
        return "Deployed."

    def look() -> str:
        return "Fine."

    calls = [tool_calls(("look", {})), *(tool_calls(("deploy", {"to": to})) for to in ("eu", "us"))]
    switch = Switch()
    with OpenAIStub(conversation(*calls, "Done.")) as stub:
        stub.use(monkeypatch)
        agent = agent_with(
            deploy, look, gate=PermissionGate(PermissionPolicy(ask=["deploy"], allow=["look"]))
        )
        flow = flow_of(agent_step(agent, then=switch.check))
        with pytest.raises(RunWaiting) as first:
            flow()
        with pytest.raises(RunWaiting) as second:
            resume(flow, "last", answers={first.value.run.questions[0].id: False})
        with pytest.raises(RuntimeError):
            resume(flow, "last", answers={second.value.run.questions[0].id: True})
        switch.broken = False
        run = resume(flow, "last")

    verdicts = [event for event in sent if ".permission." in event.event]
    outcomes = ["allowed", "asked", "denied", "asked", "allowed"]
    assert names(verdicts) == [f"permission.{outcome}" for outcome in outcomes]
    assert [row[1] for row in rows(run, "Verdicts")] == outcomes
    assert verdicts[2].resource.id == "agentcore.tool.deploy"
    assert verdicts[2].payload == {
        "version": 1,
        "tool": "deploy",
        "arguments": '{"to": "eu"}',
        "decision": "deny",
        "source": "approval",
        "reason": "A person was asked, and refused this call.",
        "rule": None,
        "failure": None,
    }


@pytest.mark.slow
def test_a_step_in_another_process_has_its_card_and_its_events(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    flow = refunds.support.with_options(task_runner=ProcessPoolTaskRunner(max_workers=1))
    with OpenAIStub(refunds.SCRIPT) as stub, pytest.raises(ValueError, match="more than"):
        stub.use(monkeypatch)
        flow(refunds.TICKET)
    run = open_run("last")
    assert "Denied: " in cards(run)["Results of resolve, which failed"]
    assert [event["payload"]["decision"] for event in events([run.id], 3)] == ["allow", "deny", "allow"]


def test_the_task_that_classifies_adds_to_the_table_of_the_step_that_calls_it(sent):
    @step
    def careful(ctx):
        for _ in range(2):
            classify_action({"tool": "Bash", "arguments": {"command": "ls"}}, policy={"allow": ["Bash(ls)"]})

    run = flow_of(careful)()
    assert set(published(run.id)) == {"Run summary", "Results of careful"}
    assert len(sent) == len(rows(run, "Verdicts")) == len(rows(run, "Verdicts", of="Results of careful")) == 2
