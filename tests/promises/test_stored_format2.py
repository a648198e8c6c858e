"""What format 2 stored must open, whole, in every later version, and finish with nothing repeated.

The data is as `format2/project` wrote it, with two changes: paths are relative, and the text that Claude
Code adds to a transcript is removed.
"""

import importlib
import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from prefect_agentcore import RunWaiting, open_run, resume
from prefect_agentcore.cli import main
from prefect_agentcore.testing import replay
from tests.promises.shapes import json_fields, stored_defaults
from tests.promises.stores import load, load_block, unpack
from tests.support.pipelines import statuses
from tests.support.provider_stub import ProviderStub, answers_in

FOLDER = Path(__file__).with_name("format2")
STORED = load("format2/stored.json")
PROVIDER_PORT = 24817  # A call's key holds the address that it was sent to.
REFUNDED = ["Order 1 is refunded.", "Order 2 is refunded."]


@pytest.fixture(autouse=True)
def project(default_store, tmp_path, monkeypatch):
    """The store and the project as the runs left them, in folders that they never saw."""
    unpack(STORED, default_store)
    folder = shutil.copytree(FOLDER / "project", tmp_path / "project")
    unpack(STORED, folder, "project")
    for name, seconds in STORED["modified"].items():  # They tell a killed step's edits from a person's.
        os.utime(folder / name, (seconds, seconds))
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def provider(prefect_server, monkeypatch):
    with once_its_port_is_free("Something new.") as stub:
        stub.use(monkeypatch)
        yield stub


def once_its_port_is_free(reply):
    """Another of these tests may hold it, in another process."""
    for _ in range(600):
        with suppress(OSError):
            return ProviderStub(reply, port=PROVIDER_PORT)
        time.sleep(0.2)
    pytest.fail(f"Port {PROVIDER_PORT} is in use.")


def flow(module, name):
    return getattr(importlib.import_module(module), name)


def new_calls():
    return Path("calls.log").read_text().splitlines() if Path("calls.log").exists() else []


def approve_all(pipeline, run):
    return resume(pipeline, run, answers={f"{each.step}:{each.id}": True for each in open_run(run).questions})


def test_a_finished_run_opens_with_its_state_views_requests_bill_and_artifacts():
    run = open_run("finished")
    assert (run.status, run.state["refunded"], run.state["advice"]) == ("done", REFUNDED, "Refund both.")
    assert run.state["drafts"] == ["sorry 1", "sorry 2", "thanks 1", "thanks 2"]
    assert (statuses(run)["escalate"], statuses(run)["sort[?]"]) == ("skipped", "failed")
    assert f"shelf-{0:040}" in run.told("sort[Broken kettle]").prompt
    assert "Order 2 is a kettle." in json.dumps(run.told("settle").requests)
    assert (run.bill.paid.calls, run.bill.paid.tokens) == (2, 220)
    assert sorted(run.bill.models) == ["claude-haiku-4-5", "gpt-4o"]
    assert run.artifacts.get(run.state["manual"]).data == {"pages": 3}


def test_a_waiting_run_keeps_its_steps_calls_and_answers(provider):
    [question] = open_run("waiting").questions
    assert (question.call.tool, question.call.arguments) == ("refund", {"order": 2})
    run = approve_all(flow("desk", "desk"), "waiting")
    assert [label for label, status in statuses(run).items() if status == "done"] == ["settle", "send"]
    assert (run.state["refunded"], run.state["advice"]) == (REFUNDED, "Refund both.")
    assert (run.state["checked"], run.state["sent"]) == (True, {"pages": 3})
    assert (new_calls(), provider.requests) == (["refund 2", "send"], [])


@pytest.mark.parametrize(
    ("file", "old", "new"), [("rules.md", "broken", "late"), ("desk_tools.py", "Sort this", "File this")]
)
def test_an_edit_makes_a_stored_step_stale(provider, project, file, old, new):
    (project / file).write_text((project / file).read_text().replace(old, new))
    with pytest.raises(RunWaiting) as waiting:
        resume(flow("desk", "desk"), "waiting")
    assert statuses(waiting.value.run)["survey"] == "restored"
    assert sum(new in request.get("input", "") for request in provider.requests) == 2


def test_a_stored_result_is_reused_by_a_new_run(provider):
    with pytest.raises(RunWaiting) as waiting:
        flow("desk", "desk")(["Broken kettle", "Late parcel"])
    assert (waiting.value.run.state["sort"], provider.requests) == (["damage", "damage"], [])


@pytest.mark.slow
def test_each_frameworks_agent_goes_on_from_its_approval(provider):
    run = approve_all(flow("crew", "crew"), "crew")
    assert (run.state["said"], new_calls()) == (["Something new."] * 4, ["refund"] * 4)
    assert list(map(answers_in, provider.requests)) == [2] * 4


def test_a_killed_runs_files_are_rolled_back_and_finished(prefect_server, project):
    assert (project / "repo/README.md").read_text() == "# Shop\nHalf"
    run = resume(flow("builder", "build"), "killed")
    assert statuses(run) == {"models": "restored", "api": "restored", "docs": "restored", "finish": "done"}
    assert (project / "repo/README.md").read_text() == "# Shop\nHalf and half.\n"
    assert (project / "repo/shop.py").read_text() == "class Order: ...\ndef create(): ...\nVERSION = 1\n"
    assert new_calls() == []


def test_a_file_history_opens_without_its_folder(project, capsys):
    shutil.rmtree(project / "repo")
    assert main(["blame", "killed", "shop.py"]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["models", "api"]


def test_an_export_replays():
    run = replay(flow("desk", "desk"), FOLDER / "export.json")
    recorded = open_run("finished").state
    assert {**run.state, "manual": None} == {**recorded, "manual": None}  # Its artifact is put anew.
    assert (run.state["manual"]["digest"], new_calls()) == (recorded["manual"]["digest"], [])


def test_a_field_that_documents_leave_out_keeps_its_default():
    defaults = stored_defaults()
    assert {field: defaults.get(field, "gone") for field in STORED["defaults"]} == STORED["defaults"]


@pytest.mark.parametrize("command", STORED["json"])
def test_a_commands_json_keeps_its_fields(command, capsys):
    assert main([*command.split(), "--json"]) == 0
    assert json_fields(json.loads(capsys.readouterr().out)) >= set(STORED["json"][command])


@pytest.mark.parametrize("name", STORED["blocks"])
def test_a_block_document_loads_with_every_field(prefect_server, name):
    data = STORED["blocks"][name]
    loaded = load_block(name, "format-2", data)
    assert {field: loaded[field] for field in data} == data
