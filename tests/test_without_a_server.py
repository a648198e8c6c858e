"""The engine needs nothing of Prefect but its port."""

import uuid

import pytest

from prefect_agentcore import open_run
from prefect_agentcore.pipelines._turn import Invocation, Turn
from prefect_agentcore.pipelines._turn._in_process import InProcess
from tests.support.every_shape import every_shape, outcome


def run_in_process(folder):
    name = str(uuid.uuid4())
    invocation = Invocation(
        flow=every_shape,
        parameters={"folder": str(folder)},
        call_function=lambda: {"folder": str(folder), "items": ["a", "b"], "topics": ["good", "bad"]},
        run_id=name,
        flow_run_id=name,
        flow_run_name="in-process",
    )
    return Turn(invocation, None, InProcess()).take().run


def test_every_shape_runs_with_no_server(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("Prefect's client was used.")

    monkeypatch.setattr("httpx.Client.send", refuse)
    monkeypatch.setattr("httpx.AsyncClient.send", refuse)
    run = run_in_process(tmp_path)
    assert (run.status, len(run.state["trail"])) == ("done", 10)
    assert outcome(open_run("in-process")) == outcome(run)


@pytest.mark.slow
def test_it_gives_what_a_flow_run_gives(prefect_server, tmp_path):
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
    assert outcome(run_in_process(tmp_path / "one")) == outcome(every_shape(str(tmp_path / "other")))
