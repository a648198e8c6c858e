"""A run's one report, as it reaches a real server."""

import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest
from prefect import get_client
from prefect.settings import PREFECT_API_URL, PREFECT_CLOUD_API_URL, temporary_settings
from pydantic import SecretStr
from pydantic_ai import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import RunWaiting, nested, open_run, pipeline, rerun, resume, step
from prefect_agentcore.errors import DeclarationError
from tests.support.agents import agent_with
from tests.support.deployments import PATIENCE, machine, reaches, start
from tests.support.faults import faulty_proxy
from tests.support.openai_stub import OpenAIStub
from tests.support.pipelines import (
    Switch,
    command,
    eventually,
    flow_of,
    last_flow_run_id,
    published,
    statuses,
    task_runs,
    write_script,
)
from tests.ui import refunds
from tests.ui.reading import artifacts, cards, commands_in, publishing_through, report, rows, section

pytestmark = pytest.mark.usefixtures("prefect_server", "quick_updates")


@pytest.fixture
def failed_agent_run(monkeypatch):
    def fail(**options):
        with OpenAIStub(refunds.SCRIPT) as stub, pytest.raises(ValueError, match="more than"):
            stub.use(monkeypatch)
            steps = refunds.triage, refunds.resolve, refunds.reply
            flow_of(*steps, initial={"ticket": refunds.TICKET}, **options)()
        return open_run("last")

    return fail


def test_it_leads_with_what_the_last_steps_wrote():
    first = step(lambda ctx: {"draft": "rough"}, name="first")
    last = step(lambda ctx: {"final": ctx.state["draft"].upper()}, name="last", after=first)
    run = flow_of(first, last, initial={"topic": "queues"}, name="Two steps")()
    [artifact] = [each for each in artifacts(run.id) if each.description == "Run summary"]
    assert artifact.key == "two-steps-summary"
    text = report(run)
    assert text.startswith("Two steps: done")
    assert text.index('final: "ROUGH"') < text.index('draft: "rough"') < text.index('topic: "queues"')
    assert [row[:2] for row in rows(run, "Steps")] == [["first", "done"], ["last", "done"]]


def test_a_failed_agent_run_says_what_was_asked_done_paid_and_why(failed_agent_run):
    run = failed_agent_run()
    text = report(run)
    assert "A refund of 59.00 is more than the 49.00 paid" in text.partition("Input")[0]
    assert refunds.TICKET in section(run, "Input")
    assert "failed before a result of that call reached the model" in "".join(cards(run).values())
    assert rows(run, "Bill") == [
        ["(all steps)", str(run.bill.paid), "-"],
        ["resolve", str(run.bill.paid), "-"],
        ["gpt-4o-mini", str(run.bill.paid)],
    ]
    assert [row[:3] for row in rows(run, "Verdicts")] == [
        ["resolve", "allowed", 'read_order {"order": 1042}'],
        ["resolve", "denied", 'delete_order {"order": 1042}'],
        ["resolve", "allowed", 'refund {"order": 1042, "amount": 59.0}'],
    ]
    assert [row[3] for row in rows(run, "Stored artifacts")] == ["Notes"]

    shown = cards(run)
    assert set(shown) == {"Results of triage", "Results of resolve, which failed"}
    assert "Damaged in transit.\nPhoto seen." in shown["Results of triage"]
    story = [
        "You settle support tickets.",
        refunds.TICKET,
        "Calls read_order",
        "Allowed: ",
        "Teapot",
        "Calls delete_order",
        "Denied: ",
        "amount: 59.0",
    ]
    positions = [shown["Results of resolve, which failed"].index(each) for each in story]
    assert positions == sorted(positions)


def test_a_summary_has_no_values_conversations_or_previews(failed_agent_run):
    run = failed_agent_run(publish="summary")
    everything = report(run) + "".join(cards(run).values())
    for private in ("cracked lid", "Teapot", "You settle", "Photo seen", '"refund"'):
        assert private not in everything
    for public in ("more than the 49.00", str(run.bill.paid), "denied", "Keys: kind."):
        assert public in everything


def test_none_publishes_nothing_and_a_nested_pipeline_can_ask_for_it():
    private = flow_of(step(lambda ctx: {"salary": 1}, name="pay"), publish="none", name="private")
    assert artifacts(private().id) == []
    assert artifacts(flow_of(nested(private, name="inner", outputs=["salary"]), publish="full")().id) == []


@pytest.mark.parametrize(("declared", "is_shown"), [(None, False), ("full", True)])
def test_on_prefect_cloud_values_are_sent_only_on_request(declared, is_shown):
    flow = flow_of(step(lambda ctx: {"salary": 73219}, name="pay"), publish=declared)
    with temporary_settings({PREFECT_CLOUD_API_URL: PREFECT_API_URL.value()}):
        run = flow()
    assert "salary" in report(run)
    assert any("73219" in text for text in (section(run, "Result"), *cards(run).values())) == is_shown


def test_a_bad_level_is_refused():
    with pytest.raises(DeclarationError, match='publish must be "full", "summary" or "none", not False'):
        flow_of(step(lambda ctx: None, name="a"), publish=False)


def test_it_is_there_while_a_step_runs_which_is_not_pending():
    @step
    def first(ctx):
        return {"a": 1}

    @step(after=[first])
    def watching(ctx):
        run = open_run(ctx.run_id)
        wanted = [["first", "done"], ["watching", "running"], ["last", "pending"]]
        eventually(
            lambda: published(run.id).get("Run summary") and [r[:2] for r in rows(run, "Steps")] == wanted
        )
        return {"seen": statuses(run), "title": report(run).splitlines()[0]}

    run = flow_of(first, watching, step(lambda ctx: None, name="last", after=watching))()
    assert run.state["seen"] == {"first": "done", "watching": "running", "last": "pending"}
    assert run.state["title"] == "under-test: running"


def test_a_step_that_is_tried_again_is_running_and_one_that_waits_is_not():
    switch = Switch()

    @step
    def flaky(ctx):
        switch.check()
        return {"seen": statuses(open_run(ctx.run_id))}

    flow = flow_of(flaky, step(lambda ctx: {"go": ctx.ask("go", "Go?")}, name="asking"))
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    with pytest.raises(RunWaiting) as waiting:
        resume(flow, "last")
    assert waiting.value.run.state["seen"] == {"flaky": "running", "asking": "waiting"}


def test_every_resume_updates_the_one_report_and_its_flow_run_points_there():
    switch = Switch()
    draft = step(lambda ctx: {"draft": "text"}, name="draft")
    check = step(switch.check, name="check", after=draft)
    title = step(
        lambda ctx: {"title": ctx.ask("title", "Which title?", kind="text")}, name="title", after=check
    )
    flow = flow_of(draft, check, title)
    with pytest.raises(RuntimeError):
        flow()
    run = open_run("last")
    [original] = [each.id for each in artifacts(run.id) if each.description == "Run summary"]
    switch.broken = False
    with pytest.raises(RunWaiting) as waiting:
        resume(flow, run.id)
    assert "Which title?" in section(run, "Waiting for")
    done = resume(flow, run.id, answers={"title": "Queues"})

    assert report(run).startswith("under-test: done")
    assert [row[:3] for row in rows(run, "Answers")] == [["title", "Which title?", "Queues"]]
    second, third = published(last_flow_run_id(waiting.value.run)), published(last_flow_run_id(done))
    signpost = f"Continues run {run.name}"
    assert set(second) == {signpost, "Results of title, until it asked"}
    assert set(third) == {signpost, "Results of title"}
    assert f"artifacts/artifact/{original}" in third[signpost]
    [card] = [each for each in artifacts(run.id) if each.description == "Results of draft"]
    assert f"[draft](../../artifacts/artifact/{card.id})" in published(run.id)["Run summary"]
    assert last_flow_run_id(done) in published(run.id)["Run summary"]


def test_a_flows_retries_leave_one_report_and_one_card_for_each_step():
    tries = []

    @step
    def flaky(ctx):
        tries.append(1)
        return {"share": 1 / (len(tries) // 3)}

    run = flow_of(flaky, retries=2)()
    ours = sorted((each.description, each.data) for each in artifacts(run.id) if each.type == "markdown")
    assert [description for description, _ in ours] == ["Results of flaky", "Run summary"]
    assert all(": done" in text.splitlines()[0] for _, text in ours)


def test_a_turn_that_has_lost_its_run_leaves_the_report_to_the_new_owner(default_store):
    @step
    def overtaken(ctx):
        eventually(lambda: "Run summary" in published(ctx.run_id))
        [claim] = default_store.rglob("00001.claim.json")
        claim.with_name("00002.claim.json").write_bytes(claim.read_bytes())

    state = flow_of(overtaken)(return_state=True)
    assert state.is_failed()
    assert published(state.state_details.flow_run_id)["Run summary"].startswith("## under-test: running")


@pytest.mark.slow
def test_a_report_that_someone_deleted_comes_back():
    switch = Switch()
    flow = flow_of(step(switch.check, name="check"))
    with pytest.raises(RuntimeError):
        flow()
    with get_client(sync_client=True) as client:
        for artifact in artifacts(open_run("last").id):
            client.delete_artifact(artifact.id)
    switch.broken = False
    assert "done" in published(last_flow_run_id(resume(flow, "last")))["Run summary"]


def test_a_card_names_the_steps_that_it_read_from_and_no_sibling():
    left = step(lambda ctx: ctx.state.append("notes", "l"), name="left")
    right = step(lambda ctx: ctx.state.append("notes", "r"), name="right")
    other = step(lambda ctx: ctx.state.append("notes", "o"), name="other")

    @step(after=[left, right])
    def join(ctx):
        del ctx.state["spare"]
        return {"all": [*ctx.state["notes"], ctx.state["topic"], ctx.state.get("missing")]}

    run = flow_of(left, right, other, join, initial={"topic": "t", "spare": 1})()
    read = rows(run, "Read", of="Results of join")
    assert [row for row in read if row[0] != "spare"] == [
        ["notes", "left, right"],
        ["topic", "the input"],
        ["missing", "no step: it was not set"],
    ]
    assert "Deleted: spare." in cards(run)["Results of join"]


def test_a_reused_step_names_its_source():
    costly = step(lambda ctx: {"a": 1}, name="costly", reuse=True)
    flow = flow_of(costly, step(lambda ctx: {"b": 2}, name="cheap", after=costly))
    first, second = flow(), flow()
    assert f"reused from run {first.id}" in cards(second)["Results of costly"]
    third = rerun(flow, first.id, from_step="cheap")
    assert f"reused from run {first.id}" in cards(third)["Results of costly"]
    assert "reused" not in cards(third)["Results of cheap"]


def test_a_reused_step_shows_the_conversation_that_made_its_result():
    agent = agent_with(model=FunctionModel(lambda *_: ModelResponse([TextPart("Teapots break.")])))

    @step(reuse=True)
    def asking(ctx):
        return {"size": len(agent.run_sync("Why?").output)}

    flow = flow_of(asking)
    first, second = flow(), flow()
    assert f"reused from run {first.id}" in cards(second)["Results of asking"]
    assert rows(second, "Conversation", of="Results of asking")[-1] == ["Model", "Teapots break."]


def test_a_large_fan_out_has_one_table_and_cards_for_its_failures():
    divide = step(lambda ctx: 600 // (ctx.item % 7), name="divide", for_each="items", optional=True)
    few = step(lambda ctx: ctx.item, name="few", for_each="pair")
    run = flow_of(divide, few, initial={"items": list(range(1, 16)), "pair": ["a", "b"]})()
    assert set(cards(run)) == {
        "Results of divide",
        "Results of divide[7], which failed",
        "Results of divide[14], which failed",
        "Results of few[a]",
        "Results of few[b]",
    }
    items = rows(run, "divide: done", of="Results of divide")
    assert [row[0] for row in items[:3]] == ["divide[7]", "divide[14]", "divide[1]"]
    assert (len(items), items[2][-1], items[0][-1][:17]) == (15, "600", "ZeroDivisionError")
    assert rows(run, "Steps")[0][::4] == ["divide", "15 items: 13 done, 2 failed."]


@pytest.mark.slow
def test_what_is_cut_comes_with_a_command_that_gives_the_rest(tmp_path):
    essay = step(lambda ctx: {"essay": "word " * 20_000 + "The end."}, name="it's -long")
    run = flow_of(essay, store=tmp_path / "my store")()
    for artifact in artifacts(run.id):
        assert len(artifact.data) < 10_000
        assert "The end." not in artifact.data
        program, *arguments = shlex.split(commands_in(artifact.data)[-1])
        assert (program, "The end." in command(*arguments, "--json").stdout) == ("prefect-agentcore", True)


def test_secrets_are_masked_in_values_previews_and_answers(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")

    @step
    def careless(ctx):
        ctx.artifacts.put("It is a-secret-parameter.", kind="note", media_type="text/plain")
        return {
            "password": "by-its-name",
            "notes": ["curl -H 'Authorization: Bearer by-its-shape'", "x from-the-environment x"],
            "said": len(ctx.ask("why", "Why?", kind="text")),
        }

    @pipeline(steps=[careless])
    def leaking(token: SecretStr): ...

    token = SecretStr("a-secret-parameter")
    with pytest.raises(RunWaiting):
        leaking(token)
    assert "so add: --param token=VALUE" in report(open_run("last"))
    run = resume(leaking, "last", answers={"why": "a-secret-parameter"}, parameters={"token": token})
    shown = report(run) + "".join(cards(run).values()) + "".join(published(last_flow_run_id(run)).values())
    assert "It is **********." in shown
    for secret in ("a-secret-parameter", "by-its-name", "by-its-shape", "from-the-environment"):
        assert secret not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": lambda state: False, "max_rounds": 2}, "used up its 2 rounds"),
        ({"until": lambda state: state["typo"], "max_rounds": 2}, "KeyError"),
        ({"for_each": "nothing"}, "needs a list"),
        ({"skip_when": lambda state: 1 / 0, "idempotent": False}, "ZeroDivisionError"),
    ],
)
def test_a_step_that_fails_outside_its_body_is_a_failed_task(options, message):
    state = flow_of(step(lambda ctx: None, name="work", **options))(return_state=True)
    flow_run_id = state.state_details.flow_run_id
    shown = eventually(lambda: task_runs(flow_run_id, 1).get("work"))
    assert (state.is_failed(), shown.state.is_failed(), message in shown.state.message) == (True, True, True)
    if "until" in options:
        rounds = task_runs(flow_run_id, 2)
        last_round = rounds.get("work#2") or rounds["work#1"]
        assert [edge.id for edge in shown.task_inputs["after"]] == [last_round.id]


def test_no_step_waits_for_a_server_that_does_not_take_artifacts(prefect_server):
    steps_are_done = threading.Event()
    held = []

    def hold(request):
        if "/artifacts" in request.path:
            held.append(steps_are_done.wait(60))

    first = step(
        lambda ctx: {"a": eventually(lambda: any("/artifacts" in r.path for r in proxy.requests))}, name="a"
    )
    last = step(lambda ctx: steps_are_done.set(), name="b", after=first)
    with faulty_proxy(prefect_server) as proxy, publishing_through(proxy):
        proxy.answer = hold
        run = flow_of(first, last)()
    assert held and all(held)
    assert report(run).startswith("under-test: done")
    assert set(published(run.id)) == {"Run summary", "Results of a"}


@pytest.mark.slow
@pytest.mark.parametrize("fault", [503, "reset", "lost reply"])
def test_a_server_that_comes_back_gets_everything_once(prefect_server, fault):
    refused = []

    def twice(request):
        if request.path.endswith("/artifacts/") and len(refused) < 2:
            refused.append(request)
            return fault
        return None

    with faulty_proxy(prefect_server) as proxy, publishing_through(proxy):
        proxy.answer = twice
        run = flow_of(step(lambda ctx: {"a": 1}, name="a"))()
    assert (len(refused), set(published(run.id))) == (2, {"Run summary", "Results of a"})
    assert report(run).startswith("under-test: done")


def test_the_report_arrives_although_the_server_takes_no_card(prefect_server, monkeypatch, caplog):
    monkeypatch.setattr("prefect_agentcore.ui._publisher._RETRY_SECONDS", (0.1,))

    def refusing_new_ones(request):
        return 503 if request.path.endswith("/artifacts/") else None

    @step
    def work(ctx):
        eventually(lambda: "Run summary" in published(ctx.run_id))
        proxy.answer = refusing_new_ones
        return {"a": 1}

    with faulty_proxy(prefect_server) as proxy, publishing_through(proxy):
        run = flow_of(work)()
    assert (report(run).startswith("under-test: done"), cards(run)) == (True, {})
    assert "missing for 1 of the steps" in report(run)
    assert "Could not publish" in caplog.text


KILLED = """
import os, pathlib, sys, time
from prefect_agentcore import pipeline, step

@step
def first(ctx):
    return {"a": 1}

@step(after=[first])
def second(ctx):
    pathlib.Path("pid").write_text(str(os.getpid()))
    pathlib.Path("run").write_text(ctx.run_id)
    while not pathlib.Path("go").exists():
        time.sleep(0.1)

@step(after=[second])
def third(ctx):
    return {"c": 3}

@pipeline(steps=[first, second, third], store="own store")
def slow(): ...

if __name__ == "__main__":
    slow.serve(name="killed") if sys.argv[1:] else slow()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, "running"), (signal.SIGTERM, "stopped")])
def test_it_outlives_a_kill_or_a_cancel_and_its_command_finishes_the_run(tmp_path, sent, status):
    script = write_script(tmp_path / "slow.py", KILLED)
    with subprocess.Popen(
        [sys.executable, script], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            run_id = eventually(lambda: (tmp_path / "run").exists() and (tmp_path / "run").read_text())
            run = open_run(run_id, tmp_path / "own store")
            eventually(lambda: "| done |" in published(run_id).get("Run summary", ""))
            os.kill(process.pid, sent)
            next((line for line in process.stderr if "Stopping once" in line), None)
        finally:
            (tmp_path / "go").touch()
            process.communicate()
    assert report(run).startswith(f"slow: {status}")
    assert rows(run, "Steps")[0][:2] == ["first", "done"]
    pasted = commands_in(published(run_id)["Run summary"])[0]
    done = command(*shlex.split(pasted)[1:])
    assert done.returncode == 0, done.stderr
    assert report(run).startswith("slow: done")


@pytest.mark.slow
def test_the_report_of_a_served_run_says_that_it_was_killed(tmp_path):
    script, home = write_script(tmp_path / "slow.py", KILLED), tmp_path / "home"
    with machine([script, "serve"], home):
        eventually(lambda: "being served" in home.with_suffix(".log").read_text(), PATIENCE)
        run_id = start("slow/killed")
        eventually(lambda: "| done |" in published(run_id).get("Run summary", ""), PATIENCE)
        eventually((home / "run").exists)
        os.kill(int((home / "pid").read_text()), signal.SIGKILL)
        reaches(run_id, "Crashed")
        run = open_run(run_id, home / "own store")
        eventually(lambda: report(run).startswith(f"slow: {run.status}"))
    assert (run.status, run.reason in report(run)) == ("failed", True)
    assert [row[1] for row in rows(run, "Steps")] == ["done", "unknown", "pending"]
    assert "To continue it, choose Retry" in report(run)
