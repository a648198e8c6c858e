import itertools
import threading

import pytest

from prefect_agentcore import RunStopped, open_run, rerun, resume, step
from prefect_agentcore.errors import InvalidInputError
from tests.support.pipelines import flow_of, published, statuses


def spend(ctx, cost=0.25, model="in-house"):
    ctx.add_usage(model=model, input_tokens=70, output_tokens=30, cost=cost)


def test_the_bill_counts_failed_attempts_and_keeps_reused_steps_apart():
    attempts = []

    @step(retries=1, after="first")
    def flaky(ctx):
        spend(ctx)
        attempts.append(1)
        assert len(attempts) > 1

    flow = flow_of(step(spend, name="first"), flaky)
    run = flow()
    bill = open_run(run.id).bill
    assert (bill.paid.calls, bill.paid.tokens, bill.paid.cost, bill.reused.calls) == (3, 300, 0.75, 0)
    assert {label: part.paid.calls for label, part in bill.steps.items()} == {"first": 1, "flaky": 2}
    assert "3 call(s), 210 in, 90 out, $0.7500" in published(run.id)["Run summary"]

    again = rerun(flow, run.id, from_step="flaky").bill
    assert (again.paid.calls, again.reused.calls, again.steps["first"].reused.cost) == (1, 1, 0.25)


def test_a_price_is_looked_up_and_an_unknown_one_shows_as_unknown():
    known = step(lambda ctx: spend(ctx, None, "openai:gpt-4o"), name="known")
    bill = flow_of(known, step(lambda ctx: spend(ctx, None), name="unknown"))().bill
    assert bill.steps["known"].paid.cost > 0
    assert bill.paid.cost is None
    assert str(bill.steps["unknown"].paid).endswith("cost unknown")


@pytest.mark.parametrize(("cap", "low", "high"), [("max_tokens", 250, 5000), ("max_cost", 0.6, 20)])
def test_a_cap_stops_a_looping_step_until_it_is_raised(cap, low, high):
    @step(retries=3)
    def loop(ctx):
        while len(ctx.state.get("calls", [])) < 10:
            ctx.state.append("calls", 1)
            ctx.checkpoint()
            spend(ctx)

    with pytest.raises(RunStopped, match=cap) as stopped:
        flow_of(loop, **{cap: low})()
    assert (statuses(stopped.value.run), stopped.value.run.bill.paid.calls) == ({"loop": "pending"}, 4)
    with pytest.raises(RunStopped):
        resume(flow_of(loop, **{cap: low}), "last")
    assert resume(flow_of(loop, **{cap: high}), "last").bill.paid.calls == 10


def test_the_step_that_reaches_a_cap_keeps_its_result():
    with pytest.raises(RunStopped) as stopped:
        flow_of(step(spend, name="a"), step(spend, name="b", after="a"), max_tokens=50)()
    assert statuses(stopped.value.run) == {"a": "done", "b": "pending"}


def test_impossible_usage_is_refused():
    with pytest.raises(InvalidInputError, match="none below zero"):
        flow_of(step(lambda ctx: spend(ctx, float("nan")), name="a"))()


def test_a_call_that_was_in_flight_at_the_cap_keeps_its_answer():
    paid, both_paid, first_reported = [], threading.Barrier(2), threading.Event()

    @step(for_each="items")
    def each(ctx):
        paid.append(ctx.item)
        both_paid.wait(60)
        if ctx.item == "second":
            first_reported.wait(60)
        spend(ctx)
        first_reported.set()
        return ctx.item

    run = flow_of(each, initial={"items": ["first", "second"]}, max_tokens=100)()
    assert (run.state["each"], len(paid), run.bill.paid.calls) == (["first", "second"], 2, 2)


def test_a_loop_stops_at_the_checkpoint_that_holds_its_last_answer():
    answers = itertools.count(1)

    @step
    def loop(ctx):
        while len(ctx.state.get("answers", [])) < 6:
            answer = next(answers)
            spend(ctx)
            ctx.state.append("answers", answer)
            ctx.checkpoint()

    with pytest.raises(RunStopped) as stopped:
        flow_of(loop, max_tokens=250)()
    assert stopped.value.run.bill.paid.calls == 4
    assert resume(flow_of(loop, max_tokens=5000), "last").state["answers"] == [1, 2, 3, 4, 5, 6]


def test_a_step_that_keeps_paying_past_the_cap_is_stopped():
    def endless(ctx):
        while True:
            spend(ctx)

    with pytest.raises(RunStopped) as stopped:
        flow_of(step(endless), max_tokens=250)()
    assert stopped.value.run.bill.paid.calls == 5
