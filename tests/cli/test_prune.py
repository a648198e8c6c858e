"""Prune beside executors, kills, damage and wrong clocks."""

import itertools
import json
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from prefect_agentcore import open_run, resume, step
from prefect_agentcore.errors import RecordError, RunRefusedError
from prefect_agentcore.runs import Pruner, RunStatus, _lease, owning
from prefect_agentcore.storage import LocalBucket, open_bucket
from tests.support.buckets import ACCESS_KEY, BUCKET, SECRET_KEY, endpoint, new_store
from tests.support.faults import faulty_proxy
from tests.support.pipelines import flow_of
from tests.support.stored_runs import backdate, end, keys_of, new_claim, stored_run

EVERY_IDLE_RUN = ("prune", "--older-than", "0s")


class Killed(BaseException):
    pass


@pytest.fixture
def local(default_store):
    return LocalBucket(default_store)


@pytest.fixture(scope="module")
def s3_proxy():
    with faulty_proxy(endpoint("moto")) as proxy:
        proxy.socket.listen(256)
        yield proxy


@pytest.fixture
def remote(s3_proxy, monkeypatch):
    """The default store, on S3 behind the proxy."""
    url = f"s3://{BUCKET}/{new_store('moto').prefix}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_proxy.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", url)
    monkeypatch.setattr(_lease, "HEARTBEAT_SECONDS", 0.1)
    s3_proxy.answer = lambda request: None
    return open_bucket(url)


@pytest.fixture(params=["local", "remote"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_run_that_is_resumed_after_prune_has_read_it_is_kept(bucket, cli, monkeypatch, named, has_ended):
    folder, delete = stored_run(bucket), Pruner.delete
    before = keys_of(folder)
    with ExitStack() as owner:

        def resumed_first(*arguments):
            owner.enter_context(owning(folder, new_claim(), folder.last_turn()))
            if has_ended:
                end(folder, 2)
            return delete(*arguments)

        monkeypatch.setattr(Pruner, "delete", resumed_first)
        code, _, errors = cli("prune", folder.run_id) if named else cli(*EVERY_IDLE_RUN)
    assert (code, ("so it is kept" if named else "Deleted 0") in errors) == (int(named), True)
    assert (set(before) <= set(keys_of(folder)), folder.last_turn().number) == (True, 2)


def test_an_executor_that_read_the_run_before_it_was_pruned_is_refused(bucket, cli):
    folder = stored_run(bucket)
    last = folder.last_turn()
    assert cli(*EVERY_IDLE_RUN)[0] == 0
    with pytest.raises(RunRefusedError, match="pruned"), owning(folder, new_claim(), last):
        pass
    assert keys_of(folder) == []


def test_wherever_a_prune_is_killed_nobody_continues_the_run_and_the_next_prune_finishes(local, cli):
    delete = LocalBucket.delete
    for survived in itertools.count():
        folder, deleted = stored_run(local), []
        last = folder.last_turn()

        def dying(self, key, deleted=deleted, survived=survived):
            if "/clock/" not in key and len(deleted) == survived:
                raise Killed
            deleted += [key] * ("/clock/" not in key)
            delete(self, key)

        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            patch.setattr(LocalBucket, "delete", dying)
            cli(*EVERY_IDLE_RUN)
        if not keys_of(folder):
            break
        for seen in (last, folder.last_turn() or last):
            with pytest.raises(RunRefusedError), owning(folder, new_claim(), seen):
                pass
        with pytest.raises(RecordError):
            open_run(folder.run_id)
        assert cli(*(EVERY_IDLE_RUN if survived % 2 else ("prune", folder.run_id)))[0] == 0
        assert keys_of(folder) == []
    assert survived == 7


def test_a_half_pruned_run_is_not_resumed_and_says_what_to_do(prefect_server, cli, monkeypatch):
    def killed(*arguments):
        raise Killed

    flow = flow_of(step(lambda ctx: 1 / 0, name="fails"))
    flow(return_state=True)
    monkeypatch.setattr("prefect_agentcore.runs._pruning.delete_all", killed)
    with pytest.raises(Killed):
        cli("prune", "last")
    with pytest.raises(RecordError, match="being deleted.*prefect-agentcore prune"):
        resume(flow, "last")


@pytest.mark.parametrize("skew", [30, 86_400])
def test_a_clock_that_is_ahead_deletes_neither_a_live_run_nor_a_young_one(remote, cli, monkeypatch, skew):
    live, young, now = stored_run(remote), stored_run(remote), time.time
    with owning(live, new_claim(at=now() - skew), live.last_turn()):
        monkeypatch.setattr(time, "time", lambda: now() + skew)
        assert "is still running" in cli("prune", live.run_id)[2]
        assert "Deleted 0" in cli("prune", "--older-than", "12h")[2]
        assert [row["id"] for row in json.loads(cli(*EVERY_IDLE_RUN, "--json")[1])] == [young.run_id]


def test_a_run_from_a_machine_whose_clock_is_behind_is_not_old(local, cli):
    stored_run(local, at=time.time() - 86_400)
    assert "Deleted 0" in cli("prune", "--older-than", "12h")[2]


def test_a_run_whose_owner_was_killed_is_deleted(remote, cli, monkeypatch):
    monkeypatch.setattr(_lease, "SILENCE_SECONDS", 0.1)
    folder = stored_run(remote, status=None)
    assert (cli(*EVERY_IDLE_RUN)[0], keys_of(folder)) == (0, [])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("body", [None, b"", b'{"format": 1}'], ids=["missing", "empty", "wrong"])
@pytest.mark.parametrize(
    "name", ["run.json", "turns/00001.claim.json", "turns/00001.ending.json", "steps/a.json"]
)
def test_a_damaged_run_is_deleted(local, cli, name, body, named):
    folder = stored_run(local)
    if body is None:
        local.delete(folder.key(name))
    else:
        local.write(folder.key(name), body)
    backdate(local.root, 3600)
    code, output, _ = cli("prune", folder.run_id) if named else cli("prune", "--older-than", "10m")
    assert (code, folder.run_id in output, keys_of(folder)) == (0, True, [])


@pytest.mark.parametrize("name", ["run.json", "turns/00002.claim.json"])
def test_a_damaged_run_that_is_running_is_kept(bucket, cli, name):
    folder = stored_run(bucket)
    with owning(folder, new_claim(), folder.last_turn()):
        bucket.write(folder.key(name), b"")
        assert "Deleted 0" in cli(*EVERY_IDLE_RUN)[2]
        assert "is still running" in cli("prune", folder.run_id)[2]


@pytest.mark.parametrize("name", ["run.json", "turns/00001.claim.json", "turns/00001.ending.json"])
def test_a_run_in_a_newer_format_is_kept(local, cli, name):
    folder = stored_run(local)
    local.write(folder.key(name), b'{"format": 99}')
    before = keys_of(folder)
    assert "Upgrade prefect-agentcore" in cli(*EVERY_IDLE_RUN)[2]
    assert (cli("prune", folder.run_id)[0], keys_of(folder)) == (1, before)


def test_prune_works_on_gcs(cli, monkeypatch):
    url = f"gs://{BUCKET}/{new_store('gcs').prefix}"
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint("gcs"))
    bucket = open_bucket(url)
    kept, _ = stored_run(bucket, RunStatus.WAITING), stored_run(bucket)
    assert "Deleted 1" in cli(*EVERY_IDLE_RUN, "--store", url)[2]
    assert sorted(bucket.keys("")) == keys_of(kept)


@pytest.mark.parametrize(("command", "requests_a_run"), [(("runs",), 4), (EVERY_IDLE_RUN, 8)])
def test_remote_runs_are_read_together_and_deleted_in_batches(remote, s3_proxy, cli, command, requests_a_run):
    count = 12
    for _ in range(count):
        stored_run(remote)
    # The proxy answers for no manifest until it has been asked for all.
    together = threading.Barrier(count, timeout=60)

    def answer(request):
        if request.method == "GET" and request.path.endswith("/run.json"):
            together.wait()

    s3_proxy.answer = answer
    s3_proxy.requests.clear()
    assert len(json.loads(cli(*command, "--json")[1])) == count
    assert len(s3_proxy.requests) <= count * requests_a_run + 10
    assert not together.broken
