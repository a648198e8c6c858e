"""`diff`, on the records of real runs."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st
from pydantic import SecretStr
from pydantic_ai import Agent

from prefect_agentcore import Fact, nested, open_run, pipeline, rerun, resume, step
from prefect_agentcore.cli import main
from prefect_agentcore.errors import RunWaiting
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.pydantic_ai import StepSupport
from prefect_agentcore.runs._diff._changes import Comparer
from tests.support.openai_stub import OpenAIStub, tool_calls
from tests.support.pipelines import Switch, flow_of, python


@pytest.fixture
def diff(prefect_server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def diff(first, second, *, text=False):
        capsys.readouterr()
        assert main(["diff", first.id, second.id, *([] if text else ["--json"])]) == 0
        printed = capsys.readouterr().out
        return printed if text else json.loads(printed)

    return diff


def causes(found):
    return {
        step["label"]: [f"{cause['kind']}: {cause['text']}" for cause in step["causes"]]
        for step in found["steps"]
    }


def test_a_changed_file_is_followed_through_the_steps_that_it_changed(diff, tmp_path):
    @step(watch="*.txt")
    def scan(ctx):
        ctx.state.append("findings", *(ctx.workdir / "a.txt").read_text().split())

    @step(watch="*.txt")
    def steady(ctx):
        ctx.state.append("findings", "style")

    @step(after=[scan, steady])
    def report(ctx):
        return {"count": len(ctx.state["findings"])}

    flow = flow_of(scan, steady, report)
    (tmp_path / "a.txt").write_text("b c")
    first = flow()
    (tmp_path / "a.txt").write_text("new a b")
    (tmp_path / "b.txt").touch()

    assert diff(first, flow(), text=True).split("\n")[3:] == [
        "State",
        '  - findings[1] = "c"',
        '  + findings[0] = "new"',
        '  + findings[1] = "a"',
        "  - count = 3",
        "  + count = 4",
        "",
        "Steps",
        "  scan: differs in state findings",
        "    file: watched files differ: a.txt",
        "    file: only the second run's watched files include: b.txt",
        "  report: differs in state count",
        "    upstream: it read findings, written differently by scan",
        "",
    ]


def test_a_parameter_is_the_cause_only_for_the_steps_that_it_reaches(diff):
    world = SimpleNamespace(time=1)
    reader = step(lambda ctx: {"title": ctx.state["topic"].title()}, name="reader")
    clock = step(lambda ctx: {"time": world.time}, name="clock")

    @pipeline(steps=[reader, clock])
    def flow(topic: str, size: int = 1):
        return {"topic": topic}

    first = flow("orders")
    world.time = 2
    assert causes(diff(first, flow("carts"))) == {
        "(input)": ["parameter: a different value was given for topic"],
        "reader": ["upstream: it read topic, written differently by (input)"],
        "clock": ["unknown: no recorded input differs"],
    }


def test_a_secret_parameter_is_named_as_not_recorded(diff):
    @pipeline(steps=[step(lambda ctx: None, name="idle")])
    def flow(token: SecretStr):
        return {"length": len(token.get_secret_value())}

    found = diff(flow(SecretStr("first-secret")), flow(SecretStr("another-secret")))
    assert causes(found) == {"(input)": ["unknown: no recorded input differs, but token is not recorded"]}


def test_edited_and_new_steps_are_put_down_to_the_code(diff):
    def giving(name, value):
        return step(lambda ctx: {name: value}, name=name)

    first, second = flow_of(giving("a", 1))(), flow_of(giving("a", True), giving("b", None))()
    found = diff(first, second)
    assert found["state"] == [
        {"key": "a", "change": "changed", "before": 1, "after": True},
        {"key": "b", "change": "added", "after": None},
    ]
    assert causes(found) == {
        "a": ["code: the value of value differs"],
        "b": ["code: the first run's pipeline has no step b"],
    }


@pytest.mark.slow
def test_artifacts_are_compared_by_content_wherever_their_refs_are(diff):
    world = SimpleNamespace(text="one", time=1)

    @step
    def make(ctx):
        ticket = ctx.artifacts.put(world.text, kind="report", media_type="text/plain")
        ctx.results.record(facts=[Fact(kind="report", name="Q3", ref=ticket.ref)])
        return {"ticket": ticket, "tickets": [ticket], "note": f"See {ticket.ref}."}

    @step(after=[make], for_each="tickets")
    def use(ctx):
        return [ctx.state["ticket"]["bytes"], world.time]

    flow = flow_of(make, use)
    first = flow()
    assert "are the same" in diff(first, flow(), text=True)

    world.time = 2
    assert causes(diff(first, flow())) == {"use[0]": ["unknown: no recorded input differs"]}

    world.text = "three"
    assert causes(diff(first, flow()))["use[0]"] == [
        "upstream: it read ticket, written differently by make",
        "upstream: its item differs",
        "upstream: it was offered different results of make",
    ]


def test_facts_are_compared_and_a_steps_own_edit_is_not_its_cause(diff, tmp_path):
    world = SimpleNamespace(source="class Order:\n    total: int\nclass Cart: ...\n")

    @step(extract=[python_symbols("models.py")], watch="models.py")
    def models(ctx):
        (ctx.workdir / "models.py").write_text(world.source)

    @step(after=[models])
    def api(ctx):
        return {"names": [fact.name for fact in ctx.results.facts(kind="type")]}

    flow = flow_of(models, api)
    first = flow()
    (tmp_path / "models.py").unlink()
    world.source = "class Order:\n    total: float\n"
    second = flow()

    found = diff(first, second)
    cart, order = found["facts"]
    assert (cart["step"], cart["before"]["name"], cart["after"]) == ("models", "Cart", None)
    assert (order["before"]["members"], order["after"]["members"]) == (["total: int"], ["total: float"])
    assert causes(found) == {
        "models": ["unknown: no recorded input differs"],
        "api": ["upstream: it was offered different results of models"],
    }
    assert "+ models: type `Order`" in diff(first, second, text=True)


def test_items_and_rounds_that_one_run_lacks_are_explained(diff):
    each = step(lambda ctx: ctx.item.upper(), name="each", for_each="names")
    count = step(
        lambda ctx: {"done": ctx.round == len(ctx.state["names"])},
        name="count",
        until=lambda state: state["done"],
        max_rounds=5,
    )

    @pipeline(steps=[each, count])
    def flow(names: list[str]):
        return {"names": names}

    first = flow(["b", "a"])
    found = causes(diff(first, flow(["c", "b", "a"])))
    assert found.keys() == {"(input)", "each[c]", "count#2", "count#3"}
    assert found["each[c]"] == ["upstream: names has no such item in the first run"]
    assert found["count#3"] == ["upstream: count ended before this round in the first run"]
    assert diff(first, flow(["a", "b"]))["state"] == [
        {"key": "names", "change": "reordered"},
        {"key": "each", "change": "reordered"},
    ]


@pytest.mark.slow
def test_a_difference_is_followed_through_a_nested_pipeline(diff):
    @pipeline(steps=[step(lambda ctx: {"loud": ctx.state["word"].upper()}, name="shout")])
    def inner(word: str):
        return {"word": word}

    @pipeline(steps=[nested(inner, inputs=["word"], outputs=["loud"])])
    def outer(word: str):
        return {"word": word}

    assert causes(diff(outer("a"), outer("b"))) == {
        "(input)": ["parameter: a different value was given for word"],
        "inner/(input)": ["upstream: it read word, written differently by (input)"],
        "inner/shout": ["upstream: it read inner/word, written differently by inner/(input)"],
        "inner": ["upstream: it read inner/loud, written differently by inner/shout"],
    }


def test_a_failed_run_differs_until_it_is_resumed(diff):
    switch = Switch()
    early = step(lambda ctx: {"n": 1}, name="early")
    fragile = step(switch.check, name="fragile", after=[early])
    flow = flow_of(early, fragile, step(lambda ctx: None, name="last", after=[fragile]))
    with pytest.raises(RuntimeError):
        flow()
    failed = open_run("last")
    switch.broken = False
    good = flow()

    found = diff(good, failed)
    assert found["steps"][0]["errors"] == [None, "RuntimeError: the switch is broken"]
    assert causes(found)["last"] == ["unfinished: the second run (failed) has not finished it"]
    assert diff(good, resume(flow, failed.id))["steps"] == []


def test_a_persons_answer_and_a_reruns_value_are_causes(diff):
    draft = step(lambda ctx: {"text": "a"}, name="draft")
    send = step(
        lambda ctx: {"sent": ctx.ask("ok", "Send?") and ctx.state["text"]}, name="send", after=[draft]
    )
    asking = flow_of(draft, send)

    def answered(value):
        with pytest.raises(RunWaiting) as waiting:
            asking()
        return resume(asking, waiting.value.run.id, answers={"ok": value})

    assert causes(diff(answered(True), answered(False))) == {
        "send": ["person: a person answered ok differently"]
    }

    copying = flow_of(draft, step(lambda ctx: {"copy": ctx.state["text"]}, name="copy", after=[draft]))
    first = copying()
    assert causes(diff(first, rerun(copying, first.id, from_step="copy", state={"text": "b"}))) == {
        "copy(set)": ["parameter: a rerun set these values"],
        "copy": ["upstream: it read text, written differently by draft, copy(set)"],
    }


def test_bills_are_shown_side_by_side_and_text_stays_text(diff):
    world = SimpleNamespace(model="small", tokens=10)

    @step
    def write(ctx):
        ctx.add_usage(model=world.model, input_tokens=world.tokens, output_tokens=1, cost=0.5)
        return {"text": "same " * 100 + f"\x1b[2J\u202e{world.model}"}

    flow = flow_of(write)
    first = flow()
    world.model, world.tokens = "large", 2000
    printed = diff(first, flow(), text=True)
    assert "model: it called small in the first run, and large in the second" in printed
    assert '\\u001b[2J\\u202elarge"' in printed
    assert "+ write        1 call(s), 2,000 in, 1 out, $0.5000" in printed


def looking(place):
    return tool_calls(("look", {"place": place}))


@pytest.mark.parametrize(
    ("script", "changed", "cause"),
    [
        (
            [looking("b"), looking("a"), "No."],
            {},
            "answer: a model gave a different answer to the same request",
        ),
        (
            [looking("a"), looking("b"), "No."],
            {},
            "answer: a model gave a different answer to the same request",
        ),
        (
            [looking("a"), looking("a"), "No."],
            {},
            "answer: a model gave a different answer to the same request",
        ),
        (
            [looking("a"), looking("a"), "No."],
            {"seen": 2},
            "answer: the same call of look had a different result",
        ),
        (
            ["No."],
            {"prompt": "Hi."},
            "prompt: its prompts differ",
        ),
        ([looking("a"), looking("a"), "Yes."], {"time": 2}, "unknown: no recorded input differs"),
    ],
)
def test_an_agents_runs_are_compared_where_they_part(diff, monkeypatch, script, changed, cause):
    world = SimpleNamespace(seen=1, prompt="Look.", time=1)

    def look(place: str):
        return world.seen

    @step
    def ask(ctx):
        agent = Agent(OpenAIStub.model, tools=[look], capabilities=[StepSupport()])
        return {"reply": agent.run_sync(world.prompt).output, "time": world.time}

    with OpenAIStub(looking("a"), looking("a"), "Yes.", *script) as stub:
        stub.use(monkeypatch)
        first = flow_of(ask)()
        vars(world).update(changed)
        assert causes(diff(first, flow_of(ask)())) == {"ask": [cause]}


def test_a_reused_steps_answers_are_found_in_the_run_that_paid_for_them(diff, monkeypatch):
    def ask(ctx):
        return {"reply": Agent(OpenAIStub.model, capabilities=[StepSupport()]).run_sync("Well?").output}

    with OpenAIStub("Yes.", "No.") as stub:
        stub.use(monkeypatch)
        _, reused, fresh = (flow_of(step(ask, reuse=reuse))() for reuse in (True, True, False))
    assert causes(diff(reused, fresh)) == {
        "ask": ["answer: a model gave a different answer to the same request"]
    }


def test_it_does_not_import_prefect(diff):
    def make(ctx):
        return {"ref": ctx.artifacts.put("x", kind="note", media_type="text/plain").ref}

    run = flow_of(step(make))()
    script = (
        "import sys, prefect_agentcore.cli as cli; cli.main(sys.argv[1:]); print('prefect' in sys.modules)"
    )
    assert python("-c", script, "diff", run.id, "last").stdout.endswith("are the same.\nFalse\n")


@given(st.lists(st.integers(0, 4)), st.lists(st.integers(0, 4)))
def test_list_changes_are_exactly_the_items_that_came_and_went(before, after):
    changes = list(Comparer(lambda ref: None).changes(before, after))
    removed, added = ([each for each in changes if each.kind == kind] for kind in ("removed", "added"))
    assert Counter(before[int(each.path[0])] for each in removed) == Counter(before) - Counter(after)
    assert Counter(after[int(each.path[0])] for each in added) == Counter(after) - Counter(before)
    assert bool(changes) == (before != after)
