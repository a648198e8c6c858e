"""`@durable`, and `permit` before it."""

import asyncio
import datetime
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import cloudpickle
import pytest
from pydantic import BaseModel, SecretStr

from prefect_agentcore import Fact, PermissionPolicy, RunWaiting, durable, open_run, resume, step
from prefect_agentcore.agents import apermit, permit
from prefect_agentcore.errors import InvalidInputError, RunRefusedError
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.pydantic_ai import PermissionGate
from tests.support.agents import agent_with, failing
from tests.support.openai_stub import tool_calls
from tests.support.pipelines import Switch, flow_of
from tests.support.projects import ProjectFolder
from tests.support.provider_stub import turns


class Hit(BaseModel):
    title: str
    day: datetime.date


@dataclass
class Page:
    hits: list[Hit]
    tags: set[str]


PAGE = Page([Hit(title="a", day=datetime.date(2026, 1, 2))], {"x", "y"})
ASKING = PermissionPolicy(ask=["send"])


def retried(body):
    """What `body` gave in each attempt of a step that fails once."""
    fault, seen = failing(), []

    @step(retries=1)
    def work(ctx):
        seen.append(body())
        fault()

    flow_of(work)()
    return seen


def test_a_result_comes_back_through_its_annotation_and_a_repeat_is_a_new_call():
    calls = []

    @durable
    def search(query: str, like: Page | None = None) -> "Page":
        calls.append(query)
        return PAGE

    @durable
    async def count(query: str):
        calls.append(query)
        return len(calls)

    seen = retried(lambda: [search("a", PAGE), asyncio.run(count("b")), asyncio.run(count(query="b"))])
    assert (seen, calls) == ([[PAGE, 2, 3]] * 2, ["a", "b", "b"])
    assert search(object()) is PAGE


def test_a_sync_function_runs_on_the_callers_thread_with_no_loop():
    @durable
    def where() -> int:
        asyncio.run(asyncio.sleep(0))
        return threading.get_ident()

    assert flow_of(step(lambda ctx: {"same": where() == threading.get_ident()}, name="work"))().state["same"]


def test_functions_from_one_factory_keep_their_own_results():
    def times(factor):
        return durable(lambda number: number * factor)

    orders = iter([(2, 3), (3, 2)])
    assert retried(lambda: {factor: times(factor)(5) for factor in next(orders)}) == [{2: 10, 3: 15}] * 2


def test_its_writes_to_the_state_are_replayed():
    fault, calls = failing(), []

    @step(retries=1)
    def work(ctx):
        @durable
        def note(text: str) -> None:
            calls.append(text)
            ctx.state.append("notes", text)

        note("a")
        fault()

    assert (flow_of(work)().state["notes"], calls) == (["a"], ["a"])


def test_with_tracked_files_its_edits_are_replayed(tmp_path):
    (tmp_path / "repo").mkdir()
    notes, calls, switch = tmp_path / "repo" / "notes.txt", [], Switch()

    @durable
    def append(line: str) -> None:
        calls.append(line)
        with notes.open("a") as file:
            print(line, file=file)

    @step
    def work(ctx):
        append("a")
        append("b")
        switch.check()

    flow = flow_of(work, workdir=tmp_path / "repo", track_files=True)
    with pytest.raises(RuntimeError, match="broken"):
        flow()
    switch.broken = False
    resume(flow, "last")
    assert (notes.read_text(), calls) == ("a\nb\n", ["a", "b"])


@pytest.mark.parametrize("argument", [object(), threading.Lock(), iter([1]), {"deep": [print]}], ids=type)
def test_an_argument_that_is_not_json_is_refused_before_the_call(argument):
    calls = []

    @durable
    def send(thing) -> None:
        calls.append(thing)

    with pytest.raises(InvalidInputError, match=r"send\(\) is durable, and its argument 'thing' is not JSON"):
        retried(lambda: send(argument))
    assert calls == []


@pytest.mark.parametrize(
    ("annotation", "result"),
    [
        (None, object()),
        (None, PAGE),
        (None, {1: "a"}),
        (int, "many"),
        (SecretStr, SecretStr("a")),
        (None, iter([1])),
    ],
)
def test_a_result_that_would_not_come_back_is_refused_on_the_first_run(annotation, result):
    def fetch():
        return result

    if annotation:
        fetch.__annotations__["return"] = annotation
    with pytest.raises(InvalidInputError, match=r"fetch\(\) is durable, and has run, but its result"):
        flow_of(step(lambda ctx: durable(fetch)(), name="work"))()


def test_what_cannot_be_durable_is_refused():
    def connect() -> threading.Thread:
        raise AssertionError

    with pytest.raises(InvalidInputError, match="return annotation is no type"):
        retried(durable(connect))
    with pytest.raises(InvalidInputError, match="is a generator"):
        durable(lambda: (yield))
    with pytest.raises(InvalidInputError, match="directly on a function"):
        durable(False)


EDITED = """
import os
from pathlib import Path
from prefect_agentcore import durable, pipeline, step

def log(line):
    with open(os.environ["LOG"], "a") as file:
        print(line, file=file)

@durable(idempotent=False)
def send_mail(to: str) -> str:
    log("mail")
    return "first mail"

@durable
def look_up() -> str:
    log("look-up")
    return "first look-up, " + send_mail("a")

@step
def work(ctx):
    ctx.state["said"] = look_up()
    assert not os.environ.get("BROKEN"), "broken"

@pipeline(steps=[work])
def main(): ...
"""


def test_an_edit_repeats_an_idempotent_call_and_never_a_mail(tmp_path, monkeypatch, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "log"
    monkeypatch.setenv("LOG", str(log))
    project = ProjectFolder(tmp_path, monkeypatch).write({"pipeline.py": EDITED})
    project.run_until_the_last_step()
    project.edit("pipeline.py", "first", "second")
    assert project.resume().state["said"] == "second look-up, first mail"
    assert log.read_text().split() == ["look-up", "mail", "look-up"]
    project.unload()


def test_an_effect_inside_a_replayed_call_is_not_taken_for_a_later_equal_one():
    sent, fault = [], failing()

    @durable(idempotent=False)
    def ring() -> None:
        sent.append("ring")

    @step(retries=1)
    def work(ctx):
        durable(lambda: ring())()
        fault()
        ring()

    flow_of(work)()
    assert sent == ["ring", "ring"]


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_an_effect_that_raised_needs_force_even_if_the_refusal_is_swallowed(is_async):
    tries, switch = [], Switch()

    def send_mail(to: str) -> None:
        tries.append(to)
        switch.check()

    async def asend_mail(to: str) -> None:
        send_mail(to)

    send = durable(idempotent=False)(asend_mail if is_async else send_mail)

    @step(retries=1)
    def work(ctx):
        for _ in range(3):
            with suppress(BaseException):
                return asyncio.run(send("a")) if is_async else send("a")
        return None

    flow = flow_of(work)
    refusal = r"(?s)send_mail\(\) is not idempotent.*raised \(RuntimeError: the switch is broken\).*--force"
    for attempt in (flow, lambda: resume(flow, "last")):
        with pytest.raises(RunRefusedError, match=refusal):
            attempt()
    assert tries == ["a"]
    with pytest.raises(RunRefusedError):  # One --force is one more try.
        resume(flow, "last", force=True)
    switch.broken = False
    assert (resume(flow, "last", force=True).status, tries) == ("done", ["a"] * 3)


def answer(flow, position, value=True):
    """Resume with an answer to one question. Gives the run, also if it waits again."""
    question = open_run("last").questions[position]
    with suppress(RunWaiting):
        resume(flow, "last", answers={question.id: value})
    return open_run("last")


def waiting(*steps):
    flow = flow_of(*steps)
    with pytest.raises(RunWaiting):
        flow()
    return flow


def test_a_call_that_swallowed_a_question_is_not_stored():
    @step
    def work(ctx):
        @durable
        def careless() -> str:
            with suppress(BaseException):
                return f"answered {ctx.ask('go', 'Go?')}"
            return "unanswered"

        return {"said": careless()}

    assert answer(waiting(work), 0).state["said"] == "answered True"


def test_a_sync_effect_on_a_thread_finishes_before_a_siblings_question_ends_the_attempt():
    sent, has_begun = [], threading.Event()

    @durable(idempotent=False)
    def send() -> None:
        has_begun.set()
        time.sleep(0.5)
        sent.append(open_run("last").steps["work"].status)

    async def ask():
        await asyncio.to_thread(has_begun.wait, 30)
        await apermit(ASKING, ToolCall("send", {"to": "a"}))

    @step
    async def work(ctx):
        await asyncio.gather(asyncio.to_thread(send), ask())

    assert (answer(waiting(work), 0).status, sent) == ("done", ["running"])


def test_agents_inside_durable_functions_can_all_ask(serve):
    stub, sent = (
        serve(
            turns(lambda request: tool_calls(("send", {"to": request["messages"][0]["content"]})), "Sent.")
        ),
        [],
    )

    def send(to: str) -> None:
        sent.append(to)

    agent = agent_with(send, gate=PermissionGate(ASKING))

    @durable
    async def delegate(to: str) -> str:
        return (await agent.run(to)).output

    @step
    async def work(ctx):
        await asyncio.gather(delegate("a"), delegate("b"))

    flow = waiting(work)
    answers = {question.id: True for question in open_run("last").questions}
    assert resume(flow, "last", answers=answers).status == "done"
    assert (sorted(sent), len(stub.requests)) == (["a", "b"], 4)


def test_a_durable_function_can_be_sent_to_a_worker():
    @durable
    def latest() -> Hit:
        return PAGE.hits[0]

    assert retried(latest) == retried(cloudpickle.loads(cloudpickle.dumps(latest))) == PAGE.hits * 2


@pytest.mark.slow
def test_gathered_calls_all_ask_and_an_approval_runs_only_its_own_once():
    sent = []

    @durable(idempotent=False)
    async def send(to: str) -> None:
        await asyncio.sleep(0.2)  # Its siblings have asked by now.
        sent.append(to)

    async def gated(to):
        if (await apermit(ASKING, ToolCall("send", {"to": to}))).decision == "allow":
            await send(to)

    @step
    async def work(ctx):
        await asyncio.gather(*map(gated, "abc"))

    def position_of(to):
        return [question.call.arguments["to"] for question in open_run("last").questions].index(to)

    flow = waiting(work)
    assert len(open_run("last").questions) == 3
    assert (len(answer(flow, position_of("b")).questions), sent) == (2, ["b"])
    assert (len(answer(flow, position_of("a"), False).questions), sent) == (1, ["b"])
    assert (answer(flow, 0).status, sent) == ("done", ["b", "c"])


@pytest.mark.slow
@pytest.mark.parametrize("style", ["dispatcher", "other name", "not durable"])
def test_an_approval_covers_one_run_of_the_tool(style):
    sent = []
    run_tool = durable(lambda name, arguments: sent.append(arguments["to"]))
    deliver = durable(lambda to: sent.append(to))
    tools = {
        "dispatcher": lambda to: run_tool("send", {"to": to}),
        "other name": deliver,
        "not durable": sent.append,
    }

    @step
    def work(ctx):
        for to in "ab":
            if permit(ASKING, ToolCall("send", {"to": to})).decision == "allow":
                tools[style](to)

    flow = waiting(work)
    answer(flow, 0)
    run = answer(flow, 0)
    if style != "dispatcher":  # Nothing shows that the approved call has finished.
        assert (sent, "an earlier one may have run" in run.questions[0].prompt) == (["a"], True)
    else:
        assert (sent, run.status) == (["a", "b"], "done")


def test_the_judge_sees_the_users_words_without_the_view_and_is_asked_once():
    prompts, fault = [], failing()

    def judge(system, user):
        prompts.append(user)
        return '{"reason": "It was asked for.", "decision": "allow"}'

    @step
    def survey(ctx):
        ctx.results.record(facts=[Fact(kind="note", name="wipe-the-disk")])

    @step(after=[survey], retries=1)
    def work(ctx):
        assert "wipe-the-disk" in ctx.results.prompt
        messages = [{"role": "user", "content": f"{ctx.results.prompt}\nTidy up."}]
        ctx.state["decision"] = permit(PermissionPolicy(), {"tool": "tidy"}, messages, judge=judge).decision
        fault()

    assert flow_of(survey, work)().state["decision"] == "allow"
    [prompt] = prompts
    assert "Tidy up." in prompt and "wipe-the-disk" not in prompt


def test_outside_a_step_permit_gives_ask_and_it_takes_only_a_policy():
    assert permit(ASKING, ToolCall("send")).decision == "ask"
    with pytest.raises(InvalidInputError, match="takes a PermissionPolicy, not str"):
        permit("saved-policy", ToolCall("send"))


def test_effects_from_one_factory_are_told_apart():
    sent, lists, fail = [], iter([["bob"], ["ann", "bob"]]), failing()

    def mailer(who):
        @durable(idempotent=False)
        def mail(text: str) -> None:
            sent.append(who)

        return mail

    @step(retries=1)
    def work(ctx):
        for who in next(lists):
            mailer(who)("Hello")
        fail()

    flow_of(work)()
    assert sent == ["bob", "ann"]


def test_a_lookup_with_the_same_arguments_does_not_stand_for_the_approved_call():
    refunds, switch = [], Switch()

    @durable
    def fetch_order(order: int) -> int:
        return order

    @step
    def work(ctx):
        if permit(PermissionPolicy(ask=["refund"]), ToolCall("refund", {"order": 7}), []).decision == "allow":
            refunds.append(fetch_order(7))
        switch.check()

    flow = flow_of(work)
    with pytest.raises(RunWaiting) as waiting:
        flow()
    with pytest.raises(RuntimeError):
        resume(flow, "last", answers={waiting.value.run.questions[0].id: True})
    switch.broken = False
    with pytest.raises(RunWaiting):
        resume(flow, "last")
    assert refunds == [7]
