"""Failure budgets, retries of what failed, rate limits, caps on a resume, and reading a batch."""

import threading
import time
import uuid

import pytest
from openai import AsyncOpenAI, OpenAI
from prefect import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate

from prefect_agentcore import durable, open_run, rerun, resume, step
from prefect_agentcore.agents import async_http_client, http_client
from prefect_agentcore.errors import (
    InvalidInputError,
    RunRefusedError,
    RunStopped,
    RunWaiting,
    StepFailedError,
    StorageError,
)
from tests.cli.conftest import cli  # noqa: F401
from tests.support.agents import agent_with, failing
from tests.support.openai_stub import OpenAIStub
from tests.support.pipelines import Switch, eventually, flow_of, statuses


class Batch:
    """A fan-out over numbers, of which the `broken` ones fail."""

    def __init__(self, *broken):
        self.broken, self.tried = set(broken), []

    def work(self, ctx):
        self.tried.append(ctx.item)
        if ctx.item in self.broken:
            raise ValueError(f"ticket {ctx.item} is garbled")
        return ctx.item * 10

    def flow(self, count, *later, **options):
        classify = step(self.work, name="classify", for_each="tickets", **options)
        total = step(lambda ctx: {"total": sum(ctx.state["classify"])}, name="total", after=classify)
        return flow_of(classify, total, *later, initial={"tickets": list(range(count))})


@pytest.mark.parametrize("budget", [2, 0.4])
def test_failures_within_the_budget_are_listed_and_can_be_retried_with_what_follows(budget):
    batch = Batch(1, 3)
    flow = batch.flow(5, max_failures=budget)
    run = flow()
    assert (run.state["total"], run.steps["classify"].reason) == (60, "2 of its 5 items failed: 1, 3.")
    assert run.steps["classify[3]"].reason == "ValueError: ticket 3 is garbled"

    batch.broken, batch.tried = {3}, []
    assert (resume(flow, run.id).state["total"], batch.tried) == (60, [])
    run = resume(flow, run.id, retry_failed=True)
    assert (run.state["classify"], run.state["total"], sorted(batch.tried)) == ([0, 10, 20, 40], 70, [1, 3])


def test_past_the_budget_no_more_start_and_a_resume_tries_them_all():
    batch = Batch(*range(1, 10))
    flow = batch.flow(10, max_failures=2, concurrency=1)
    with pytest.raises(
        StepFailedError, match=r"than the 2 that max_failures allows: 1, 2, 3\. .*1 is garbled"
    ):
        flow()
    assert (batch.tried, statuses(open_run("last"))["classify"]) == ([0, 1, 2, 3], "failed")
    batch.broken, batch.tried = set(), []
    assert (resume(flow, "last").state["total"], batch.tried) == (450, [*range(1, 10)])


@pytest.mark.slow
def test_a_plain_resume_leaves_tolerated_failures_as_they_are():
    batch, switch = Batch(1), Switch()
    flow = batch.flow(3, step(switch.check, name="end", after="total"), max_failures=1)
    with pytest.raises(RuntimeError):
        flow()
    switch.broken, batch.tried = False, []
    assert (statuses(resume(flow, "last"))["total"], batch.tried) == ("restored", [])


def test_a_fault_of_the_store_is_not_excused():
    def body(ctx):
        raise StorageError("The store is away.", operation="read")

    with pytest.raises(StorageError):
        flow_of(step(body, for_each="x", max_failures=5), initial={"x": [1]})()
    assert open_run("last").status == "stopped"


def test_retry_failed_also_retries_optional_steps_and_items():
    batch, fail = Batch(1), failing()
    flow = batch.flow(3, step(lambda ctx: fail(), name="extra", optional=True), optional=True)
    run = flow()
    batch.broken = set()
    assert statuses(resume(flow, run.id, retry_failed=True)) == {
        "classify[0]": "restored",
        "classify[1]": "done",
        "classify[2]": "restored",
        "classify": "done",
        "extra": "done",
        "total": "done",
    }


def test_a_rerun_does_not_repeat_a_durable_effect_unasked():
    sent = []

    @durable(idempotent=False)
    def send_mail() -> None:
        sent.append(1)

    def flow(version):
        return flow_of(
            step(lambda ctx: send_mail(), name="send", version=version), step(lambda ctx: None, name="other")
        )

    first = flow("1")()
    with pytest.raises(RunRefusedError, match=r"calls send_mail\(\), which is not idempotent"):
        rerun(flow("1"), first.id, from_step="send")
    with pytest.raises(RunRefusedError, match=r"called send_mail\(\)"):  # It is stale.
        rerun(flow("2"), first.id, from_step="other")
    rerun(flow("1"), first.id, from_step="other")
    assert sent == [1]
    rerun(flow("1"), first.id, from_step="send", force=True)
    assert sent == [1, 1]


def test_a_resume_sets_a_cap_that_later_turns_keep():
    @step(for_each="x", concurrency=1)
    def spend(ctx):
        if ctx.item == 3:
            ctx.ask("go", "Go?")
        ctx.add_usage(model="any", input_tokens=100, output_tokens=0, cost=1)

    flow = flow_of(spend, initial={"x": [*range(8)]}, max_tokens=200)
    with pytest.raises(RunStopped, match="--max-tokens"):
        flow()
    with pytest.raises(InvalidInputError, match="max_cost must be a positive number"):
        resume(flow, "last", max_cost=0)
    with pytest.raises((RunStopped, RunWaiting)):
        resume(flow, "last", max_tokens=10_000, max_cost=5)
    with pytest.raises(RunStopped, match="max_cost is 5"):
        resume(flow, "last", answers={"go": True})
    assert resume(flow, "last", max_cost=100).bill.paid.calls == 8


def new_limit(**options):
    name = f"limit-{uuid.uuid4().hex}"
    with get_client(sync_client=True) as client:
        client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=name, **options))
    return name


def slots_taken(name):
    with get_client(sync_client=True) as client:
        return client.read_global_concurrency_limit_by_name(name).active_slots


@pytest.mark.parametrize("sdk", ["sync", "async", "pydantic-ai"])
def test_each_live_call_takes_a_slot_and_a_replay_takes_none(sdk, monkeypatch, caplog):
    limit, fail = new_limit(limit=100, slot_decay_per_second=1e-9), failing()
    request = {"model": "stub", "messages": [{"role": "user", "content": "Hi."}]}

    async def body(ctx):
        for _ in range(2):
            if sdk == "sync":
                OpenAI(http_client=http_client()).chat.completions.create(**request)
            elif sdk == "async":
                await AsyncOpenAI(http_client=async_http_client()).chat.completions.create(**request)
            else:
                await agent_with().run("Hi.")
        fail()

    with OpenAIStub("Hello.") as stub:
        stub.use(monkeypatch)
        flow_of(step(body, rate_limit=limit, retries=1))()
    assert slots_taken(limit) == len(stub.requests) == 2
    assert "has a rate_limit" not in caplog.text


@pytest.mark.slow
def test_a_call_waits_until_the_limit_has_room(monkeypatch):
    limit, arrivals = new_limit(limit=1, slot_decay_per_second=0.5), []
    with OpenAIStub(lambda request: arrivals.append(time.monotonic()) or "Hello.") as stub:
        stub.use(monkeypatch)
        each = step(
            lambda ctx: agent_with().run_sync("Hi.").output, name="each", for_each="x", rate_limit=limit
        )
        started = time.monotonic()
        flow_of(each, initial={"x": [1, 2, 3]})()
    assert max(arrivals) - started > 3.5


@pytest.mark.parametrize(("exists", "says"), [(False, "gcl create"), (True, "gcl update")])
def test_a_limit_that_is_missing_or_has_no_rate_is_an_error_before_any_work(exists, says):
    batch = Batch()
    with pytest.raises(InvalidInputError, match=says):
        batch.flow(1, rate_limit=new_limit(limit=1) if exists else "no-such-limit")()
    assert batch.tried == []


def test_a_limited_step_that_makes_no_call_we_can_see_warns_once(caplog):
    Batch().flow(3, rate_limit=new_limit(limit=1, slot_decay_per_second=1))()
    assert len({id(each) for each in caplog.records if "made no model call" in each.getMessage()}) == 1


def test_a_running_item_shows_as_running(cli):  # noqa: F811
    release, seen = threading.Event(), []

    @step(for_each="x", concurrency=2)
    def each(ctx):
        if ctx.item == 1:
            eventually(lambda: statuses(open_run(ctx.run_id)).get("each[2]") == "running")
            seen.append(cli("show", ctx.run_id)[1])
            release.set()
        elif ctx.item == 2:
            release.wait(120)

    flow_of(each, initial={"x": [*range(12)]})()
    assert "12 items: 1 done, 2 running, 9 pending." in seen[0]


def test_show_sums_a_fan_out_up_and_why_says_which_item_a_position_is(cli):  # noqa: F811
    run = Batch(3).flow(12, max_failures=1)()
    lines = [line.split() for line in cli("show", run.id)[1].partition("NOTE\n")[2].splitlines()]
    assert [line[:2] for line in lines] == [
        ["classify", "done"],
        ["classify[3]", "failed"],
        ["total", "done"],
    ]
    assert "12 items: 11 done, 1 failed." in " ".join(lines[0])
    assert cli("show", run.id, "--all")[1].count("classify[") == 12

    by_position = cli("why", run.id, "classify[7]")[1]
    assert by_position.startswith("classify[7] = 80")
    assert """Position 7 is the result of item '8'. For item '7', ask about 'classify["7"]'.""" in by_position
    assert cli("why", run.id, 'classify["7"]')[1].startswith("classify[6] = 70\nappended by classify[7]")
    code, _, error = cli("why", run.id, 'classify["3"]')
    assert (code, "ticket 3 is garbled" in error) == (1, True)


def test_a_key_names_an_item(cli):  # noqa: F811
    each = step(lambda ctx: {"size": len(ctx.item)}, name="review", for_each="files")
    run = flow_of(each, initial={"files": ["a.py", "lib/b.py"]})()
    assert cli("why", run.id, "review[lib/b.py].size")[1].startswith("review[1].size = 8")


def test_retry_failed_has_the_new_items_effect_and_repeats_no_other():
    batch, sent = Batch(1), []
    send = step(
        lambda ctx: sent.append(ctx.item),
        name="send",
        after="classify",
        for_each="classify",
        idempotent=False,
    )
    flow = batch.flow(3, send, max_failures=1)
    run = flow()
    batch.broken = set()
    assert (resume(flow, run.id, retry_failed=True).status, sorted(sent)) == ("done", [0, 10, 20])


def test_a_durable_effect_needs_items_that_have_names():
    mail = durable(idempotent=False)(lambda: None)
    with pytest.raises(InvalidInputError, match="items of step 'send' need a key="):
        flow_of(step(lambda ctx: mail(), name="send", for_each="x"), initial={"x": [{}]})()


def test_a_rerun_of_a_later_step_leaves_failed_items_as_they_are():
    batch = Batch(1)
    flow = batch.flow(3, max_failures=1)
    first = flow()
    batch.broken, batch.tried = set(), []
    assert (rerun(flow, first.id, from_step="total").state["total"], batch.tried) == (20, [])
