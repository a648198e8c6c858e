"""The samples that use the example flows."""

import shutil

from prefect_agentcore import open_run
from tests.flows.repositories import commit, write
from tests.support.deployments import machine, reaches, start
from tests.support.manual import ROOT, crons, filled, runs
from tests.support.pipelines import write_script


@runs("examples.md", "serve-review")
def test_the_served_review_is_scheduled_and_reviews_its_repository(sample, unused_names, tmp_path):
    flows, repo = shutil.copytree(ROOT / "flows", tmp_path / "flows"), tmp_path / "repo"
    commit(repo, {"shop/__init__.py": "def total(): ...\n"})
    write(repo, {"shop/__init__.py": "def amount(): ...\n"})
    script = write_script(flows / "nightly.py", filled(sample, {"/srv/shop": repo}))
    with machine([script], tmp_path / "home", cwd=flows):
        assert crons("review-repo/nightly") == ["0 3 * * *"]
        done = reaches(start("review-repo/nightly", since="HEAD"), "Completed")
    run = open_run(done.id, tmp_path / "home/.prefect/agentcore")
    assert [finding["subject"] for finding in run.state["report"]["findings"]] == ["shop.total"]
