"""Real workers, and what a person does to a deployed run."""

import contextlib
import json
import sys
from uuid import uuid4

import psutil
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter
from prefect.states import Cancelling, Scheduled

from tests.support.pipelines import eventually, flow_run, python
from tests.support.servers import running

PATIENCE = 240


def prefect(*arguments, **options):
    done = python("-m", "prefect", "--no-prompt", *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_pool(name=None):
    name = name or f"pool-{uuid4().hex[:8]}"
    prefect("work-pool", "create", name, "--type", "process")
    return name


@contextlib.contextmanager
def machine(arguments, home, *, env=None, cwd=None):
    """Run Python with a home of its own. It yields the process, and ends it with all that it started."""
    home.mkdir(exist_ok=True)
    env = {
        "HOME": str(home),
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(home),
        "PREFECT_HOME": str(home / ".prefect"),
        "PREFECT_INTEGRATIONS_AGENTCORE_STORE": "",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        **(env or {}),
    }
    log = home.with_suffix(".log")
    with running([sys.executable, *arguments], log=log, env=env, cwd=cwd or home) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            # Prefect gives each flow run a process group of its own.
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            print(log.read_text())


def worker(pool, home, *options, env=None):
    return machine(["-m", "prefect", "worker", "start", "--pool", pool, *options], home, env=env)


@contextlib.contextmanager
def frozen(process):
    """A worker that neither starts runs nor reports on them, as if its machine were cut off."""
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def deployment(name):
    with get_client(sync_client=True) as client:
        return client.read_deployment_by_name(name)


def runs_of(name):
    """The flow runs of a deployment, which need not exist yet."""
    with get_client(sync_client=True) as client:
        own = DeploymentFilter(name={"any_": [name.partition("/")[2]]})
        return client.read_flow_runs(deployment_filter=own)


def start(name, **parameters):
    with get_client(sync_client=True) as client:
        return client.create_flow_run_from_deployment(deployment(name).id, parameters=parameters).id


def reaches(flow_run_id, name):
    """The flow run, once its state has this name. Any other ending fails at once."""

    def arrived():
        found = flow_run(flow_run_id)
        assert found.state.name == name or not found.state.is_final(), found.state
        return found if found.state.name == name else None

    return eventually(arrived, PATIENCE)


def retry(flow_run_id):
    """The request behind the UI's Retry button."""
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_id, Scheduled(name="AwaitingRetry"), force=True)


def cancel(flow_run_id):
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_id, Cancelling())


def form(flow_run_id):
    """The fields of a suspended run's form, by name."""
    key = reaches(flow_run_id, "Suspended").state.state_details.run_input_keyset["schema"]
    with get_client(sync_client=True) as client:
        (stored,) = eventually(lambda: client.filter_flow_run_input(flow_run_id, key, 1, set()))
    return json.loads(stored.value)["properties"]


def submit(flow_run_id, answers):
    """Send the form as the UI does: what the person left alone keeps its default."""
    defaults = {name: field["default"] for name, field in form(flow_run_id).items()}
    with get_client(sync_client=True) as client:
        result = client.resume_flow_run(flow_run_id, run_input=defaults | answers)
    assert result.status.value == "ACCEPT", result.details
