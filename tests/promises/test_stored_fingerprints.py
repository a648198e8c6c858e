"""Format 1 knew only a step's own file. An upgrade makes nothing stale, and later edits count."""

import pytest

from prefect_agentcore import open_run
from tests.promises.stores import load, unpack
from tests.support.pipelines import statuses
from tests.support.projects import ProjectFolder, stale

STORED = load("format1/labels.json")
EDITS = [("prompts.py", "Sort", "File", "prompts.TRIAGE"), ("rules.md", "v1", "v2", "rules.md")]


@pytest.fixture
def project(prefect_server, default_store, tmp_path, monkeypatch):
    unpack(STORED, default_store)
    folder = ProjectFolder(tmp_path, monkeypatch).write(STORED["project"])
    yield folder
    folder.unload()


@pytest.mark.parametrize(("file", "old", "new", "cause"), EDITS)
def test_a_run_is_restored_and_then_notices_edits(project, monkeypatch, file, old, new, cause):
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="broken"):
        patch.setenv("BROKEN", "1")
        project.resume()
    assert statuses(open_run("last")) == {"label": "restored", "read": "restored", "last": "failed"}
    project.edit(file, old, new)
    assert stale(project.resume()) == {"label": f"{cause} changed"}


@pytest.mark.parametrize(("file", "old", "new", "cause"), EDITS)
def test_a_result_is_reused_until_an_edit(project, file, old, new, cause):
    assert statuses(project.load()())["label"] == "restored"
    project.edit(file, old, new)
    assert new in project.load()().state["label"]


def test_a_resume_is_the_first_use_of_what_its_run_offers(project):
    project.resume()
    project.edit("prompts.py", "Sort", "File")
    assert project.load()().state["label"] == "File it.v1"
