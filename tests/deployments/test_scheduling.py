import re
import shutil
from pathlib import Path

import pytest

from prefect_agentcore import open_run
from tests.flows.repositories import commit, write
from tests.support.deployments import (
    PATIENCE,
    deployment,
    machine,
    new_pool,
    prefect,
    reaches,
    runs_of,
    start,
    worker,
)
from tests.support.pipelines import command, eventually, published

pytestmark = pytest.mark.slow

FLOWS = Path(__file__).parents[2] / "flows"


def test_a_script_that_serves_a_pipeline_runs_it_on_its_schedule(project, new_home):
    home = new_home("server")
    with machine(["shop.py", "served"], home.path, cwd=project):
        ended = eventually(lambda: [r for r in runs_of("service/served") if r.state.is_final()], PATIENCE)[0]
    assert (ended.state.name, ended.auto_scheduled) == ("Completed", True)
    run = open_run(ended.id, home.store)
    assert (run.state["topic"], run.state["types"]) == ("served", ["Order"])

    planned = command("rerun", run.id, "--from", "ship", "--dry-run", "--store", home.store)
    assert f"Loading {project / 'shop.py'}:service" in planned.stderr
    assert [re.split(" {2,}", line.strip())[:2] for line in planned.stdout.splitlines()[1:]] == [
        ["design", "be restored"],
        ["build", "be restored"],
        ["ship", "run"],
    ]


def test_the_review_is_deployed_nightly_and_a_worker_runs_it(prefect_server, new_home, tmp_path):
    flows, repo, home = shutil.copytree(FLOWS, tmp_path / "flows"), tmp_path / "repo", new_home("worker")
    commit(repo, {"shop/__init__.py": "def total(): ...\n"})
    write(repo, {"shop/__init__.py": "def amount(): ...\n"})
    pool = new_pool("reviews")
    prefect("deploy", "--name", "nightly", cwd=flows, env={"REVIEW_REPO": str(repo)})
    assert [each.schedule.cron for each in deployment("review-repo/nightly").schedules] == ["0 3 * * *"]

    with worker(pool, home.path):
        done = reaches(start("review-repo/nightly", since="HEAD"), "Completed")
    run = open_run(done.id, home.store)
    assert [finding["subject"] for finding in run.state["report"]["findings"]] == ["shop.total"]
    assert "Run summary" in published(done.id)
