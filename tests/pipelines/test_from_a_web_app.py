"""`list_runs`, `answer`, `aresume` and `arerun`, as a service uses them."""

import asyncio
import pickle
import threading

import pytest

from prefect_agentcore import RunWaiting, answer, arerun, aresume, list_runs, open_run, pipeline, resume, step
from prefect_agentcore.errors import InvalidInputError
from tests.support.pipelines import eventually, flow_of, statuses


@step
def approve(ctx):
    return {"approved": ctx.ask("send", "Send it?")}


def waiting_run(flow):
    with pytest.raises(RunWaiting) as waiting:
        asyncio.run(flow()) if flow.isasync else flow()
    return waiting.value.run


def flow_in(mode, *steps):
    if mode == "sync":
        return flow_of(*steps)

    @pipeline(steps=steps)
    async def awaited():
        return {}

    return awaited


def test_runs_are_listed_newest_first_and_filtered(tmp_path):
    done = flow_of(step(lambda ctx: {"n": 1}, name="count"), name="counting")()
    waiting = waiting_run(flow_of(approve, name="mailing"))

    assert [(run.id, run.status) for run in list_runs()] == [(waiting.id, "waiting"), (done.id, "done")]
    assert [run.id for run in list_runs(limit=1)] == [waiting.id]
    assert [run.state for run in list_runs(pipeline="counting")] == [{"n": 1}]
    assert [question.prompt for run in list_runs(status="waiting") for question in run.questions] == [
        "Send it?"
    ]
    assert list_runs(pipeline="counting", status="waiting") == list_runs(tmp_path) == []


def test_listing_reads_no_step_and_leaves_out_a_run_that_cannot_be_read(default_store, caplog):
    flow = flow_of(step(lambda ctx: {"n": 1}, name="count"))
    broken, sound = flow(), flow()
    next(default_store.glob(f"**/{broken.id}/run.json")).write_text("{")
    for record in default_store.glob(f"**/{sound.id}/steps/*.json"):
        record.write_text("{")

    assert [(run.id, run.status) for run in list_runs()] == [(sound.id, "done")]
    assert f"{broken.id}/run.json" in caplog.text


def test_a_listed_run_can_be_pickled_without_its_store(default_store):
    flow_of(step(lambda ctx: {"n": 1}, name="count"))()
    pickled = pickle.dumps(list_runs()[0])
    assert pickle.loads(pickled).state == {"n": 1}
    assert str(default_store).encode() not in pickled


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"status": "paused"}, "waiting"), ({"limit": 0}, "from 1"), ({"pipeline": approve}, "name of a flow")],
)
def test_a_filter_that_can_match_nothing_is_refused(arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        list_runs(**arguments)


def test_an_answer_is_stored_and_runs_no_step():
    flow = flow_of(approve)
    answered = answer(waiting_run(flow).id, {"send": True})
    assert (answered.status, answered.questions, answered.state) == ("waiting", (), {})
    assert resume(flow, answered.id).state == {"approved": True}


@pytest.mark.parametrize("answers", [{}, True, {"send": "perhaps"}, {"send": True, "other": True}])
def test_with_any_answer_that_does_not_fit_none_is_stored(answers):
    run = waiting_run(flow_of(approve))
    with pytest.raises(InvalidInputError):
        answer(run.id, answers)
    assert open_run(run.id).questions == run.questions


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_loop_serves_other_requests_during_a_resume_and_a_rerun(mode):
    arrived, served = threading.Semaphore(0), threading.Semaphore(0)

    @step(after=approve)
    def send(ctx):
        arrived.release()
        return {"served": served.acquire(timeout=60), "to": ctx.state.get("to")}

    async def serving(work):
        task = asyncio.ensure_future(work)
        await asyncio.to_thread(arrived.acquire, timeout=60)
        served.release()
        return await task

    flow = flow_in(mode, approve, send)
    run = asyncio.run(serving(aresume(flow, waiting_run(flow).id, answers={"send": True})))
    assert run.state == {"approved": True, "served": True, "to": None}
    assert asyncio.run(aresume(flow, run.id)).state == run.state

    again = asyncio.run(serving(arerun(flow, run.id, from_step="send", state={"to": "Ana"})))
    assert (again.id != run.id, again.state["served"], again.state["to"]) == (True, True, "Ana")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_cancelled_resume_keeps_the_running_steps_work_and_starts_no_other(mode, caplog):
    arrived = threading.Event()

    @step(after=approve)
    def draft(ctx):
        arrived.set()
        eventually(lambda: "Stopping once" in caplog.text)

    async def cancelled(work):
        task = asyncio.ensure_future(work)
        await asyncio.to_thread(arrived.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    flow = flow_in(mode, approve, draft, step(lambda ctx: None, name="send", after=draft))
    run_id = waiting_run(flow).id
    asyncio.run(cancelled(aresume(flow, run_id, answers={"send": True})))
    run = open_run(run_id)
    assert (run.status, statuses(run)) == ("stopped", {"approve": "done", "draft": "done", "send": "pending"})
    assert statuses(resume(flow, run_id))["draft"] == "restored"
