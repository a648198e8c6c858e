import asyncio
import signal
import threading
from datetime import date

import pytest
from prefect.task_runners import ProcessPoolTaskRunner
from pydantic import BaseModel, Field
from pydantic_ai import BinaryContent, ModelRetry, Tool, ToolFailed, ToolReturn

from prefect_agentcore import Fact, open_run, pipeline, resume, step
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.agents import agent_step, agent_with, billed, counted, failing
from tests.support.openai_stub import Reply, conversation, tool_calls, tool_results
from tests.support.pipelines import Switch, command, flow_of, python, write_script

NOTE_THEN_DONE = conversation(tool_calls(("note", {"text": "a"})), "All done.")

KILLED = """
    import os, signal, time
    from pathlib import Path
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import Hooks
    from prefect_agentcore import pipeline, step
    from prefect_agentcore.pydantic_ai import StepSupport

    hooks = Hooks()

    @hooks.on.before_model_request
    async def die_before_the_third_calls(ctx, request):
        if ctx.run_step == 3 and "DIE" in os.environ:
            Path(f"{ctx.prompt}.ready").touch()
            while len(list(Path().glob("*.ready"))) < 2:
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        return request

    def note(text: str) -> str:
        with open("effects.txt", "a") as file:
            file.write(text + "\\n")
        return "noted"

    def agent():
        return Agent("openai-chat:stub", tools=[note], capabilities=[hooks, StepSupport()])

    @step
    def left(ctx):
        return {"left": agent().run_sync("left").output}

    @step
    async def right(ctx):
        return {"right": (await agent().run("right")).output}

    @pipeline(steps=[left, right])
    def both():
        pass

    if __name__ == "__main__":
        both()
"""


@pytest.fixture
def notes():
    return []


@pytest.fixture
def note(notes):
    def note(text: str) -> str:
        notes.append(text)
        return "noted"

    return note


@pytest.mark.slow
def test_after_a_kill_only_the_remaining_calls_are_made(serve, work_folder):
    def next_note(request):
        name, number = request["messages"][0]["content"], len(tool_results(request)) + 1
        return tool_calls(("note", {"text": f"{name}{number}"})) if number < 5 else "Done."

    stub = serve(next_note)
    script = write_script(work_folder / "both.py", KILLED)
    killed = python(script, env={"DIE": "1"})
    assert (killed.returncode, len(stub.requests)) == (-signal.SIGKILL, 2 * 2), killed.stderr

    resumed = command("resume", "last")
    assert (resumed.returncode, len(stub.requests)) == (0, 2 * 5), resumed.stderr
    effects = (work_folder / "effects.txt").read_text().split()
    assert sorted(effects) == [f"{name}{number}" for name in ("left", "right") for number in range(1, 5)]
    bill = open_run("last").bill
    assert (billed(bill.paid), bill.reused.calls) == (counted(stub), 4)


@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_a_retry_repeats_no_call(serve, note, notes, mode):
    stub = serve(NOTE_THEN_DONE)
    run = flow_of(agent_step(agent_with(note), mode=mode, then=failing(2), retries=2))()
    assert (run.state["work"], notes) == ("All done.", ["a"])
    assert (billed(run.bill.paid), run.bill.reused.calls) == ((2, 200, 20), 4)
    assert counted(stub) == (2, 200, 20)


@pytest.mark.parametrize(
    "change",
    [
        {"user_prompt": "Another."},
        {"model": "openai-chat:other"},
        {"instructions": "Be brief."},
        {"model_settings": {"temperature": 0.5}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_request_is_not_served_the_old_answer(serve, change):
    serve("old", "new")
    requests, fault = iter([{}, change]), failing()

    @step(retries=1)
    def work(ctx):
        ctx.state["said"] = agent_with().run_sync(**{"user_prompt": "Go.", **next(requests)}).output
        fault()

    assert flow_of(work)().state["said"] == "new"


def test_another_tenant_is_not_served_the_old_answer(serve):
    serve("for acme", "for bolt")
    work = agent_step(agent_with(), reuse=True)
    said = [flow_of(work, scope={"tenant": name})().state["work"] for name in ("acme", "bolt", "acme")]
    assert said == ["for acme", "for bolt", "for acme"]


def test_equal_requests_in_one_attempt_are_separate_calls(serve):
    stub, fault = serve("one", "two"), failing()

    @step(retries=1)
    def sample(ctx):
        ctx.state["said"] = [agent_with().run_sync("Go.").output for _ in range(2)]
        fault()

    assert (flow_of(sample)().state["said"], len(stub.requests)) == (["one", "two"], 2)


def test_a_retry_or_a_resume_after_a_failure_can_ask_for_a_fresh_answer(serve):
    serve("first", "second", "third")
    agent = agent_with(support=StepSupport(fresh_on_retry=True))
    flow = flow_of(agent_step(agent, then=failing(2), retries=1))
    with pytest.raises(RuntimeError):
        flow()
    assert resume(flow, "last").state["work"] == "third"


def test_an_answer_that_the_agent_could_not_use_is_asked_for_again(serve):
    stub = serve("no number", "still none", tool_calls(("final_result", {"response": 7})))
    run = flow_of(agent_step(agent_with(output_type=int), retries=1))()
    assert (run.state["work"], len(stub.requests)) == (7, 3)


def test_a_sub_agent_that_gave_up_repeats_only_its_last_call(serve, note, notes):
    stub = serve(tool_calls(("delegate", {})), tool_calls(("note", {"text": "a"})), "Not JSON.", "Done.")

    async def delegate() -> str:
        return (await inner.run("Take a note.")).output

    inner = agent_with(note, retries=0)

    @inner.output_validator
    def check(output):
        if output != "Done.":
            raise ModelRetry("Say Done.")
        return output

    flow_of(agent_step(agent_with(delegate), retries=1))()
    asked = [(request["messages"][0]["content"], len(tool_results(request))) for request in stub.requests]
    assert (notes, asked[3:]) == (["a"], [("Take a note.", 1), ("Go.", 1)])


def test_a_tool_that_used_up_its_retries_is_tried_again(serve):
    outages = [1, 2]

    def fetch() -> str:
        if outages:
            raise ModelRetry(f"outage {outages.pop(0)}")
        return "fetched"

    stub = serve(conversation(tool_calls(("fetch", {})), tool_calls(("fetch", {})), "Done."))
    flow_of(agent_step(agent_with(fetch), retries=1))()
    assert tool_results(stub.requests[-1])[-1] == "fetched"


class Order(BaseModel):
    placed: date = Field(serialization_alias="placedOn")
    tags: set[str]


def test_every_kind_of_tool_result_replays_as_the_model_first_saw_it(serve):
    picture = BinaryContent(b"\x89PNG\xff", media_type="image/png")
    results = {
        "model": Order(placed=date(2030, 1, 2), tags={"x"}),
        "nothing": None,
        "bytes": b"\xff\x00",
        "picture": ["a picture", picture],
        "rich": ToolReturn({"n": 1.5}, content=["See:", picture], metadata=threading.Lock()),
        "failed": ToolFailed("gone"),
        "retry": ModelRetry("again"),
    }
    ran = []

    def give(kind: str):
        ran.append(kind)
        if isinstance(results[kind], Exception):
            raise results[kind]
        return results[kind]

    calls = tool_calls(*(("give", {"kind": kind}) for kind in results))
    stub = serve(calls, Reply(status=400), "Done.", calls, "Done.")
    flow_of(agent_step(agent_with(give), retries=1))()
    assert sorted(ran) == sorted(results)
    assert stub.requests[2] == stub.requests[1]

    agent_with(give).run_sync("Go.")  # Outside a step nothing is recorded.
    assert tool_results(stub.requests[4]) == tool_results(stub.requests[1])


def test_a_tool_that_raises_does_not_cut_off_its_siblings(serve, notes):
    raised, fault = threading.Event(), failing()

    def slow() -> str:
        raised.wait(30)
        threading.Event().wait(0.2)
        notes.append("slow")
        return "ok"

    def flaky() -> str:
        raised.set()
        fault()
        return "ok"

    serve(conversation(tool_calls(("slow", {}), ("flaky", {})), "Done."))
    flow_of(agent_step(agent_with(slow, flaky), retries=1))()
    assert notes == ["slow"]


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint", [False, True])
def test_what_a_replayed_tool_did_to_the_step_is_there_once(serve, notes, checkpoint):
    serve(NOTE_THEN_DONE)
    switch = Switch()

    @step
    def work(ctx):
        def note(text: str) -> None:
            notes.append(text)
            ctx.state.append("notes", ctx.state["prefix"] + text)
            if checkpoint:
                ctx.checkpoint()
            ctx.state.append("notes", "and more")
            ctx.results.record(facts=[Fact(kind="note", name=text)])

        agent_with(note).run_sync("Go.")
        switch.check()

    later = step(lambda ctx: {"facts": [f.name for f in ctx.results.facts()]}, name="later", after=work)
    flow = flow_of(work, later, initial={"prefix": "note "})
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    run = resume(flow, "last")
    assert (notes, run.state["notes"], run.state["facts"]) == (["a"], ["note a", "and more"], ["a"])
    assert "prefix" in run.log.to_snapshot()["commitLog"][1]["trace"][0]["readKeys"]


def test_a_tool_can_opt_out_of_replay(serve, note, notes):
    def opt_out(ctx, tool):
        tool.durable = False
        return tool

    stub = serve(NOTE_THEN_DONE)
    flow_of(agent_step(agent_with(Tool(note, prepare=opt_out)), then=failing(), retries=1))()
    assert (notes, len(stub.requests)) == (["a", "a"], 2)


def test_tools_run_again_once_a_watched_file_has_changed(serve, work_folder):
    source = work_folder / "a.txt"
    source.write_text("old")

    def read() -> str:
        return source.read_text()

    stub = serve(conversation(tool_calls(("read", {})), lambda request: tool_results(request)[0]))
    flow = flow_of(agent_step(agent_with(read), then=failing(), watch=["a.txt"]))
    with pytest.raises(RuntimeError):
        flow()
    source.write_text("new")
    assert (resume(flow, "last").state["work"], len(stub.requests)) == ("new", 3)


@pytest.mark.slow
def test_tools_run_again_once_a_resume_has_changed_the_state(serve):
    serve(conversation(tool_calls(("read", {})), lambda request: tool_results(request)[0]))
    switch = Switch()

    @step
    def work(ctx):
        def read() -> str:
            return ctx.state["word"]

        output = agent_with(read).run_sync("Go.").output
        switch.check()
        return {"work": output}

    @pipeline(steps=[work])
    def reading(word: str):
        return {"word": word}

    with pytest.raises(RuntimeError):
        reading("old")
    switch.broken = False
    assert resume(reading, "last", parameters={"word": "new"}).state["work"] == "new"


def test_concurrent_agents_and_their_sub_agents_replay_apart(serve, note, notes):
    def script(request):
        if request["messages"][0]["content"] == "Help.":
            return NOTE_THEN_DONE(request)
        return conversation(tool_calls(("delegate", {})), tool_calls(("delegate", {})), "Done.")(request)

    stub, delegations, fault = serve(script), [], failing()

    async def delegate() -> str:
        delegations.append(1)
        if len(delegations) > 2:
            fault()
        return (await agent_with(note).run("Help.")).output

    @step(retries=1)
    async def team(ctx):
        runs = [agent_with(delegate).run(name) for name in ("Ann.", "Bob.")]
        for outcome in await asyncio.gather(*runs, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    bill = flow_of(team)().bill
    assert (len(notes), len(stub.requests), billed(bill.paid)) == (4, 14, counted(stub))
    assert bill.reused.calls == 7 + 4


@pytest.mark.slow
def test_a_step_in_another_process_is_billed_and_replayed(serve, work_folder):
    stub = serve(NOTE_THEN_DONE)

    @step(retries=1)
    def work(ctx):
        def note(text: str) -> None:
            with (ctx.workdir / "effects.txt").open("a") as file:
                file.write(text)

        agent_with(note).run_sync("Go.")
        if not (tried := ctx.workdir / "tried").exists():
            tried.touch()
            raise RuntimeError("a passing fault")

    bill = flow_of(work, task_runner=ProcessPoolTaskRunner(max_workers=1))().bill
    assert (billed(bill.paid), bill.reused.calls) == (counted(stub), 2)
    assert (work_folder / "effects.txt").read_text() == "a"
