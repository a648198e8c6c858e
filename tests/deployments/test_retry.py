import os
import shutil
import signal
from uuid import uuid4

import psutil
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from prefect_agentcore import open_run
from tests.support.buckets import ACCESS_KEY, BUCKET, SECRET_KEY, endpoint, new_store, s3_client
from tests.support.deployments import (
    PATIENCE,
    deployment,
    frozen,
    new_pool,
    reaches,
    retry,
    runs_of,
    start,
    worker,
)
from tests.support.pipelines import command, eventually, flow_run, python, statuses, task_runs

pytestmark = pytest.mark.slow

DEPLOY = """
import sys
from prefect import flow

source, pool = sys.argv[1:]
flow.from_source(source, entrypoint="shop.py:service").deploy("from-bucket", work_pool_name=pool, interval=10)
"""


@pytest.fixture
def bucket_access(prefect_server):
    """All that a machine is told: how to fetch code from the bucket, and the name of a store block in it."""
    name = f"runs-{uuid4().hex[:8]}"
    new_store("moto").save(name)
    return {
        "AWS_ENDPOINT_URL": endpoint("moto"),
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "PREFECT_INTEGRATIONS_AGENTCORE_STORE": f"s3-artifact-store/{name}",
    }


def switch_off_schedule(name):
    scheduled = deployment(name)
    with get_client(sync_client=True) as client:
        client.update_deployment_schedule(scheduled.id, scheduled.schedules[0].id, active=False)
        for late in runs_of(name):
            if late.state.is_scheduled():
                client.delete_flow_run(late.id)


def test_a_killed_scheduled_run_is_finished_by_retry_on_a_worker_that_shares_only_a_bucket(
    project, bucket_access, new_home, tmp_path
):
    store, pool = bucket_access["PREFECT_INTEGRATIONS_AGENTCORE_STORE"], new_pool()
    s3_client(endpoint("moto")).upload_file(str(project / "shop.py"), BUCKET, "code/shop.py")
    deployed = python("-c", DEPLOY, f"s3://{BUCKET}/code", pool, env=bucket_access, cwd=tmp_path)
    assert deployed.returncode == 0, deployed.stderr

    first = new_home("first")
    first.hold("build")
    with worker(pool, first.path, "--limit", "1", env=bucket_access):
        pid = eventually(lambda: first.process_of("build"), PATIENCE)
        switch_off_schedule("service/from-bucket")
        (killed,) = runs_of("service/from-bucket")
        assert killed.auto_scheduled
        task_runs(killed.id, 1)

        refused = command("resume", killed.id, "--store", store)
        assert (refused.returncode, "is still running" in refused.stderr) == (1, True), refused.stderr

        os.kill(pid, signal.SIGKILL)
        reaches(killed.id, "Crashed")
    assert first.calls() == ["design", "build"]
    shutil.rmtree(first.path)

    second = new_home("second")
    with worker(pool, second.path, env=bucket_access):
        retry(killed.id)
        reaches(killed.id, "Completed")
    assert second.calls() == ["build", "ship"]
    assert not second.store.exists()
    run = open_run(killed.id, store)
    assert statuses(run) == {"design": "restored", "build": "done", "ship": "done"}
    assert (run.state["types"], run.state["built_from"]) == (["Order"], "# Orders")
    assert_nothing_is_left_running(killed.id)


def test_resume_finishes_a_lost_workers_run_and_settles_what_it_left_running(home, shared_worker):
    _, lost_worker = shared_worker
    home.hold("build")
    killed = start("nested-service/shared")
    process = psutil.Process(eventually(lambda: home.process_of("build"), PATIENCE))
    task_runs(subflow_of(killed).id, 1)
    with frozen(lost_worker):
        process.kill()
        home.let_go("build")
        resumed = command("resume", killed, "--store", home.store, env={"HOME": str(home.path)})
        assert resumed.returncode == 0, resumed.stderr
        for state in (flow_run(killed).state, subflow_of(killed).state):
            assert (state.name, state.message.startswith("Continued by flow run")) == ("Crashed", True)
    assert home.calls() == ["design", "build", "build", "ship"]
    assert_nothing_is_left_running(killed)
    assert_nothing_is_left_running(subflow_of(killed).id)


def subflow_of(flow_run_id):
    children = FlowRunFilter(parent_flow_run_id={"any_": [flow_run_id]})
    with get_client(sync_client=True) as client:
        return eventually(lambda: client.read_flow_runs(flow_run_filter=children))[0]


def assert_nothing_is_left_running(flow_run_id):
    own = FlowRunFilter(id={"any_": [flow_run_id]})
    with get_client(sync_client=True) as client:
        eventually(lambda: all(run.state.is_final() for run in client.read_task_runs(flow_run_filter=own)))
