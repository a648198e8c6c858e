"""The pipeline that made `stored.json`. An edit to a step would make its stored record stale."""

from pathlib import Path

from prefect_agentcore import EntryOptions, Fact, nested, pipeline, step
from prefect_agentcore.extractors import python_symbols


@step(extract=python_symbols("models.py"), entry=EntryOptions(full_for="*", summary=True), watch="*.txt")
def models(ctx):
    (ctx.workdir / "models.py").write_text("class Order:\n    id: int\n")
    ctx.results.record(facts=[Fact(kind="endpoint", name="GET /orders", attrs={"auth": "none"})])
    ctx.state.merge("config", {"db": {"port": 5432}})
    del ctx.state["scratch"]


@step(after=models, for_each="parts", reuse=True)
def write(ctx):
    ctx.add_usage(model="in-house", input_tokens=10, output_tokens=5, cost=0.5)
    return ctx.artifacts.put({"part": ctx.item}, kind="draft")


@step(until=lambda state: len(state["rounds"]) == 2, max_rounds=2)
def polish(ctx):
    ctx.state.append("rounds", ctx.round)


@pipeline(steps=[polish])
def finishing():
    pass


@step(after=[write, "finishing"], idempotent=False)
def approve(ctx):
    return {"approved": ctx.ask("ship", "Ship it?")}


@step(after=approve)
def ship(ctx):
    if "packed" not in ctx.state:
        ctx.state["packed"] = Path("broken").exists()
        ctx.checkpoint()
    assert not Path("broken").exists()
    return {
        "told": ctx.results.prompt,
        "drafts": [ctx.artifacts.get(ticket).data for ticket in ctx.state["write"]],
    }


@pipeline(
    steps=[models, write, nested(finishing, outputs=["rounds"]), approve, ship],
    scope={"tenant": "Acme"},
    summarize=lambda request: "Plain classes.",
    workdir=".",
)
def released(parts: list[str]):
    return {"parts": parts, "scratch": 0}
