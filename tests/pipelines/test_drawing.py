"""Prefect draws a pipeline without running it, and without its parameters."""

import asyncio

import pytest

from prefect_agentcore import nested, pipeline, step

pytestmark = pytest.mark.filterwarnings("ignore:.*will execute code inside")


def never(ctx):
    raise AssertionError("A step ran.")


@pipeline(steps=[step(never, name="search"), step(never, name="condense", after="search")])
def research():
    raise AssertionError("The function ran.")


STEPS = [
    step(never, name="plan"),
    nested(research, after="plan"),
    step(never, name='say "when": end', after="plan"),
    step(never, name="end", after=["research", 'say "when": end']),
]
EDGES = {
    ("plan-0", "research.search-0"),
    ("research.search-0", "research.condense-0"),
    ("plan-0", "say__when___end-0"),
    ("research.condense-0", "end-0"),
    ("say__when___end-0", "end-0"),
}


@pipeline(steps=STEPS)
def report(topic: str):
    raise AssertionError("The function ran.")


@pipeline(steps=STEPS)
async def awaited(topic: str):
    raise AssertionError("The function ran.")


def test_mermaid_has_each_edge_of_a_sync_and_of_an_async_pipeline():
    expected = {f"    {source} --> {target}".replace("-0", "_0") for source, target in EDGES}
    for text in (report.generate_mermaid_graph(), asyncio.run(awaited.agenerate_mermaid_graph("tides"))):
        assert {line for line in text.splitlines() if "-->" in line} == expected


def test_visualize_gives_graphviz_each_edge(monkeypatch):
    drawn = []
    monkeypatch.setattr("graphviz.Digraph.render", lambda graph, **options: drawn.extend(graph.body))
    report.visualize()
    assert {line for line in drawn if "->" in line} == {
        f'\t"{source}" -> "{target}"\n' for source, target in EDGES
    }
