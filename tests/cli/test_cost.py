import json
import time

import pytest

from prefect_agentcore import RunWaiting, open_run, rerun, resume, step
from prefect_agentcore.runs import Cap, Usage
from prefect_agentcore.storage import open_bucket
from tests.promises.stores import load, unpack
from tests.support.pipelines import flow_of

pytestmark = pytest.mark.usefixtures("prefect_server")


def spending(name, model, cost, **options):
    return step(
        lambda ctx: ctx.add_usage(model=model, input_tokens=700, output_tokens=300, cost=cost),
        name=name,
        **options,
    )


def parts(cli, *arguments):
    code, out, err = cli("cost", "--json", *arguments)
    assert code == 0, err
    return [
        (part["pipeline"], part["model"], part["calls"], part["cost"]) for part in json.loads(out)["parts"]
    ]


def test_cost_adds_up_what_was_paid_by_pipeline_and_model(cli):
    triage = flow_of(
        spending("sort", "small", 0.25), spending("reply", "large", 2, after="sort"), name="triage"
    )
    rerun(triage, triage().id, from_step="reply")
    flow_of(spending("sum", "in-house", None), name="digest")()

    assert parts(cli) == [
        ("triage", "large", 2, 4),
        ("triage", "small", 1, 0.25),
        ("digest", "in-house", 1, None),
    ]
    assert cli("cost")[1].splitlines() == [
        "PIPELINE  MODEL     CALLS  TOKENS IN  TOKENS OUT  COST",
        "triage    large     2      1,400      600         $4.0000",
        "triage    small     1      700        300         $0.2500",
        "digest    in-house  1      700        300         cost unknown",
        "(all)               4      2,800      1,200       $4.2500 + unknown",
    ]


def test_a_run_that_began_earlier_counts_only_with_what_it_paid_in_the_period(cli, monkeypatch):
    approve = step(lambda ctx: {"go": ctx.ask("go", "Go on?")}, name="approve", after="draft")
    flow = flow_of(spending("draft", "small", 1), approve, spending("polish", "large", 2, after=approve))
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() - 40 * 86_400)
        flow_of(spending("old", "small", 8))()
        with pytest.raises(RunWaiting):
            flow()
    resume(flow, "last", answers={"go": True})

    assert parts(cli) == [("under-test", "large", 1, 2)]
    assert parts(cli, "--since", "6w") == [("under-test", "small", 2, 9), ("under-test", "large", 1, 2)]


def test_cost_reads_no_step_and_no_call_of_a_run_that_ended(cli, default_store, monkeypatch):
    flow_of(spending("each", "small", 1, for_each="items"), initial={"items": list(range(5))})()
    bucket, keys = type(open_bucket(default_store)), []
    read = bucket.read
    monkeypatch.setattr(bucket, "read", lambda self, key: keys.append(key) or read(self, key))

    assert parts(cli) == [("under-test", "small", 5, 5)]
    assert [key.rpartition("/")[2] for key in keys] == ["00001.claim.json", "00001.ending.json", "run.json"]


@pytest.mark.parametrize("lost", [["ending"], ["ending", "finished"]])
def test_the_calls_of_a_killed_run_count(cli, default_store, lost):
    run = flow_of(spending("draft", "small", 1))()
    for kind in lost:
        for document in default_store.glob(f"**/{run.id}/*/*.{kind}.json"):
            document.unlink()
    assert open_run(run.id).status != "done"
    assert parts(cli) == [("under-test", "small", 1, 1)]


def test_runs_of_format_1_count(cli, default_store):
    unpack(load("format1/agents.json"), default_store)
    paid = open_run("killed").bill.paid + open_run("waiting").bill.paid
    total = json.loads(cli("cost", "--since", "9999d", "--json")[1])["total"]
    assert (total["calls"], total["input_tokens"]) == (paid.calls, paid.input_tokens) != (0, 0)


def test_a_run_that_cannot_be_read_is_named_and_left_out(cli, default_store):
    flow = flow_of(spending("draft", "small", 1))
    broken = flow()
    flow()
    next(default_store.glob(f"**/{broken.id}/turns/*.ending.json")).write_text("{")
    _, out, err = cli("cost", "--json")
    assert (json.loads(out)["total"]["cost"], json.loads(out)["unreadable_runs"]) == (1, 1)
    assert broken.id in err


def test_cost_says_when_there_is_none_and_refuses_a_period_without_a_unit(cli):
    assert cli("cost") == (
        0,
        "",
        "No run in this store made a model call in the last 30d. --store names another.\n",
    )
    assert cli("cost", "--since", "30")[0] == 2


@pytest.mark.parametrize(
    ("dollars", "shown"),
    [
        (0, "$0.0000"),
        (3e-9, "$0.000000003"),
        (0.0000432, "$0.000043"),
        (0.0000999, "$0.0001"),
        (2, "$2.0000"),
    ],
)
def test_only_a_cost_of_nothing_looks_like_nothing(dollars, shown):
    assert str(Usage(calls=1, known_cost=dollars)).endswith(f", {shown}")
    assert f"It has cost {shown}, and" in str(Cap("max_cost", dollars, dollars))
