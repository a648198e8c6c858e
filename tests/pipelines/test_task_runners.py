import pytest
from prefect.task_runners import ProcessPoolTaskRunner
from prefect_dask import DaskTaskRunner

from prefect_agentcore import Fact, RunWaiting, open_run, resume, step
from tests.support.every_shape import every_shape, outcome
from tests.support.pipelines import flow_of, statuses

pytestmark = pytest.mark.slow


@pytest.fixture(params=["processes", "dask"])
def task_runner(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    if request.param == "processes":
        return ProcessPoolTaskRunner(max_workers=2)
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    return DaskTaskRunner(cluster_kwargs=cluster)


def test_other_processes_give_the_same_state_log_and_views_as_threads(task_runner, tmp_path):
    (threads := tmp_path / "threads").mkdir()
    (others := tmp_path / "others").mkdir()
    elsewhere = every_shape.with_options(task_runner=task_runner)(str(others))
    assert outcome(elsewhere) == outcome(every_shape(str(threads)))


def test_failures_questions_and_usage_come_back_from_another_process(task_runner):
    @step(optional=True, retries=1)
    def half(ctx):
        ctx.results.record(facts=[Fact(kind="type", name="Half")])
        ctx.add_usage(model="in-house", input_tokens=1, output_tokens=1)
        raise ValueError("it broke")

    gate = step(
        lambda ctx: {"ok": ctx.ask("go", "Go on?"), "told": ctx.results.prompt}, name="gate", after=half
    )
    flow = flow_of(half, gate, task_runner=task_runner)
    with pytest.raises(RunWaiting):
        flow()
    assert statuses(open_run("last")) == {"half": "failed", "gate": "waiting"}
    run = resume(flow, "last", answers={"go": True})
    assert (run.steps["half"].reason, run.bill.paid.calls) == ("ValueError: it broke", 2)
    assert "### half (partial)\n- type `Half`" in run.state["told"]
