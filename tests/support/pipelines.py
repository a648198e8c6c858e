"""Short ways to declare and observe pipelines in tests."""

import os
import subprocess
import sys
import textwrap
import time
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter

from prefect_agentcore import pipeline
from prefect_agentcore.runs import record_of


def flow_of(*steps, initial=None, **options):
    """A pipeline without parameters."""
    options.setdefault("name", "under-test")
    return pipeline(steps=steps, **options)(lambda: initial)


def statuses(run):
    return {label: str(step.status) for label, step in run.steps.items()}


def bundles(run):
    return run.log.to_snapshot()["commitLog"]


def views(run):
    return {label: run.told(label) for label in run.steps}


class Switch:
    """A fault that a test turns off between attempts. Its state is no part of a step's fingerprint."""

    def __init__(self):
        self.broken = True

    def check(self, ctx=None):
        if self.broken:
            raise RuntimeError("the switch is broken")


def eventually(probe, seconds=90):
    """The first true answer. Prefect's server records task runs a moment after they happen."""
    deadline = time.monotonic() + seconds
    while not (answer := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return answer


def flow_run(id_):
    with get_client(sync_client=True) as client:
        return client.read_flow_run(UUID(str(id_)))


def task_runs(flow_run_id, count):
    """By name, once `count` of them have ended."""

    def ended():
        with get_client(sync_client=True) as client:
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [flow_run_id]}))
        final = {run.name: run for run in found if run.state and run.state.is_final()}
        return final if len(final) >= count else None

    return eventually(ended)


def published(flow_run_id):
    """The Markdown of a flow run's artifacts, by description."""
    with get_client(sync_client=True) as client:
        found = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [flow_run_id]}))
    assert len({artifact.description for artifact in found}) == len(found)
    return {artifact.description: artifact.data for artifact in found}


def last_flow_run_id(run):
    return record_of(run).overview.turn.claim.flow_run_id


def write_script(path, source):
    path.write_text(textwrap.dedent(source))
    return path


def python(*arguments, env=None, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})})


def command(*arguments, **options):
    return python("-m", "prefect_agentcore.cli", *arguments, **options)
