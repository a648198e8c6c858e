"""Short ways to declare pipelines that track their files."""

import pytest

from prefect_agentcore import open_run, step
from tests.support.folders import append
from tests.support.pipelines import flow_of


def adds(name, line=None, *, then=lambda: None, to="app.py", **options):
    """A step that appends a line to a file, so that doing it twice shows."""

    def body(ctx):
        append(ctx.workdir / to, f"{line or name}\n")
        then()

    return step(body, name=name, **options)


def tracked(repo, *steps, **options):
    return flow_of(*steps, workdir=repo, track_files=True, **options)


def failed(flow):
    with pytest.raises(RuntimeError):
        flow()
    return open_run("last")
