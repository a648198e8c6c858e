"""What a run stores and sends grows with its work."""

import pytest
from prefect.context import TaskRunContext

from prefect_agentcore import Fact, ResultsLedger, open_run, rerun, resume, step
from prefect_agentcore.errors import RecordError
from prefect_agentcore.storage._local import LocalBucket
from tests.support.pipelines import Switch, flow_of, task_runs

ROUNDS = 80


def line(number):
    return f"{number:04}" + "x" * 2000


GROWING = {
    "append": lambda ctx, number: ctx.state.append("work", line(number)),
    "merge": lambda ctx, number: ctx.state.merge("work", {str(number): line(number)}),
    "set a list": lambda ctx, number: ctx.state.update(work=[*ctx.state.get("work", []), line(number)]),
    "set a dict": lambda ctx, number: ctx.state.update(
        work={**ctx.state.get("work", {}), str(number): line(number)}
    ),
    "set a text": lambda ctx, number: ctx.state.update(work=ctx.state.get("work", "") + line(number)),
    "new keys": lambda ctx, number: ctx.state.update({str(number): line(number)}),
}


@pytest.fixture
def written(monkeypatch):
    """The size of each write to the store."""
    sizes, write = [], LocalBucket.write

    def counting(self, key, body):
        sizes.append(len(body))
        write(self, key, body)

    monkeypatch.setattr(LocalBucket, "write", counting)
    return sizes


def checkpointing(change, switch):
    def work(ctx):
        for number in range(ctx.state.get("next", 0), ROUNDS):
            change(ctx, number)
            ctx.results.record(facts=[Fact(kind="round", name=str(-number))])
            ctx.state["next"] = number + 1
            ctx.checkpoint()
        switch.check()

    return flow_of(
        step(work), step(lambda ctx: {"facts": len(ctx.results.facts())}, name="last", after="work")
    )


@pytest.mark.slow
@pytest.mark.parametrize("how", GROWING)
def test_a_checkpoint_stores_what_is_new(written, how):
    switch = Switch()
    flow = checkpointing(GROWING[how], switch)
    with pytest.raises(RuntimeError):
        flow()
    assert sum(written) < 1.5 * ROUNDS * len(line(0))
    switch.broken = False
    resumed = resume(flow, "last")
    assert repr(resumed.state) == repr(flow().state)
    assert resumed.state["facts"] == ROUNDS


def test_values_that_were_replaced_do_not_pile_up(default_store):
    switch = Switch()
    flow = checkpointing(lambda ctx, number: ctx.state.update(draft=line(number) * 10), switch)
    with pytest.raises(RuntimeError):
        flow()
    assert sum(path.stat().st_size for path in default_store.rglob("*.json")) < 15 * len(line(0) * 10)
    switch.broken = False
    assert resume(flow, "last").state["draft"] == line(ROUNDS - 1) * 10


@pytest.mark.slow
def test_chained_fan_outs_share_their_edges_and_their_view(default_store):
    width, edges, omitted = 90, [], set()

    @step(for_each="items")
    def draft(ctx):
        ctx.results.record(facts=[Fact(kind="section", name=f"the draft of {ctx.item}")])

    @step(after=draft, for_each="items")
    def review(ctx):
        edges.extend(edge.id for edge in TaskRunContext.get().task_run.task_inputs["after"])
        omitted.add(ctx.results.omitted)

    steps = draft, review, step(lambda ctx: None, name="last", after=review)
    flow = flow_of(*steps, initial={"items": list(range(width))}, results=ResultsLedger(max_chars=1500))
    run = flow()

    junction = task_runs(run.id, 2 * width + 2)["review(start)"]
    assert (edges, len(junction.task_inputs["after"])) == ([junction.id] * width, width)
    [labels] = omitted
    assert len(labels) > 64
    holders = [
        path for path in default_store.rglob("*.json") if f'"{labels[0]}","{labels[1]}"' in path.read_text()
    ]
    assert len(holders) == 1
    for copy in (open_run(run.id), open_run(rerun(flow, run.id, from_step="last").id)):
        assert copy.told("review[7]") == run.told("review[7]")
        assert copy.told("review[7]").omitted == labels

    holders[0].unlink()
    with pytest.raises(RecordError, match="was told is lost"):
        open_run(run.id).told("review[7]")
