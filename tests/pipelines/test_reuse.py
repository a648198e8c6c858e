import os
import time

import pytest

from prefect_agentcore import Fact, RunWaiting, open_run, pipeline, rerun, resume, step
from prefect_agentcore.cli import main
from prefect_agentcore.errors import RunNotFoundError, RunRefusedError
from prefect_agentcore.extractors import python_symbols
from tests.support.pipelines import bundles, flow_of, statuses


def reviewing(calls, name="review"):
    @step(reuse=True, watch="*.py")
    def triage(ctx):
        calls.append(ctx.state["topic"])
        ctx.results.record(facts=[Fact(kind="finding", name="slow")])
        return {"report": ctx.artifacts.put(f"about {ctx.state['topic']}", kind="report")}

    @step(after=triage)
    def publish(ctx):
        return {"text": ctx.artifacts.get(ctx.state["report"]).data, "facts": len(ctx.results.facts())}

    @pipeline(steps=[triage, publish], name=name, scope=lambda state: {"tenant": state["tenant"]})
    def review(topic: str, tenant: str = "acme", unread: int = 0):
        return {"topic": topic, "tenant": tenant, "unread": unread}

    return review


def test_an_unchanged_step_is_reused_with_its_facts_and_tickets():
    calls = []
    review = reviewing(calls)
    review("a"), review("b")
    run = review("a", unread=1)
    assert calls == ["a", "b"]
    assert statuses(run) == {"triage": "restored", "publish": "done"}
    assert (run.state["text"], run.state["facts"]) == ("about a", 1)


def test_nothing_is_reused_across_files_tenants_or_pipelines(tmp_path):
    calls = []
    reviewing(calls)("a")
    reviewing(calls)("a", tenant="other")
    reviewing(calls, name="another")("a")
    (tmp_path / "new.py").touch()
    reviewing(calls)("a")
    assert len(calls) == 4


def test_a_step_whose_files_or_artifacts_are_gone_runs_again(tmp_path):
    @step(reuse=True, extract=python_symbols("out.py"))
    def write(ctx):
        (ctx.workdir / "out.py").write_text("A = 1\n")
        return {"ticket": ctx.artifacts.put("x", kind="note")}

    flow_of(write)()
    (tmp_path / "out.py").unlink()
    assert flow_of(write)().steps["write"].status == "done"
    reused = flow_of(write)()
    assert reused.steps["write"].status == "restored"
    reused.artifacts.delete(reused.state["ticket"])
    assert flow_of(write)().steps["write"].status == "done"


def test_a_step_that_is_told_something_new_is_not_reused():
    names = iter(["One", "Two"])
    first = step(lambda ctx: ctx.results.record(facts=[Fact(kind="type", name=next(names))]), name="first")
    second = step(lambda ctx: {"told": ctx.results.prompt}, name="second", after=first, reuse=True)
    flow_of(first, second)()
    assert "Two" in flow_of(first, second)().state["told"]


def test_an_approval_is_not_reused():
    flow = flow_of(step(lambda ctx: {"ok": ctx.ask("ship", "Ship?")}, name="gate", reuse=True))
    with pytest.raises(RunWaiting):
        flow()
    resume(flow, "last", answers={"ship": True})
    with pytest.raises(RunWaiting):
        flow()


@pytest.mark.slow
def test_prune_keeps_what_a_surviving_run_uses(default_store):
    calls = []
    review = reviewing(calls)
    old = review("a")
    with pytest.raises(RunWaiting) as waiting:
        flow_of(step(lambda ctx: ctx.ask("q", "Well?"), name="ask"))()
    a_month_ago = time.time() - 30 * 86_400 - 60
    for path in default_store.rglob("*"):
        os.utime(path, (a_month_ago, a_month_ago))
    new = review("a")
    assert main(["prune", "--older-than", "30d", "--dry-run"]) == 0
    assert open_run(old.id).status == "done"
    assert main(["prune", "--older-than", "30d"]) == 0

    assert not [path for path in default_store.rglob("*") if old.id in str(path)]
    assert open_run(waiting.value.run.id).status == "waiting"
    assert open_run(new.id).artifacts.get(new.state["report"]).data == "about a"
    review("a")
    assert calls == ["a"]


def diamond(calls, **api_options):
    def declare(name, body, **options):
        return step(lambda ctx: calls.append(name) or body(ctx), name=name, **options)

    return flow_of(
        declare("plan", lambda ctx: {"plan": "A", "notes": ctx.artifacts.put("n", kind="note")}),
        declare(
            "api", lambda ctx: {"api": ctx.state["plan"] + ctx.state["style"]}, after="plan", **api_options
        ),
        declare("docs", lambda ctx: {"docs": ctx.state["plan"] + ctx.state["language"]}, after="plan"),
        declare(
            "ship", lambda ctx: {"ship": ctx.artifacts.get(ctx.state["notes"]).data}, after=["api", "docs"]
        ),
        initial={"style": "-rest", "language": "-en"},
    )


def test_a_rerun_is_a_new_run_that_repeats_only_what_is_downstream(default_store):
    calls = []
    flow = diamond(calls)
    original = flow()
    files = {path: path.read_bytes() for path in default_store.rglob("*") if path.is_file()}
    calls.clear()
    run = rerun(flow, original.id, from_step="api", state={"style": "-rpc"})

    assert (calls, run.id != original.id) == (["api", "ship"], True)
    assert statuses(open_run(run.id)) == {
        "plan": "restored",
        "api": "done",
        "docs": "restored",
        "ship": "done",
    }
    assert (run.state["api"], run.state["docs"], run.state["ship"]) == ("A-rpc", "A-en", "n")
    assert all(path.read_bytes() == content for path, content in files.items())


@pytest.mark.slow
def test_a_value_that_an_earlier_step_wrote_can_be_set_too():
    calls = []
    flow = diamond(calls)
    run = rerun(flow, flow().id, from_step="api", state={"plan": "B"})
    assert (run.state["api"], run.state["docs"]) == ("B-rest", "A-en")
    assert "api(set)" in [bundle["stage"] for bundle in bundles(run)]
    calls.clear()
    assert rerun(flow, run.id, from_step="ship").state["api"] == "B-rest"
    assert calls == ["ship"]
    assert rerun(flow, run.id, from_step="plan").state["api"] == "A-rest"


@pytest.mark.slow
def test_a_sibling_that_read_a_changed_initial_value_runs_again():
    flow = diamond([])
    assert rerun(flow, flow().id, from_step="api", state={"language": "-fr"}).state["docs"] == "A-fr"


@pytest.mark.slow
def test_one_item_can_be_rerun():
    calls = []
    flow = flow_of(step(lambda ctx: calls.append(ctx.item), name="each", for_each="n"), initial={"n": [1, 2]})
    rerun(flow, flow().id, from_step="each[2]")
    assert sorted(calls) == [1, 2, 2]


@pytest.mark.slow
def test_a_rerun_refuses_an_unknown_step_and_a_second_effect():
    calls = []
    flow = diamond(calls, idempotent=False)
    original = flow()
    with pytest.raises(RunNotFoundError, match="no step 'apy'. Try: api"):
        rerun(flow, original.id, from_step="apy")
    with pytest.raises(RunRefusedError, match="'api' is not idempotent"):
        rerun(flow, original.id, from_step="plan")
    assert (len(calls), open_run("last").id) == (4, original.id)
    assert rerun(flow, original.id, from_step="plan", force=True).status == "done"
