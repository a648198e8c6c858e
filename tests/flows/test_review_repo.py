"""The review as people run it: with `run` or as a script, in a process of its own."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from prefect_agentcore import open_run
from tests.flows.examples import run_example
from tests.flows.repositories import commit, git, write
from tests.flows.without_ai import run_without_ai

SCRIPT = Path(__file__).parents[2] / "flows" / "review_repo.py"

PROGRESS = r"(?:\w+: (?:running|done|skipped)\.\n)+"

# Runs the script, but dies as the report is begun.
DIE_BEFORE_THE_REPORT = f"""
import os, runpy, signal, sys
sys.path.insert(0, {str(SCRIPT.parent)!r})
import review
review.build_report = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def places(report):
    return [(each["kind"], each["file"], each["line"]) for each in report["findings"]]


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "shop"
    commit(folder, {"shop.py": "def add_tax(): ...\n", "README.md": "# Shop\n\nCall `add_tax`.\n"})
    git(folder, "tag", "v1")
    commit(folder, {"shop.py": "import requests\nrequests.get(URL)\n"})
    return folder


@pytest.mark.slow
def test_with_no_extra_json_is_all_that_is_printed_and_the_report_is_in_the_ui(prefect_server, repo):
    done = run_without_ai(SCRIPT, repo, "--json")
    assert done.returncode == 0, done.stderr
    assert places(json.loads(done.stdout)) == [
        ("use", "README.md", 3),
        ("risk", "shop.py", 2),
        ("api", "shop.py", 1),
    ]

    link = rf"{PROGRESS}\nSee it in the Prefect UI: {prefect_server}/runs/flow-run/(\S+)\n"
    run_id = re.fullmatch(link, done.stderr)[1]
    wanted = {"artifacts": {"flow_run_id": {"any_": [run_id]}, "key": {"any_": ["repository-review"]}}}
    [artifact] = httpx.post(f"{prefect_server}/api/artifacts/filter", json=wanted).json()
    assert "- `shop.py:1` at `v1`, `shop.add_tax`: The function was removed." in artifact["data"]


@pytest.mark.slow
def test_after_a_kill_and_an_edit_the_resumed_report_is_of_the_edited_tree(prefect_server, repo, tmp_path):
    assert python("-c", DIE_BEFORE_THE_REPORT, ".", cwd=repo).returncode == -signal.SIGKILL
    write(repo, {"shop.py": "def add_tax(): ...\n\nbreakpoint()\n"})

    resumed = python("-m", "prefect_agentcore.cli", "resume", "last", cwd=tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert places(open_run("last").state["report"]) == [("risk", "shop.py", 3)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "must be a git checkout"),
        (["shop", "--since", "v9"], "no tag, branch or commit 'v9'"),
        (["shop", "--since", "@~9"], "no tag, branch or commit '@~9'"),
        (["shop", "--model", ""], "No model is set"),
    ],
)
def test_a_bad_argument_is_one_message(prefect_server, repo, default_store, arguments, message):
    done = python(
        SCRIPT,
        *arguments,
        cwd=repo.parent,
        env={**os.environ, "GIT_CEILING_DIRECTORIES": str(repo.parents[1])},
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert list(default_store.iterdir()) == []


@pytest.mark.slow
def test_with_no_server_the_first_run_prints_the_report_and_no_chatter(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    done = run_example("review_repo", {}, cwd=repo, env={"PREFECT_HOME": str(tmp_path / "home")})
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"\nreview:\n{open_run('last').state['review']}\n")
    assert "\nreview:\n# Review of `shop`\n\n1 Python file changed since `v1`. 3 findings." in done.stdout
    how_to_see = r"To see it in the Prefect UI, run `(.*prefect.?) server start`, and open .*\n"
    said = re.fullmatch(rf"Starting a temporary Prefect server.*\n{PROGRESS}\n{how_to_see}", done.stderr)
    assert shutil.which(*shlex.split(said[1]))
