"""Our settings come from wherever Prefect's own do."""

import json
import os
import subprocess
import sys

import pytest
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.states import Scheduled

from prefect_agentcore import open_run, rerun, resume, step
from prefect_agentcore._locations import hold_seconds, loaded
from prefect_agentcore.cli import main
from prefect_agentcore.errors import InvalidInputError, RunNotFoundError
from prefect_agentcore.storage import LocalBucket
from tests.support.pipelines import Switch, flow_of, flow_run, statuses
from tests.support.stored_runs import keys_of, stored_run

STORE = "PREFECT_INTEGRATIONS_AGENTCORE_STORE"
HOLD = "PREFECT_INTEGRATIONS_AGENTCORE_HOLD_SECONDS"
FILES = {
    ".env": f"{STORE}=s3://from/file\n{HOLD}=7",
    "prefect.toml": "[integrations.agentcore]\nstore = 's3://from/file'\nhold_seconds = 7",
    "pyproject.toml": "[tool.prefect.integrations.agentcore]\nstore = 's3://from/file'\nhold_seconds = 7",
    "home/profiles.toml": f"active = 'a'\n[profiles.a]\n{STORE} = 's3://from/file'\n{HOLD} = 7",
}


@pytest.fixture(autouse=True)
def project(default_store, tmp_path, monkeypatch):
    """The current folder, with a Prefect home in it and no store set."""
    (tmp_path / "home").mkdir()
    monkeypatch.delenv("PREFECT_INTEGRATIONS_AGENTCORE_HOLD_SECONDS")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(STORE)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "home"))
    return tmp_path


def listed_in_a_new_process(project):
    """The ids that `runs` lists where PREFECT_HOME is not set, and whether it imported Prefect."""
    probe = "import sys, prefect_agentcore.cli as cli; cli.main(); print('prefect' in sys.modules)"
    env = {**os.environ, "HOME": str(project / "user")}
    del env["PREFECT_HOME"]
    output = subprocess.check_output([sys.executable, "-c", probe, "runs", "--json"], env=env, text=True)
    rows, imported = output.strip().rsplit("\n", 1)
    return [row["id"] for row in json.loads(rows)], imported == "True"


def test_the_defaults(project):
    assert (loaded(None), hold_seconds()) == (project / "home/agentcore", 120)


@pytest.mark.parametrize("file", FILES)
def test_each_of_prefects_files_is_read_and_the_environment_wins(project, monkeypatch, file):
    (project / file).write_text(FILES[file])
    assert (loaded(None), hold_seconds()) == ("s3://from/file", 7)
    monkeypatch.setenv(STORE, "elsewhere")
    monkeypatch.setenv(HOLD, "0")
    assert (loaded(None), hold_seconds()) == ("elsewhere", 0)


def test_a_profile_is_found_where_a_project_says_that_profiles_are(project, monkeypatch):
    (project / "team.toml").write_text(f"[profiles.ci]\n{HOLD} = 7")
    (project / "prefect.toml").write_text("profiles_path = 'team.toml'")
    monkeypatch.setenv("PREFECT_PROFILE", "ci")
    assert hold_seconds() == 7


@pytest.mark.parametrize("value", ["-1", "soon", "nan", "inf", "true"])
def test_a_bad_hold_is_refused_by_name(project, value):
    (project / ".env").write_text(f"{HOLD}={value}\n{STORE}=sound")
    with pytest.raises(InvalidInputError, match=f"{HOLD} must be a number of seconds"):
        hold_seconds()
    assert loaded(None) == "sound"


@pytest.mark.parametrize("text", ["[integrations.agentcore", "[integrations.agentcore]\nstore = 3"])
def test_a_broken_file_is_an_error_and_never_means_local_disk(project, text):
    (project / "prefect.toml").write_text(text)
    with pytest.raises(InvalidInputError):
        loaded(None)


@pytest.mark.slow
@pytest.mark.parametrize(("file", "text"), [(".env", "PREFECT_HOME=home"), ("prefect.toml", "home = 'home'")])
def test_prefects_home_is_honoured_and_runs_in_the_plain_one_are_still_listed(project, file, text):
    old = stored_run(LocalBucket(project / "user/.prefect/agentcore"))
    new = stored_run(LocalBucket(project / "home/agentcore"))
    (project / file).write_text(text)
    assert listed_in_a_new_process(project)[0] == [new.run_id, old.run_id]


def test_files_that_set_nothing_of_ours_do_not_make_a_command_import_prefect(project):
    run = stored_run(LocalBucket(project / "user/.prefect/agentcore"))
    (project / ".env").write_text("PREFECT_LOGGING_LEVEL=DEBUG")
    (project / "prefect.toml").write_text("[logging]\nlevel = 'DEBUG'")
    (project / "pyproject.toml").write_text("[project]\ndependencies = ['prefect-agentcore']")
    (project / "user/.prefect/profiles.toml").write_text(f"active = 'a'\n[profiles.b]\n{STORE} = 'other'")
    assert listed_in_a_new_process(project) == ([run.run_id], False)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["resume", "retry", "rerun"])
def test_a_run_in_the_default_folder_is_continued_there_once_a_file_names_a_store(
    prefect_server, project, how
):
    switch = Switch()
    first = step(lambda ctx: {"a": ctx.artifacts.put("paid for", kind="k")}, name="first")
    flow = flow_of(first, step(lambda ctx: switch.check(), name="second", after=first))
    flow(return_state=True)
    old, switch.broken = open_run("last"), False
    (project / ".env").write_text(f"{STORE}=configured")

    if how == "retry":
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(old.id, Scheduled(), force=True)
        run = run_flow(flow, flow_run=flow_run(old.id))
    else:
        run = resume(flow, "last") if how == "resume" else rerun(flow, old.name, from_step="second")
    assert statuses(run) == {"first": "restored", "second": "done"}
    assert open_run(run.id).artifacts.get(run.state["a"]).data == "paid for"
    assert not (project / "configured").exists()

    new = flow()
    assert open_run("last").id == open_run("last", project / "configured").id == new.id


def test_the_commands_reach_the_default_folder_unless_a_store_is_named(project, monkeypatch):
    old = stored_run(LocalBucket(project / "home/agentcore"))
    new = stored_run(LocalBucket(project / "configured"))
    (project / ".env").write_text(f"{STORE}=configured")
    assert main(["show", old.run_id[:8]]) == 0
    assert main(["show", old.run_id, "--store", "configured"]) == 1
    with monkeypatch.context() as exported:
        exported.setenv(STORE, "configured")
        with pytest.raises(RunNotFoundError):
            open_run(old.run_id)
    assert main(["prune", "--older-than", "0s"]) == 0
    assert keys_of(old) == keys_of(new) == []
