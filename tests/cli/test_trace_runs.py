"""Lineage of real pipelines, through `run.log`, the commands and the tasks."""

import json

import pytest
from prefect import flow

from prefect_agentcore import nested, open_run, pipeline, step
from prefect_agentcore.cli import main
from prefect_agentcore.tasks import fold_trace, trace_value
from prefect_agentcore.trace import CommitLog
from tests.trace.logs import feeds, links

pytestmark = pytest.mark.usefixtures("prefect_server")


@step
def left(ctx):
    ctx.state.append("findings", f"left saw {len(ctx.state['findings'])}")


@step
def right(ctx):
    ctx.state["early"] = True
    ctx.state.append("findings", f"right saw {len(ctx.state['findings'])}", ctx.state["topic"])


@step(after=[left, right])
def join(ctx):
    return {"report": len(ctx.state["findings"])}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return str(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def run(store, prefect_server):
    @pipeline(steps=[left, right, join], store=store)
    def diamond():
        return {"topic": "orders", "findings": ["seed"]}

    return diamond()


@pytest.fixture
def ask(store, capsys):
    def ask(*arguments, status=0):
        capsys.readouterr()
        assert main([*arguments, "--store", store]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return ask


@pytest.mark.parametrize("source", ["returned", "reopened", "exported"])
def test_a_diamond_has_exact_lineage(run, store, source, tmp_path):
    run.log.save(tmp_path / "log.json")
    log = {
        "returned": run.log,
        "reopened": open_run(run.id, store).log,
        "exported": CommitLog.load(tmp_path / "log.json"),
    }[source]

    assert [(birth.value, birth.stage_id) for birth in log.provenance("findings").births] == [
        ("seed", "(input)"),
        ("left saw 1", "left"),
        ("right saw 1", "right"),
        ("orders", "right"),
    ]
    flows = {
        ("(input)", "left"),
        ("(input)", "right"),
        ("(input)", "join"),
        ("left", "join"),
        ("right", "join"),
    }
    assert {(writer, reader) for reader, writer, _ in links(log.slice_backward("report"))} == flows
    assert feeds(log.slice_forward("findings", before=1)) == flows
    assert links(log.slice_backward("early")) == set()
    assert log.state_at().state == run.state


def test_the_commands_answer_for_a_run(run, ask):
    assert ask("why", run.id, "findings[1]").splitlines() == [
        'findings[1] = "left saw 1"',
        "appended by left (commit 1)",
        "└─ read findings, from (input) (commit 0)",
    ]
    assert "read by right (commit 2), which appended to findings" in ask("impact", run.id[:8], "topic")
    assert json.loads(ask("state", run.id, "--at", "right"))["findings"] == ["seed", "right saw 1", "orders"]
    assert "Did you mean right?" in ask("state", run.id, "--at", "rihgt", status=1)


def test_why_follows_a_value_through_items_and_a_nested_pipeline(store, ask):
    @step(for_each="screens")
    def draw(ctx):
        ctx.state.append("drawings", f"{ctx.item} for {ctx.state['topic']}")

    @pipeline(steps=[draw])
    def design(topic: str):
        return {"topic": topic, "screens": ["list", "detail"], "drawings": []}

    @pipeline(steps=[nested(design, inputs=["topic"], outputs=["drawings"])], store=store)
    def product():
        return {"topic": "orders"}

    run = product()
    [writer] = json.loads(ask("why", run.id, "design/drawings[1]", "--json"))["writers"]
    assert (writer["step"], writer["nested_in"]) == ("design/draw[detail]", ["design"])
    causes = ask("why", run.id, "drawings")
    assert "design/draw[list]" in causes
    assert "read topic, from (input)" in causes


def test_tasks_take_a_runs_id_or_a_ticket_from_its_box(run, store):
    ticket = run.artifacts.put(run.log.to_snapshot(), kind="log")

    @flow
    def host():
        return trace_value(run.id, "report", store=store), fold_trace(ticket, store=run.artifacts).state

    assert host() == (4, run.state)
