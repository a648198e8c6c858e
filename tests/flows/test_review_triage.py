"""The review with a model, through the real OpenAI client and a scripted server."""

import json
from pathlib import Path

import pytest
import review
from review_repo import review_repo

from tests.flows.repositories import commit, git, write
from tests.support.openai_stub import OpenAIStub, Reply, tool_calls
from tests.support.pipelines import python, statuses

SCRIPT = Path(__file__).parents[2] / "flows" / "review_repo.py"

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "shop"
    commit(folder, {"shop.py": "", "secrets.py": "KEY = 'hunter2'\n", "data.txt": "hunter3"})
    git(folder, "tag", "v1")
    commit(folder, {"shop.py": "import requests\nrequests.get(URL)\n"})
    return folder


def opinion(finding=1, reason="It can hang."):
    return tool_calls(
        ("final_result", {"response": [{"finding": finding, "verdict": "fix", "reason": reason}]})
    )


def tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


@pytest.mark.slow
def test_a_second_review_of_an_unchanged_repository_makes_no_model_call(repo):
    with OpenAIStub(tool_calls(("read_file", {"path": "shop.py"})), opinion()) as stub:
        first = python(SCRIPT, repo, "--json", "--model", stub.model, env=stub.env)
        assert first.returncode == 0, first.stderr
        assert len(stub.requests) == 2
        second = python(SCRIPT, repo, "--json", "--model", stub.model, env=stub.env)
        assert len(stub.requests) == 2

    assert "2: requests.get(URL)" in tool_results(stub.requests[1])[0]
    assert json.loads(first.stdout)["findings"][0]["triage"] == {"verdict": "fix", "reason": "It can hang."}
    assert second.stdout == first.stdout


@pytest.mark.slow
def test_an_edit_or_another_model_is_triaged_anew(repo, monkeypatch):
    with OpenAIStub(opinion()) as stub:
        stub.use(monkeypatch)
        review_repo(str(repo), model=stub.model)
        write(repo, {"README.md": "The shop is only a demo.\n"})
        review_repo(str(repo), model=stub.model)
        review_repo(str(repo), model="openai-chat:other")
    assert [request["model"] for request in stub.requests] == ["stub", "stub", "other"]


def test_the_agent_reads_only_reviewed_files_and_its_words_stay_text(repo, monkeypatch):
    (repo.parent / "outside.py").write_text("hunter4")
    (repo / "link.py").symlink_to(repo.parent / "outside.py")
    reads = [("read_file", {"path": path}) for path in ("secrets.py", "data.txt", "../outside.py", "link.py")]
    script = tool_calls(*reads, ("find_name", {"name": "KEY"})), opinion(7), opinion(1, "`\n# <b>\x1b")
    with OpenAIStub(*script) as stub:
        stub.use(monkeypatch)
        run = review_repo(str(repo), model=stub.model)

    assert "hunter" not in json.dumps(stub.requests)
    assert "secrets.py:1\n(1 in all.)" in tool_results(stub.requests[1])
    assert "exactly one opinion for each finding" in tool_results(stub.requests[2])[-1]
    assert "\n  - Triage: **fix**, `` `\\n# <b>\\x1b ``\n" in review.to_markdown(run.state["report"])


def test_with_nothing_found_the_model_is_not_asked(repo, monkeypatch):
    with OpenAIStub(opinion()) as stub:
        stub.use(monkeypatch)
        run = review_repo(str(repo), "HEAD", stub.model)
    assert (statuses(run)["triage"], stub.requests) == ("done", [])


@pytest.mark.slow
def test_when_the_model_fails_the_findings_are_still_printed(repo):
    with OpenAIStub(Reply(status=401)) as stub:
        done = python(SCRIPT, repo, "--model", stub.model, env=stub.env)
    assert done.returncode == 1
    assert done.stdout.startswith("# Review of `shop`\n\n1 Python file changed since `v1`. 1 finding.")
    assert "triaged 0 of them" in done.stdout
    assert "`no-timeout`" in done.stdout
    assert "The triage failed" in done.stderr
    assert "Traceback" not in done.stderr
