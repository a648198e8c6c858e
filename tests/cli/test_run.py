"""`run FILE:FLOW`, from a pipe and from a terminal."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from prefect_agentcore import open_run
from tests.support.pipelines import command, last_flow_run_id, python, write_script
from tests.support.servers import free_port

pytestmark = pytest.mark.usefixtures("prefect_server")

PIPELINES = """
    from prefect import flow, get_run_logger
    from pydantic import SecretStr
    from prefect_agentcore import pipeline, step

    @step(for_each="numbers")
    def square(ctx):
        ctx.add_usage(model="small", input_tokens=10, output_tokens=5, cost=0.25)
        return ctx.item**2

    @step(after=square)
    def add(ctx):
        print("Adding.")
        get_run_logger().info("Chatter.")
        get_run_logger().warning("Mind [this].")
        return {"sum": sum(ctx.state["square"]) // ctx.state["by"]}

    @pipeline(steps=[square, add])
    def squares(count: int, by: int = 1):
        return {"numbers": list(range(count)), "by": by}

    @step
    def ask(ctx):
        title = ctx.ask("title", "Which title?", schema=str, default="Tides")
        return {"title": title, "go": ctx.ask("go", "Publish it?")}

    @pipeline(steps=[ask])
    def asking(key: SecretStr):
        pass

    @step
    def echo(ctx, text: str):
        return {"echo": text}

    @pipeline(steps=[echo])
    def echoing(text: str):
        return {"text": text}

    @flow
    def plain():
        pass
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_script(tmp_path / "mine.py", PIPELINES)


@contextmanager
def terminal(*arguments):
    """Gives the process, and a function that waits for some text and then types a reply."""
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "prefect_agentcore.cli", *arguments]
    child = subprocess.Popen(
        line, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    unread = bytearray()

    def after(text, typed=""):
        while text.encode() not in unread:
            assert select.select([ours], [], [], 120)[0], unread
            unread.extend(os.read(ours, 4096))
        del unread[: unread.index(text.encode()) + len(text)]
        os.write(ours, typed.encode())

    try:
        yield child, after
    finally:
        child.kill()
        child.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.slow
def test_the_result_goes_to_stdout_and_progress_to_stderr_with_no_chatter():
    done = command("run", "mine.py:squares", "--param", "count=12")
    assert (done.returncode, done.stdout.endswith("\nsum:\n506\n")) == (0, True), done.stderr
    assert "square: done. 12 items: 12 done." in done.stderr
    assert "add: done.  [so far: 12 call(s), 120 in, 60 out, $3.0000]\n" in done.stderr
    others = [line for line in done.stderr.splitlines() if line and not re.match("square|add:", line)]
    assert others[:-1] == ["Adding.", "Warning: Mind [this]."]
    assert others[-1].endswith(f"/runs/flow-run/{open_run('last').id}")


def test_json_has_the_state_and_the_run_goes_to_the_store_that_is_named(cli):
    code, out, _ = cli("run", "mine.py:squares", "--param", "count=3", "--json", "--store", "runs")
    assert (code, json.loads(out)["state"]["sum"]) == (0, 5)
    assert open_run("last", "runs").id == json.loads(out)["id"]


def test_a_failure_shows_the_users_own_lines_and_how_to_go_on(cli):
    code, _, err = cli("run", "mine.py:squares", "--param", "count=1", "--param", "by=0")
    assert (code, re.findall(r'File ".*/(.+)"', err)) == (1, ["mine.py"])
    assert re.search("ZeroDivisionError: .*\n.*Continue with: prefect-agentcore resume", err)


@pytest.mark.slow
def test_resume_and_rerun_are_as_quiet_as_run(cli):
    assert cli("run", "mine.py:squares", "--param", "count=2", "--param", "by=0")[0] == 1
    for arguments in (["resume", "last", "--param", "by=1"], ["rerun", "last", "--from", "add"]):
        done = command(*arguments, "--json")
        run = open_run("last")
        assert (done.returncode, done.stdout) == (0, cli("show", run.id, "--json")[1]), done.stderr
        assert "add: done." in done.stderr
        others = [line for line in done.stderr.splitlines() if line and not re.match("square|add:", line)]
        assert others[1:-1] == ["Adding.", "Warning: Mind [this]."]
        assert others[-1].endswith(f"/runs/flow-run/{last_flow_run_id(run)}")


@pytest.mark.slow
def test_answer_is_as_quiet_as_run(cli):
    assert cli("run", "mine.py:asking", "--param", "key=hunter22")[0] == 3
    done = command("answer", "last", "title", "Waves", "--param", "key=hunter22")
    assert (done.returncode, "ask: waiting." in done.stderr, "INFO" in done.stderr) == (3, True, False)


def test_a_resume_that_fails_shows_the_users_own_lines(cli):
    cli("run", "mine.py:squares", "--param", "count=1", "--param", "by=0")
    code, out, err = cli("resume", "last")
    assert (code, out, re.findall(r'File ".*/(.+)"', err)) == (1, "", ["mine.py"])


def test_a_long_result_is_cut_and_the_command_that_is_named_has_all_of_it(cli):
    _, out, err = cli("run", "mine.py:echoing", "--param", "text=@@" + "a" * 20_000)
    assert out.endswith("a… (1 more characters)\n")
    whole = cli(*re.search("`prefect-agentcore (.+)` has all", err)[1].split())[1]
    assert f'"@{"a" * 20_000}"' in whole


def test_a_file_whose_name_starts_with_an_at_sign_is_read(cli):
    Path("@notes").write_text("From the file.")
    assert "From the file." in cli("run", "mine.py:echoing", "--param", "text=@@notes")[1]


def test_with_no_terminal_a_question_leaves_the_run_waiting(cli):
    code, _, err = cli("run", "mine.py:asking", "--param", "key=hunter22")
    assert (code, "Which title?" in err, open_run("last").status) == (3, True, "waiting")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine.py"], "as FILE:FLOW"),
        (["other.py:squares"], "There is no file"),
        (["mine.py:cubes"], "cubes"),
        (["mine.py:plain"], "not a flow made by @pipeline"),
        (["mine.py:squares"], "'count'"),
        (["mine.py:squares", "--param", "count=many"], "count"),
        (["mine.py:squares", "--param", "count=1", "--param", "cuont=1"], "no parameter 'cuont'"),
    ],
)
def test_a_mistake_is_one_message_and_starts_no_run(cli, default_store, arguments, message):
    code, out, err = cli("run", *arguments)
    assert (code, out, message in err, "Traceback" in err) == (1, "", True, False)
    assert list(default_store.iterdir()) == []


@pytest.mark.slow
def test_in_a_terminal_it_asks_and_goes_on():
    with terminal("run", "mine.py:asking", "--param", "key=hunter22") as (child, after):
        after("Starting", "typed too early\n")
        after("title (Enter takes the one above)> ", "\n")
        after("go> ", "perhaps\n")
        after("with yes or no")
        after("go> ", "y\n")
        after("Prefect UI")
        assert child.wait(120) == 0
    assert open_run("last").state == {"title": "Tides", "go": True}


@pytest.mark.slow
def test_a_person_may_leave_a_question_for_later():
    with terminal("run", "mine.py:asking", "--param", "key=hunter22") as (child, after):
        after("above)> ", "\x04")
        after("Answer with")
        assert child.wait(120) == 3
    assert open_run("last").status == "waiting"


@pytest.mark.slow
def test_a_scripts_first_run_gives_the_temporary_server_time_and_no_telemetry(tmp_path, monkeypatch):
    for name in ("PREFECT_API_URL", "PREFECT_SERVER_ANALYTICS_ENABLED"):
        monkeypatch.delenv(name)
    script = """
        import psutil
        from mine import squares

        squares(2)
        [server] = psutil.Process().children()
        names = "ANALYTICS_ENABLED", "EPHEMERAL_STARTUP_TIMEOUT_SECONDS"
        print(*(server.environ()[f"PREFECT_SERVER_{name}"] for name in names))
    """
    # Should this fail, nothing leaves the machine.
    environment = {"PREFECT_HOME": str(tmp_path / "home"), "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"}
    done = python(write_script(tmp_path / "first.py", script), env=environment)
    assert (done.stdout.splitlines()[-1], "Traceback" in done.stderr) == ("False 300", False), done.stderr


@pytest.mark.slow
def test_a_temporary_server_starts_and_stops_with_no_chatter(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    done = command(
        "run", "mine.py:squares", "--param", "count=2", env={"PREFECT_HOME": str(tmp_path / "home")}
    )
    assert (done.returncode, "INFO" in done.stderr) == (0, False), done.stderr
    assert "prefect server start" in done.stderr.splitlines()[-1]
