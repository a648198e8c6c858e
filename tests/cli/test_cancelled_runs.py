"""A suspended run that is cancelled has no process to record that."""

import json

import pytest
from prefect import flow, get_client
from prefect.states import Cancelled, Suspended

from prefect_agentcore import open_run
from prefect_agentcore.cli import main
from prefect_agentcore.runs import RunStatus
from prefect_agentcore.storage import LocalBucket
from tests.support.faults import faulty_proxy
from tests.support.pipelines import command, python
from tests.support.servers import free_port
from tests.support.stored_runs import keys_of, stored_run


@pytest.fixture
def waiting_run(prefect_server, default_store):
    """Gives a deployed run that is waiting by its record, and in a given state in Prefect."""

    def make(state):
        with get_client(sync_client=True) as client:
            id_ = client.create_flow_run(flow(lambda: None, name="asks")).id
            client.set_flow_run_state(id_, state, force=True)
        return stored_run(LocalBucket(default_store), RunStatus.WAITING, flow_run_id=str(id_), deployed=True)

    return make


@pytest.mark.slow
def test_it_is_stopped_when_the_server_says_so_and_prune_records_that(waiting_run, capsys):
    cancelled, suspended = waiting_run(Cancelled()), waiting_run(Suspended())
    subflow = waiting_run(Cancelled(name="Waiting"))
    statuses = [open_run(each.run_id).status for each in (cancelled, suspended, subflow)]
    assert statuses == ["stopped", "waiting", "waiting"]
    listed = json.loads(command("runs", "--status", "stopped", "--json").stdout)
    assert [row["id"] for row in listed] == [cancelled.run_id]

    main(["prune", "--older-than", "0s", "--dry-run"])
    assert cancelled.last_turn().ending.status == "waiting"
    main(["prune", "--older-than", "0s"])
    assert cancelled.last_turn().ending.status == "stopped"
    main(["prune", "--older-than", "0s"])
    assert [bool(keys_of(each)) for each in (cancelled, suspended, subflow)] == [False, True, True]


def test_with_no_server_it_is_read_as_waiting_and_without_prefect(waiting_run):
    waiting_run(Cancelled())
    probe = "import sys, prefect_agentcore.cli as cli; sys.exit(cli.main() or 'prefect' in sys.modules)"
    for url in ("", f"http://127.0.0.1:{free_port()}/api"):
        done = python("-c", probe, "show", "last", "--json", env={"PREFECT_API_URL": url})
        assert (done.returncode, done.stderr, json.loads(done.stdout)["status"]) == (0, "", "waiting")


@pytest.mark.slow
@pytest.mark.parametrize("fault", [503, "silence"])
def test_a_server_that_fails_breaks_no_reading(waiting_run, prefect_server, fault):
    waiting_run(Cancelled())
    with faulty_proxy(prefect_server) as proxy:
        proxy.answer = lambda request: fault
        done = command("show", "last", "--json", env={"PREFECT_API_URL": f"{proxy.url}/api"})
    assert (done.returncode, done.stderr, json.loads(done.stdout)["status"]) == (0, "", "waiting")
    assert 1 <= len(proxy.requests) <= 2
