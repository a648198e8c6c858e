"""What format 1 stored must open, whole, in every later version."""

import json

import pytest

import prefect_agentcore
from prefect_agentcore import open_run, rerun, resume
from prefect_agentcore.cli import main
from tests.promises.format1.pipeline import released
from tests.promises.shapes import json_fields, stored_defaults
from tests.promises.stores import load, load_block, unpack
from tests.support.pipelines import statuses

STORED = load("format1/stored.json")
DRAFTS = [{"part": "a"}, {"part": "b"}]


@pytest.fixture(autouse=True)
def unpacked(default_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.py").write_text("class Order:\n    id: int\n")
    unpack(STORED, default_store)


def test_a_finished_run_opens_with_its_state_log_views_bill_and_artifacts():
    run = open_run("finished")
    assert (run.status, run.state["config"], run.state["rounds"]) == ("done", {"db": {"port": 5432}}, [1, 2])
    assert (run.state["approved"], run.state["drafts"], "scratch" in run.state) == (True, DRAFTS, False)
    assert run.log.element_provenance("write", 1).runtime_stage_id == "write[b]"
    assert run.told("ship").prompt == run.state["told"]
    assert (run.bill.paid.tokens, run.bill.paid.cost) == (30, 1.0)
    assert [run.artifacts.get(ticket).data for ticket in run.state["write"]] == DRAFTS


def test_an_interrupted_run_resumes_from_its_records_ledger_and_checkpoint(prefect_server):
    run = resume(released, "interrupted")
    assert [label for label, status in statuses(run).items() if status != "restored"] == ["ship"]
    assert (run.state["packed"], run.state["said"], run.state["drafts"]) == (True, "Ready.", DRAFTS)
    assert all(part in run.state["told"] for part in ("`Order`", "auth=none (reported)", "Plain classes."))


def test_the_ledger_opens_as_it_is(prefect_server, default_store, caplog):
    def ledger():
        return {path: path.read_bytes() for path in (default_store / ".agentcore/ledgers").rglob("*.json")}

    before = ledger()
    resume(released, "interrupted")
    assert ledger() == before != {}
    assert "corrupt" not in caplog.text


def test_a_stored_run_can_be_rerun_and_its_steps_reused(prefect_server):
    assert rerun(released, "finished", from_step="ship").state["drafts"] == DRAFTS
    with pytest.raises(prefect_agentcore.RunWaiting) as waiting:
        released(["a"])
    assert waiting.value.run.steps["write[a]"].status == "restored"


def test_a_field_that_documents_leave_out_keeps_its_default():
    defaults = stored_defaults()
    for field in ("recorded", "tool_writes"):  # Only checkpoints hold these, and they have their own class.
        defaults[f"StepRecord.{field}"] = defaults[f"Checkpoint.{field}"]
    assert {field: defaults.get(field, "gone") for field in STORED["defaults"]} == STORED["defaults"]


@pytest.mark.parametrize("command", STORED["json"])
def test_a_commands_json_keeps_its_fields(command, capsys):
    assert main([*command.split(), "--json"]) == (3 if command.startswith("permissions check") else 0)
    assert json_fields(json.loads(capsys.readouterr().out)) >= set(STORED["json"][command])


@pytest.mark.parametrize("name", STORED["blocks"])
def test_a_block_document_loads_with_every_field(prefect_server, name):
    data = STORED["blocks"][name]
    loaded = load_block(name, "format-1", data)
    if name == "ResultsLedger":  # Its store may have gained fields too.
        loaded["store"] = {field: loaded["store"][field] for field in data["store"]}
    assert {field: loaded[field] for field in data} == data


def test_every_new_document_is_in_a_format_that_format_1_refuses(prefect_server, default_store):
    resume(released, "interrupted")
    new = [
        path
        for path in default_store.rglob("*.json")
        if str(path.relative_to(default_store)) not in STORED["store"]
    ]
    assert {json.loads(path.read_text())["format"] for path in new} == {2}
    assert any(path.name.endswith(".claim.json") for path in new)  # Every command reads the last claim.
