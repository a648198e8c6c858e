import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.states import Scheduled

from prefect_agentcore import Fact, open_run, resume, step
from prefect_agentcore.errors import RunRefusedError
from prefect_agentcore.runs import _lease
from tests.support.buckets import new_store
from tests.support.pipelines import Switch, eventually, flow_of, flow_run, last_flow_run_id, statuses


@pytest.fixture(params=["local", "moto"])
def store(request, tmp_path):
    return new_store(request.param, tmp_path)


@pytest.mark.slow
def test_of_two_resumes_at_once_one_wins(store, monkeypatch):
    monkeypatch.setattr(_lease, "HEARTBEAT_SECONDS", 0.2)
    switch, entered, release = Switch(), [], threading.Event()

    def work(ctx):
        switch.check()
        entered.append(1)
        release.wait(120)

    flow = flow_of(step(work), store=store)
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    with ThreadPoolExecutor(2) as pool:
        resumes = [pool.submit(resume, flow, "last") for _ in range(2)]
        try:
            (loser,) = eventually(lambda: [future for future in resumes if future.done()])
            with pytest.raises(RunRefusedError, match="still running"):
                resume(flow, "last")
        finally:
            release.set()
    assert isinstance(loser.exception(), RunRefusedError)
    assert (entered, open_run("last", store).status) == ([1], "done")


@pytest.mark.slow
def test_a_silent_owner_is_superseded_and_can_no_longer_write(monkeypatch):
    store = new_store("moto")
    calls, release = [], threading.Event()

    def work(ctx):
        calls.append(number := len(calls))
        if number == 0:
            release.wait(120)
        ctx.results.record(facts=[Fact(kind="owner", name=f"owner{number}")])
        return {"by": number}

    flow = flow_of(step(work), store=store)
    monkeypatch.setattr(_lease, "_beating", lambda journal: threading.Lock())
    monkeypatch.setattr(_lease, "SILENCE_SECONDS", 1)
    with ThreadPoolExecutor(1) as pool:
        frozen = pool.submit(flow)
        try:
            eventually(lambda: calls)
            successor = resume(flow, "last")
            bucket = store._open_bucket()
            before = {key: bucket.read(key) for key in bucket.keys(".agentcore/")}
        finally:
            release.set()
    with pytest.raises(RunRefusedError, match="taken over"):
        frozen.result()
    assert {key: bucket.read(key) for key in bucket.keys(".agentcore/")} == before
    run = open_run("last", store)
    assert (run.state, run.status, last_flow_run_id(run)) == ({"by": 1}, "done", last_flow_run_id(successor))


def test_a_rescheduled_flow_run_waits_for_its_old_process_and_restores_its_work(store, monkeypatch, caplog):
    monkeypatch.setattr(_lease, "HEARTBEAT_SECONDS", 0.2)
    run_ids, release = [], threading.Event()

    def work(ctx):
        run_ids.append(ctx.run_id)
        release.wait(120)

    flow = flow_of(step(work), store=store)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(flow)
        try:
            (run_id,) = eventually(lambda: run_ids)
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(run_id, Scheduled(), force=True)
            rescheduled = pool.submit(run_flow, flow, flow_run=flow_run(run_id))
            eventually(lambda: "Waiting for this run's earlier process" in caplog.text or rescheduled.done())
        finally:
            release.set()
    assert (run_ids, statuses(open_run(run_id, store))) == ([run_id], {"work": "restored"})
