"""The README's example and the tutorial, followed as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from prefect_agentcore import open_run
from tests.support.deployments import form, machine, start
from tests.support.manual import ROOT, blocks, crons, filled, runs, samples
from tests.support.openai_stub import tool_calls
from tests.support.pipelines import command, write_script
from tests.support.provider_stub import ProviderStub, turns

TUTORIAL = ROOT / "docs/tutorial.md"
LABELS = {"Charged twice": "billing", "Login crashes": "bug", "Dark mode please": "idea"}


@runs("README.md", "support")
def test_the_refund_waits_and_no_call_is_paid_for_twice(sample, prefect_server, tmp_path, monkeypatch):
    write_script(tmp_path / "support.py", sample)
    refund = tool_calls(("refund", {"order": 1001, "dollars": 40}))
    with ProviderStub(turns(tool_calls(("look_up", {"order": 1001})), refund, "Sorry!")) as stub:
        stub.use(monkeypatch)
        waiting = command("run", "support.py:support", "--param", "ticket=It broke.", cwd=tmp_path)
        assert waiting.returncode == 3, waiting.stderr
        [question] = open_run("last").questions
        done = command("answer", "last", question.id, "yes")
    assert question.call.arguments == {"order": 1001, "dollars": 40}
    assert (done.returncode, "Sending: Sorry!" in done.stderr, len(stub.requests)) == (0, True, 3)


@runs("tutorial.md", "inbox")
def test_each_command_prints_what_the_tutorial_shows(sample, prefect_server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = write_script(tmp_path / "inbox.py", sample)
    with ProviderStub(lambda request: LABELS[request["input"]]) as stub:
        stub.use(monkeypatch)
        for block in blocks(TUTORIAL):
            if block.info == "diff":
                script.write_text(edited(script.read_text(), block.content))
            elif block.info == "console":
                type_in(block.content, tmp_path)
    assert (open_run("last").state["notified"], len(stub.requests)) == (True, 3)


@runs("tutorial.md", "schedule")
def test_the_scheduled_run_goes_as_far_as_its_question(sample, unused_names, tmp_path, monkeypatch):
    [pipeline] = samples(TUTORIAL, "python setup=inbox")
    script = write_script(tmp_path / "inbox.py", pipeline + sample)
    type_in(samples(TUTORIAL, "console")[0], tmp_path)
    with ProviderStub(lambda request: "bug") as stub:
        stub.use(monkeypatch)
        with machine([script], tmp_path / "home", cwd=tmp_path):
            assert crons("inbox/mornings") == ["0 8 * * *"]
            assert list(form(start("inbox/mornings"))) == ["go"]


def edited(source, diff):
    old, new = (line[1:] for line in diff.splitlines())
    return filled(source, {old: new})


def type_in(transcript, folder):
    """Runs each `$` line, and compares all that it prints. `...` is any lines, and seconds may differ."""
    for line, shown in re.findall(r"^\$ (.+)\n((?:[^$].*\n)*)", transcript, re.MULTILINE):
        done = subprocess.run(
            line, shell=True, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        expected = "(?:.*\n)*".join(map(re.escape, steady(shown).split("...\n")))
        assert re.fullmatch(expected, steady(done.stdout)), f"$ {line}\n{done.stdout}"


def steady(text):
    lines = (" ".join(re.sub(r"\d+\.\d+", "0.0", line).split()) for line in text.splitlines())
    return "".join(f"{line}\n" for line in lines if line)
