"""Who may take a run's next turn, and when."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest

from prefect_agentcore.errors import RunRefusedError, StorageError
from prefect_agentcore.runs import Journal, RunStatus, _lease, owning, refuse_if_alive, turn_to_follow
from prefect_agentcore.storage import LocalBucket
from tests.support.buckets import new_store
from tests.support.pipelines import eventually
from tests.support.stored_runs import backdate, end, new_claim, stored_run


@pytest.fixture(autouse=True)
def quick_heartbeats(monkeypatch):
    monkeypatch.setattr(_lease, "HEARTBEAT_SECONDS", 0.1)


@pytest.fixture(params=["local", "moto"])
def folder(request, tmp_path):
    return stored_run(new_store(request.param, tmp_path)._open_bucket())


def follow(folder, flow_run_id, waiting=lambda: None):
    return turn_to_follow(folder, attempts={flow_run_id}, dead_turn=None, waiting=waiting)


def test_a_rescheduled_flow_run_waits_for_its_old_process_and_sees_its_ending(folder):
    waiting = Event()
    with ThreadPoolExecutor(1) as pool, owning(folder, new_claim("evicted"), folder.last_turn()):
        followed = pool.submit(follow, folder, "evicted", waiting.set)
        assert waiting.wait(60)
        assert not followed.done()
        end(folder, 2, RunStatus.STOPPED)
    assert (followed.result().number, followed.result().ending.status) == (2, "stopped")


@pytest.mark.slow
def test_it_goes_on_once_the_old_process_is_killed(folder, monkeypatch):
    monkeypatch.setattr(_lease, "SILENCE_SECONDS", 2)
    waiting = Event()
    with ThreadPoolExecutor(1) as pool, owning(folder, new_claim("evicted"), folder.last_turn()):
        followed = pool.submit(follow, folder, "evicted", waiting.set)
        assert waiting.wait(60)
    assert (followed.result().number, followed.result().ending) == (2, None)


def test_it_is_refused_if_another_flow_run_has_taken_the_run_meanwhile(folder):
    with ExitStack() as owners:

        def hand_over():
            end(folder, 2)
            owners.enter_context(owning(folder, new_claim("other"), folder.last_turn()))

        owners.enter_context(owning(folder, new_claim("evicted"), folder.last_turn()))
        with pytest.raises(RunRefusedError, match="still running, as flow run 'name-other'"):
            follow(folder, "evicted", hand_over)


def test_a_live_owner_whose_clock_is_a_day_behind_is_not_taken_for_dead(monkeypatch):
    folder = stored_run(new_store("moto")._open_bucket())
    heartbeat = _lease._Heartbeat
    monkeypatch.setattr(_lease, "_Heartbeat", lambda at: heartbeat(at - 86_400))
    with (
        owning(folder, new_claim(at=time.time() - 86_400), folder.last_turn()),
        pytest.raises(RunRefusedError, match="still running"),
    ):
        refuse_if_alive(folder, folder.last_turn())


def test_an_owner_that_is_long_silent_by_the_stores_clock_is_not_waited_for(tmp_path, monkeypatch):
    folder = stored_run(LocalBucket(tmp_path), status=None, at=time.time() + 86_400)
    backdate(tmp_path, 600)
    monkeypatch.setattr(_lease, "beats_again", lambda *arguments: pytest.fail("it was watched"))
    refuse_if_alive(folder, folder.last_turn())
    assert list(folder.bucket.keys(".agentcore/clock/")) == []


def test_heartbeats_go_on_after_any_fault(monkeypatch):
    folder = stored_run(new_store("moto")._open_bucket())
    faults, write = [StorageError("down", operation="put"), OSError()] * 2, Journal.write

    def failing(*arguments):
        if faults:
            raise faults.pop()
        write(*arguments)

    monkeypatch.setattr(Journal, "write", failing)
    with owning(folder, new_claim(), folder.last_turn()):
        eventually(lambda: folder.bucket.read(folder.key("turns/00002.heartbeat.json")))


def test_a_claim_that_fails_after_it_landed_is_given_back(folder, monkeypatch):
    last, create = folder.last_turn(), type(folder.bucket).create

    def losing_the_reply(*arguments):
        create(*arguments)
        raise StorageError("down", operation="put")

    with monkeypatch.context() as outage:
        outage.setattr(type(folder.bucket), "create", losing_the_reply)
        with pytest.raises(StorageError), owning(folder, new_claim(), last):
            pass
    with owning(folder, new_claim(), last) as journal:
        assert journal.turn == 2
