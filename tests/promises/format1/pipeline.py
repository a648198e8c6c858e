"""The pipeline that made `stored.json`. An edit to a step would make its stored record stale."""

from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import EntryOptions, Fact, nested, pipeline, step
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.pydantic_ai import StepSupport


def reply(messages, info):
    assert Path("broken").exists(), "A stored model call was not replayed."
    return ModelResponse([TextPart("Ready.") if len(messages) > 1 else ToolCallPart("weigh", {"box": 1})])


def weigh(box: int) -> str:
    assert Path("broken").exists(), "A stored tool call was not replayed."
    return f"Box {box!r:>3} weighs {2.5:.1f} kg."


agent = Agent(FunctionModel(reply), tools=[weigh], capabilities=[StepSupport()])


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
    return {"approved": ctx.ask("ship", f"Ship {ctx.state['parts']!r:>5}?")}


@step(after=approve)
def ship(ctx):
    if "packed" not in ctx.state:
        ctx.state["packed"] = Path("broken").exists()
        ctx.checkpoint()
    said = agent.run_sync("Weigh the box.").output if ctx.state["packed"] else None
    assert not Path("broken").exists()
    return {
        "said": said,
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
