import asyncio
import logging
import pickle
import threading
import time

import pytest

from prefect_agentcore import current_results, open_run, pipeline, step
from prefect_agentcore.errors import RunNotFoundError
from tests.support.pipelines import flow_of, flow_run, published, statuses, task_runs


def test_sync_and_async_steps_share_a_state_that_starts_from_the_parameters():
    @step
    def first(ctx):
        return {"loud": ctx.state["word"].upper()}

    @step(after=[first])
    async def second(ctx):
        await asyncio.sleep(0)
        assert current_results() is ctx.results
        return {"twice": ctx.state["loud"] * 2, "run": ctx.run_id}

    @pipeline(steps=[second, first])
    def shout(word: str):
        return {"word": word}

    run = shout("ho")
    assert run.state == {"word": "ho", "loud": "HO", "twice": "HOHO", "run": run.id}
    assert (run.status, statuses(run)) == ("done", {"first": "done", "second": "done"})
    assert flow_run(run.id).state.is_completed()
    assert open_run(run.id).state == pickle.loads(pickle.dumps(run)).state == run.state


@pytest.mark.slow
def test_an_async_function_gives_an_async_flow():
    @pipeline(steps=[step(lambda ctx: {"double": ctx.state["n"] * 2}, name="double")])
    async def doubling(n: int):
        await asyncio.sleep(0)
        return {"n": n}

    async def both():
        return await asyncio.gather(doubling(1), doubling(2))

    assert [run.state["double"] for run in asyncio.run(both())] == [2, 4]


def test_a_sync_pipeline_can_be_called_while_a_loop_is_running():
    async def notebook():
        return flow_of(step(lambda ctx: {"a": 1}, name="a"))()

    assert asyncio.run(notebook()).state == {"a": 1}


def test_independent_steps_run_at_once_and_a_join_waits_for_all():
    meeting = threading.Barrier(2, timeout=60)

    def meet(ctx):
        meeting.wait()
        ctx.state.append("met", True)

    join = step(lambda ctx: {"seen": len(ctx.state["met"])}, name="join", after=["left", "right"])
    assert flow_of(step(meet, name="left"), step(meet, name="right"), join)().state["seen"] == 2


def test_prefect_shows_the_edges_and_a_skipped_state():
    a = step(lambda ctx: None, name="a")
    b = step(lambda ctx: 1 / 0, name="b", after=a, skip_when=lambda state: state["skip"])
    c = step(lambda ctx: 1 / 0, name="c", after=a, optional=True)
    d = step(lambda ctx: None, name="d", after=[b, c])
    run = flow_of(a, b, c, d, initial={"skip": True})()

    assert statuses(run) == {"a": "done", "b": "skipped", "c": "failed", "d": "done"}
    tasks = task_runs(run.id, 4)
    assert {name: task.state.name for name, task in tasks.items()} == {
        "a": "Completed",
        "b": "Skipped",
        "c": "Failed",
        "d": "Completed",
    }
    names = {task.id: name for name, task in tasks.items()}
    edges = {name: {names[edge.id] for edge in task.task_inputs["after"]} for name, task in tasks.items()}
    assert edges == {"a": set(), "b": {"a"}, "c": {"a"}, "d": {"b", "c"}}
    assert "ZeroDivisionError" in published(run.id)["Run summary"]


def test_a_failed_attempts_writes_vanish_and_optional_steps_retry_too():
    attempts = []

    @step(retries=2, optional=True)
    def flaky(ctx):
        attempts.append(1)
        ctx.state.append("tries", len(attempts))
        if len(attempts) < 3:
            raise RuntimeError("not yet")

    assert flow_of(flaky)().state == {"tries": [3]}


def test_a_required_failure_raises_its_own_error_and_other_branches_finish():
    def broken(ctx):
        ctx.state["half"] = 1
        raise KeyError("gone")

    steps = [
        step(broken),
        step(lambda ctx: None, name="next", after="broken"),
        step(lambda ctx: time.sleep(0.2), name="slow"),
        step(lambda ctx: {"kept": 1}, name="other", after="slow"),
    ]
    with pytest.raises(KeyError, match="gone") as caught:
        flow_of(*steps)()
    run = open_run("last")
    assert f"prefect-agentcore resume {run.id}" in caught.value.__notes__[0]
    assert statuses(run) == {"broken": "failed", "slow": "done", "other": "done", "next": "pending"}
    assert (run.status, run.state, run.steps["broken"].reason) == ("failed", {"kept": 1}, "KeyError: 'gone'")
    assert flow_run(run.id).state.is_failed()


def test_a_step_that_calls_exit_fails_the_run():
    def leave(ctx):
        raise SystemExit(3)

    with pytest.raises(Exception, match="crashed: SystemExit"):
        flow_of(step(leave))()


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_step_times_out(kind):
    def spin(ctx):
        ctx.state["late"] = True
        for _ in range(6000):
            time.sleep(0.01)

    async def nap(ctx):
        await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        flow_of(step(spin if kind == "sync" else nap, name="slow", timeout_seconds=0.2))()
    assert "timeout" in open_run("last").steps["slow"].reason
    assert open_run("last").state == {}


def test_the_users_hooks_run_and_ours_are_silent(caplog):
    seen = []

    def note(task, task_run, state):
        seen.append((task.name, state.name))

    hooks = {"on_running": [note], "on_completion": [note], "on_failure": [note]}
    good = step(lambda ctx: None, name="good", **hooks)
    bad = step(lambda ctx: 1 / 0, name="bad", after=good, optional=True, **hooks)
    with caplog.at_level(logging.INFO):
        flow_of(good, bad, on_completion=[lambda flow, flow_run, state: seen.append("flow")])()
    assert seen == [("good", "Running"), ("good", "Completed"), ("bad", "Running"), ("bad", "Failed"), "flow"]
    assert "hook 'note'" in caplog.text
    assert "agentcore_" not in "".join(line for line in caplog.messages if "ook '" in line)


def test_a_guard_that_raises_fails_only_a_non_idempotent_step():
    assert flow_of(step(lambda ctx: {"ran": 1}, name="a", skip_when=lambda state: state["no"]))().state == {
        "ran": 1
    }
    with pytest.raises(KeyError):
        flow_of(
            step(lambda ctx: {"ran": 1}, name="a", idempotent=False, skip_when=lambda state: state["no"])
        )()
    assert open_run("last").state == {}


def test_deps_are_made_once_and_never_stored(default_store):
    made = []

    def connect():
        made.append(threading.Lock())
        return {"lock": made[-1], "password": "hunter2-deps"}

    def use(ctx):
        assert ctx.deps["lock"] is made[0]

    flow_of(step(use, name="a"), step(use, name="b"), deps=connect)()
    assert len(made) == 1
    assert not any(b"hunter2" in path.read_bytes() for path in default_store.rglob("*.json"))


def test_with_options_keeps_the_pipeline():
    run = flow_of(step(lambda ctx: {"a": 1}, name="a")).with_options(name="renamed")()
    assert (run.pipeline, run.state) == ("renamed", {"a": 1})


def test_a_function_that_refuses_its_parameters_leaves_no_run():
    @pipeline(steps=[step(lambda ctx: None, name="a")])
    def picky():
        raise ValueError("no such repository")

    with pytest.raises(ValueError, match="no such repository"):
        picky()
    with pytest.raises(RunNotFoundError, match="holds no runs"):
        open_run("last")


def test_a_step_may_call_another_pipeline_and_plain_tasks():
    from prefect import task

    inner = flow_of(step(lambda ctx: {"n": 2}, name="inner"), name="inner")
    square = task(lambda n: n * n)
    run = flow_of(step(lambda ctx: {"n": square(inner().state["n"])}, name="outer"))()
    assert run.state == {"n": 4}
