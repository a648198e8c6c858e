import itertools
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from prefect_agentcore import open_run, resume
from prefect_agentcore.errors import RunNotFoundError
from tests.support.every_shape import every_shape, outcome
from tests.support.pipelines import command, eventually, flow_run, python, statuses, task_runs, write_script
from tests.support.servers import free_port, running

FOUR_STEPS = """
    import os, signal, sys, time
    from pathlib import Path
    from prefect_agentcore import pipeline, step
    from prefect_agentcore.extractors import python_symbols

    def work(ctx, name):
        with open("ran", "a") as ran:
            print(name, file=ran)
        Path(f"{name}.py").write_text(f"class {name.title()}: ...")
        ctx.state.append("history", name)

    @step(extract=python_symbols("one.py"))
    def one(ctx):
        work(ctx, "one")

    @step(after=[one], extract=python_symbols("two.py"))
    async def two(ctx):
        work(ctx, "two")

    @step(
        after=[two],
        extract=python_symbols("three.py"),
        idempotent=not Path("effect").exists(),
        skip_when=lambda state: Path("settled").exists(),
    )
    def three(ctx):
        work(ctx, "three")
        while Path("hold").exists():
            time.sleep(0.05)

    @step(after=[three])
    def four(ctx):
        print("Chatter from a step.")
        return {"told": ctx.results.prompt}

    @pipeline(steps=[one, two, three, four])
    def four_steps(topic: str):
        return {"topic": topic}

    if __name__ == "__main__":
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
        try:
            four_steps("orders")
        except Exception as error:
            sys.exit(type(error).__name__)
"""


def ran(folder):
    return (folder / "ran").read_text().split() if (folder / "ran").exists() else []


@pytest.fixture
def in_step_three(tmp_path):
    """Starts the script, and gives its process once it is inside its third step."""
    started = []

    def start(**env):
        (tmp_path / "hold").touch()
        script = write_script(tmp_path / "four_steps.py", FOUR_STEPS)
        started.append(
            process := subprocess.Popen(
                [sys.executable, script], stderr=subprocess.PIPE, text=True, env={**os.environ, **env}
            )
        )
        eventually(lambda: "three" in ran(tmp_path) or process.poll() is not None, seconds=240)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def kill(process, folder):
    process.send_signal(signal.SIGKILL)
    process.wait()
    (folder / "hold").unlink()


@pytest.mark.slow
def test_a_run_killed_in_step_three_of_four_resumes_to_the_same_bytes(in_step_three, tmp_path):
    process = in_step_three()
    killed = open_run("last")
    assert killed.status == "running"
    refused = command("resume", killed.id)
    assert (refused.returncode, "still running" in refused.stderr) == (1, True)
    task_runs(killed.id, 2)
    kill(process, tmp_path)
    assert open_run(killed.id).status == "failed"

    resumed = command("resume", killed.name, "--json", cwd="/")
    assert resumed.returncode == 0, resumed.stderr
    assert f"Loading {tmp_path}/four_steps.py:four_steps" in resumed.stderr
    assert [step["status"] for step in json.loads(resumed.stdout)["steps"]] == ["restored"] * 2 + ["done"] * 2
    assert ran(tmp_path) == ["one", "two", "three", "three"]
    assert flow_run(killed.id).state.is_crashed()

    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert python(tmp_path / "four_steps.py", cwd=elsewhere).returncode == 0
    run, uninterrupted = open_run(killed.id), open_run("last")
    assert run.id != uninterrupted.id
    assert json.dumps(run.state) == json.dumps(uninterrupted.state)
    assert run.told("four") == uninterrupted.told("four")
    assert "`Three`" in run.told("four").prompt


@pytest.mark.slow
@pytest.mark.parametrize("way_on", ["force", "guard"])
def test_a_non_idempotent_step_killed_midway_is_unknown(in_step_three, tmp_path, way_on):
    (tmp_path / "effect").touch()
    kill(in_step_three(), tmp_path)
    assert open_run("last").steps["three"].status == "unknown"
    refused = command("resume", "last")
    assert (refused.returncode, "was interrupted" in refused.stderr) == (1, True)
    assert (open_run("last").steps["three"].status, ran(tmp_path).count("three")) == ("unknown", 1)

    if way_on == "guard":
        (tmp_path / "settled").touch()
    assert command("resume", "last", *(["--force"] if way_on == "force" else [])).returncode == 0
    expected = ("done", 2) if way_on == "force" else ("skipped", 1)
    assert (open_run("last").steps["three"].status, ran(tmp_path).count("three")) == expected


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_at_a_step_boundary(in_step_three, tmp_path, sent):
    process = in_step_three()
    process.send_signal(sent)
    assert any("Stopping once" in line for line in process.stderr)
    (tmp_path / "hold").unlink()
    last_words = process.stderr.read()
    assert sent == signal.SIGTERM or last_words.endswith("RunStopped\n")
    run = open_run("last")
    assert (run.status, statuses(run)["three"], statuses(run)["four"]) == ("stopped", "done", "pending")
    assert command("resume", run.id).returncode == 0
    assert ran(tmp_path) == ["one", "two", "three"]


@pytest.mark.slow
@pytest.mark.parametrize("back_in_time", [True, False])
def test_a_restart_of_the_prefect_server_loses_nothing(in_step_three, tmp_path, back_in_time):
    port = free_port()
    env = {
        "PREFECT_HOME": str(tmp_path / "home"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_CLIENT_MAX_RETRIES": "1",
    }
    serve = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = partial(running, serve, port=port, env=env, log=tmp_path / "server.log")
    with server():
        process = in_step_three(**env)
    if not back_in_time:
        (tmp_path / "hold").unlink()
        eventually(lambda: open_run("last").status != "running", seconds=240)
    with server():
        (tmp_path / "hold").unlink(missing_ok=True)
        process.communicate()
        assert not back_in_time or process.returncode == 0
        assert command("resume", "last", env=env).returncode == 0
    assert (open_run("last").status, ran(tmp_path)) == ("done", ["one", "two", "three"])


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("first", [1, 2, 3])  # Every third write from there, so that workers share the sweep.
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_every_write_resumes_to_the_same_outcome(tmp_path, moment, first, request):
    expected = outcome(every_shape(str(tmp_path)))
    driver = [sys.executable, "-m", "tests.support.dying"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(driver, cwd=request.config.rootpath, **pipes) as dying:
        for write in itertools.count(first, 3):
            (folder := tmp_path / str(write)).mkdir()
            print(write, moment, folder, file=dying.stdin)
            if (exit_code := int(dying.stdout.readline())) == 0:
                break
            assert exit_code == -signal.SIGKILL
            try:
                recorded = [
                    label for label, s in open_run("last", folder / "store").steps.items() if s.commit
                ]
            except RunNotFoundError:
                assert ran(folder) == []
                continue
            assert outcome(resume(every_shape, "last", store=folder / "store")) == expected, write
            counts = Counter(ran(folder))
            assert [label for label in recorded if counts[label] > 1] == [], write
    assert write > 25
