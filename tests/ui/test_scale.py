"""A wide run stays within the request budget and Prefect's limits on size."""

import time
from collections import Counter

import pytest
from prefect.events.worker import EventsWorker
from prefect.settings import get_current_settings
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import PermissionPolicy, SharedLoopTaskRunner, open_run, step
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.faults import faulty_proxy
from tests.support.pipelines import flow_of
from tests.ui.reading import cards, publishing_through, report, rows, section

ITEMS = 2000


async def answer(messages, info):
    if len(messages) > 1:
        return ModelResponse([TextPart("Checked.")])
    # A denied call is the cheaper one to make, and the one that a reader must not miss.
    calls = [ToolCallPart("look", {"page": 0}), *(ToolCallPart("erase", {"page": n}) for n in range(9))]
    return ModelResponse(calls)


async def look(page: int) -> str:
    return "Fine."


async def erase(page: int) -> str:
    return "Erased."


def busiest_minute(times):
    return max(sum(start <= at <= start + 60 for at in times) for start in times)


@pytest.fixture
def proxy(prefect_server):
    """It sees the publisher's requests, and notes when each came."""
    with faulty_proxy(prefect_server) as proxy, publishing_through(proxy):
        proxy.times = []
        proxy.answer = lambda request: proxy.times.append(time.monotonic())
        yield proxy


def test_a_long_chain_keeps_to_the_budget_and_still_has_its_failure_and_its_report(proxy):
    def work(ctx):
        return {"share": 1 / (130 - ctx.round)}

    state = flow_of(step(work, until=lambda state: False, max_rounds=130))(return_state=True)
    run = open_run(state.state_details.flow_run_id)
    assert busiest_minute(proxy.times) <= 120
    assert report(run).startswith("under-test: failed")
    shown = cards(run)
    assert "Results of work#130, which failed" in shown
    assert len(shown) == 130 or f"{130 - len(shown)} of the steps have no card" in report(run)


@pytest.mark.slow
def test_2000_items_with_10_verdicts_each(proxy, monkeypatch):
    sizes, send = Counter(), EventsWorker.send

    def measuring(worker, event):
        """The server would need minutes to store the verdicts, so they end here. Others go on."""
        if event.event.startswith("agentcore."):
            sizes[event.size_bytes] += 1
        else:
            send(worker, event)

    monkeypatch.setattr(EventsWorker, "send", measuring)
    gate = PermissionGate(PermissionPolicy(allow=["look"], deny=["erase"]))
    agent = Agent(FunctionModel(answer), tools=[look, erase], capabilities=[StepSupport(), gate])

    @step(for_each="items", optional=True)
    async def check(ctx):
        output = (await agent.run(f"Check {ctx.item}.")).output
        if ctx.item % 50 == 0:
            raise ValueError("It does not add up.")
        return output

    run = flow_of(check, initial={"items": list(range(ITEMS))}, task_runner=SharedLoopTaskRunner())()

    largest = max(len(request.body) for request in proxy.requests)
    print(f"{len(proxy.times)} requests in {proxy.times[-1] - proxy.times[0]:.0f} s", end=", ")
    print(
        f"{busiest_minute(proxy.times)} in the busiest minute, {largest} bytes at most, events {max(sizes)}"
    )
    assert busiest_minute(proxy.times) <= 120
    assert largest < 500_000
    assert sizes.total() == 10 * ITEMS
    assert max(sizes) < get_current_settings().server.events.maximum_size_bytes
    assert "2,000 allowed, 18,000 denied" in section(run, "Verdicts")
    assert {row[1] for row in rows(run, "Verdicts")} == {"denied"}
    assert rows(run, "Steps") == [["check", "done", "", "", "2,000 items: 40 failed, 1,960 done."]]
    assert rows(run, "Bill")[1][:2] == ["check", str(run.bill.paid)]
    first_failures = {f"Results of check[{item}], which failed" for item in range(0, 1000, 50)}
    assert {"Results of check", *first_failures} <= cards(run).keys()
    assert len(cards(run)) < 25  # A later failure may have ended before an earlier one.
