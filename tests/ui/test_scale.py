"""A wide run stays within the request budget and Prefect's limits on size."""

import logging
import time
from collections import Counter

import pytest
from prefect.events.worker import EventsWorker
from prefect.settings import get_current_settings

from prefect_agentcore import PermissionPolicy, open_run, step
from prefect_agentcore.tasks import classify_action
from tests.support.faults import faulty_proxy
from tests.support.pipelines import flow_of
from tests.ui.reading import cards, publishing_through, report, rows, section

ITEMS = 2000


def busiest_minute(times):
    return max(sum(start <= at <= start + 60 for at in times) for start in times)


@pytest.fixture
def proxy(prefect_server):
    """It sees the publisher's requests, and notes when each came."""
    with faulty_proxy(prefect_server) as proxy, publishing_through(proxy):
        proxy.times = []
        proxy.answer = lambda request: proxy.times.append(time.monotonic())
        yield proxy


@pytest.mark.slow
def test_a_long_chain_keeps_to_the_budget_and_still_has_its_failure_and_its_report(proxy):
    def work(ctx):
        return {"share": 1 / (130 - ctx.round)}

    state = flow_of(step(work, until=lambda state: False, max_rounds=130))(return_state=True)
    run = open_run(state.state_details.flow_run_id)
    assert busiest_minute(proxy.times) <= 120
    assert report(run).startswith("under-test: failed")
    shown = cards(run)
    assert "Results of work#130, which failed" in shown
    assert len(shown) == 130 or f"missing for {130 - len(shown)} of the steps" in report(run)


@pytest.mark.slow
def test_2000_items_with_10_verdicts_each(proxy, monkeypatch, caplog):
    sizes = Counter()

    def measuring(worker, event):
        """Storing 26,000 events would keep the server busy for minutes, so they end here."""
        if event.event.startswith("agentcore."):
            sizes[event.size_bytes] += 1

    monkeypatch.setattr(EventsWorker, "send", measuring)
    caplog.set_level(logging.CRITICAL, "prefect.task_runs")
    policy = PermissionPolicy(allow=["look"], deny=["erase"])

    @step(for_each="items", optional=True)
    def check(ctx):
        ctx.add_usage(model="in-house", input_tokens=100, output_tokens=10, cost=0.001)
        for page, tool in enumerate(["look"] * 9 + ["erase"]):
            # The task's function alone: its verdict goes the same way as an agent's.
            classify_action.fn({"tool": tool, "arguments": {"page": page, "why": "x" * 300}}, policy=policy)
        if ctx.item % 50 == 0:
            raise ValueError("It does not add up.")
        return f"Item {ctx.item} is in order."

    run = flow_of(check, initial={"items": list(range(ITEMS))})()

    largest = max(len(request.body) for request in proxy.requests)
    print(f"{len(proxy.times)} requests in {proxy.times[-1] - proxy.times[0]:.0f} s", end=", ")
    print(
        f"{busiest_minute(proxy.times)} in the busiest minute, {largest} bytes at most, events {max(sizes)}"
    )
    assert busiest_minute(proxy.times) <= 120
    assert largest < 500_000
    assert sizes.total() == 10 * ITEMS
    assert max(sizes) < get_current_settings().server.events.maximum_size_bytes
    assert "18,000 allowed, 2,000 denied" in section(run, "Verdicts")
    assert {row[1] for row in rows(run, "Verdicts")} == {"denied"}
    assert rows(run, "Steps") == [["check", "done", "", "", "2,000 items: 40 failed, 1,960 done."]]
    assert rows(run, "Bill")[1][:2] == ["check", str(run.bill.paid)]
    first_failures = {f"Results of check[{item}], which failed" for item in range(0, 1000, 50)}
    assert {"Results of check", *first_failures} <= cards(run).keys()
    assert len(cards(run)) < 25  # A later failure may have ended before an earlier one.
