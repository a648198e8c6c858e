import pytest

from prefect_agentcore import open_run
from tests.support.openai_stub import tool_calls
from tests.support.pipelines import command, python
from tests.support.provider_stub import ProviderStub, turns


@pytest.fixture
def project(cli, tmp_path):
    assert cli("init", str(tmp_path / "my project"))[0] == 0
    return tmp_path / "my project"


@pytest.mark.slow
def test_a_new_projects_tests_pass_with_no_key_and_no_server(project, default_store):
    done = python(
        "-m",
        "pytest",
        "-q",
        cwd=project,
        env={"PREFECT_API_URL": "", "PREFECT_SERVER_EPHEMERAL_ENABLED": "false"},
    )
    assert (done.returncode, "4 passed" in done.stdout) == (0, True), done.stdout
    assert ((project / ".gitignore").is_file(), (project / "outbox").exists()) == (True, False)
    assert list(default_store.iterdir()) == []


@pytest.mark.parametrize("name", ["README.md", "tests/test_pipeline.py", "tests"])
def test_init_writes_no_file_if_one_is_in_the_way(cli, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    code, _, err = cli("init", str(tmp_path))
    assert (code, name in err) == (1, True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.slow
def test_it_says_what_to_set_and_then_runs_to_its_end(project, prefect_server):
    failed = command("run", "pipeline.py:support", cwd=project)
    assert (failed.returncode, "Set the `OPENAI_API_KEY`" in failed.stderr) == (1, True)

    refund = tool_calls(("refund", {"order": 1001, "dollars": 40}))
    with ProviderStub(turns(tool_calls(("look_up_order", {"order": 1001})), refund, "Refunded.")) as stub:
        waiting = command("run", "pipeline.py:support", cwd=project, env=stub.env)
        assert (waiting.returncode, "Allow refund?" in waiting.stderr) == (3, True), waiting.stderr
        command("answer", "last", open_run("last").questions[0].id, "yes", env=stub.env)
        assert command("answer", "last", "send", "yes", env=stub.env).returncode == 0
    assert ([path.read_text() for path in project.glob("outbox/*")], len(stub.requests)) == (["Refunded."], 3)
