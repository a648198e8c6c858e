"""A replay stores its artifacts anew, at another time and under other refs."""

import pytest

from prefect_agentcore import durable, step
from prefect_agentcore.cli import main
from prefect_agentcore.errors import ReplayError
from prefect_agentcore.testing import replay
from tests.support.pipelines import flow_of


def report(text):
    return step(lambda ctx: {"report": ctx.artifacts.put(text, kind="report")}, name="write")


def test_a_ticket_counts_as_the_recorded_one_if_its_artifact_is_the_same(prefect_server):
    sent = []

    @step(after="write", idempotent=False)
    def send(ctx):
        sent.append(ctx.artifacts.get(ctx.state["report"]).data)
        return {"sent": sent[-1]}

    assert main(["export", flow_of(report("Good."), send)().id, "run.json"]) == 0
    assert (replay(flow_of(report("Good."), send), "run.json").state["sent"], sent) == ("Good.", ["Good."])
    with pytest.raises(ReplayError, match=r"\+report\.digest"):
        replay(flow_of(report("Poor."), send), "run.json")


@pytest.mark.slow
def test_a_durable_call_on_a_new_ref_says_why_it_has_no_result(prefect_server):
    @durable
    def count_pages(ref: str) -> int:
        return 1

    count = step(lambda ctx: {"pages": count_pages(ctx.state["report"]["ref"])}, name="count", after="write")
    flow = flow_of(report("Good."), count)
    assert main(["export", flow().id, "run.json"]) == 0
    with pytest.raises(ReplayError, match="ref is new in each run"):
        replay(flow, "run.json")
