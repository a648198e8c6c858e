import contextlib
import hashlib
import json
import os
import pty
import subprocess
import sys

import pytest

from prefect_agentcore.cli import main

COMMAND = [sys.executable, "-m", "prefect_agentcore.cli", "artifacts"]
UNUSED_REF = "art_" + "0" * 22


@pytest.fixture
def run(capsysbinary):
    """Runs `artifacts …`, expects an exit code, and gives stdout as bytes and stderr as text."""

    def run(*arguments, code=0):
        assert main(["artifacts", *map(str, arguments)]) == code
        out, err = capsysbinary.readouterr()
        return out, err.decode()

    return run


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "q3.md"
    path.write_bytes(b"# Q3\r\n\xff")
    return path


def put(run, *arguments):
    return run("put", *arguments)[0].decode().strip()


def test_a_file_is_put_listed_fetched_and_removed(run, report, tmp_path):
    scope = ["--tenant", "acme", "--conversation", "c1", "--store", tmp_path / "store"]
    ref = put(run, report, "--kind", "report", *scope)
    (ticket,) = json.loads(run("ls", "--json", *scope)[0])["tickets"]
    assert (ticket["ref"], ticket["label"], ticket["media_type"]) == (ref, "q3.md", "text/markdown")
    assert ticket["digest"] == "sha-256:" + hashlib.sha256(report.read_bytes()).hexdigest()
    assert run("get", ref, *scope) == (report.read_bytes(), "")
    assert json.loads(run("get", ref, "--json", *scope)[0]) == {"ticket": ticket, "base64": "IyBRMw0K/w=="}
    run("get", ref, "-o", tmp_path / "copy", *scope)
    assert (tmp_path / "copy").read_bytes() == report.read_bytes()
    assert json.loads(run("rm", ref, UNUSED_REF, "--json", *scope)[0]) == {"removed": [ref]}
    assert "no artifacts" in run("ls", *scope)[1]


def test_a_listing_is_paged_and_its_labels_stay_text(run, report):
    first = put(run, report, "--label", "\x1b[2J[bold]one")
    second = put(run, report, "--parent", first)
    out, err = run("ls", "--limit", 1)
    assert second.encode() in out
    assert first.encode() not in out
    assert rb"\x1b[2J[bold]one" in run("ls", "--cursor", err.split()[-1])[0]


def test_altered_bytes_do_not_replace_the_output_file(run, report, default_store, tmp_path):
    ref = put(run, report)
    (default_store / "_" / "_" / "_" / ref).write_text("altered")
    assert "has changed" in run("get", ref, "-o", report, code=1)[1]
    assert report.read_bytes().startswith(b"# Q3")
    assert list(tmp_path.iterdir()) == [report]


def test_expected_errors_are_one_message(run, report, tmp_path):
    ref = put(run, report)
    for arguments, complaint in [
        (["get", ref, "--tenant", "other"], "no artifact"),
        (["get", ref, "-o", tmp_path / "absent" / "x"], "Cannot write"),
        (["rm", ref, "*"], "not a ref"),
        (["put", tmp_path / "absent"], "Cannot read"),
        (["put", tmp_path], "Cannot read"),
        (["put", report, "--parent", UNUSED_REF], "not live"),
        (["ls", "--run", "last", "--tenant", "acme"], "whole scope"),
        (["ls", "--store", report], "Not a directory"),
    ]:
        out, err = run(*arguments, code=1)
        assert (out, err.count("\n")) == (b"", 1)
        assert complaint in err
    run("ls", "--limit", 0, code=2)
    assert ref.encode() in run("ls")[0]


def test_a_pipe_is_put_and_fetched_without_importing_prefect():
    ref = subprocess.check_output([*COMMAND, "put", "-"], input=b"piped").strip()
    fetched = subprocess.run([COMMAND[0], "-X", "importtime", *COMMAND[1:], "get", ref], capture_output=True)
    assert fetched.stdout == b"piped"
    assert b" prefect\n" not in fetched.stderr


def test_a_large_transfer_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "large").write_bytes(bytes(10**7))
    terminal, stderr = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "put", tmp_path / "large"],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(stderr)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
            while piece := os.read(terminal, 4096):
                shown += piece
        assert process.stdout.read().startswith(b"art_")
    os.close(terminal)
    assert b"/10.0 MB" in shown
