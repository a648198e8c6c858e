"""The samples that use the example flows."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from prefect_agentcore import open_run
from tests.docs.test_first_steps import type_in
from tests.flows.repositories import commit, git, write
from tests.support.deployments import machine, reaches, start
from tests.support.manual import ROOT, crons, filled, runs, samples
from tests.support.openai_stub import OpenAIStub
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


@pytest.mark.slow
def test_each_command_prints_what_the_page_shows(prefect_server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "flows", tmp_path / "flows")
    shop = tmp_path / "shop"
    commit(shop, {"shop.py": "def add_tax(): ...\n", "README.md": "# Shop\n\nCall `add_tax`.\n"})
    git(shop, "tag", "v1")
    commit(shop, {"shop.py": "import requests\nrequests.get(URL)\n"})
    hello, review, batch = samples(ROOT / "docs/examples.md", "console")
    write(tmp_path, {"tickets.jsonl": "\n".join(batch.splitlines()[1:3]) + "\n"})

    def label(request):
        queue = "billing" if "charged" in request["messages"][-1]["content"] else "delivery"
        return json.dumps({"queue": queue, "urgent": False})

    with OpenAIStub(label) as stub:
        stub.use(monkeypatch)
        for transcript in (hello, review, batch):
            type_in(transcript, tmp_path)
