"""The coding example, with the real OpenAI client and a scripted server."""

import json
import re
import sys
from pathlib import Path

import pytest
import scripts
import service
from build_service import build_service

from prefect_agentcore import open_run, resume
from prefect_agentcore.errors import RunWaiting, StepFailedError
from tests.flows.repositories import write
from tests.flows.without_ai import run_without_ai
from tests.support.openai_stub import OpenAIStub, Reply, tool_calls
from tests.support.pipelines import python, statuses

SCRIPT = Path(__file__).parents[2] / "flows" / "build_service.py"
SOUND = {
    "models.py": "from dataclasses import dataclass\n\n@dataclass\nclass Loan:\n    title: str\n",
    "api.py": "from models import Loan\n\ndef lend(title):\n    return Loan(title)\n",
    "README.md": "# Library\n\nA `Loan` has a title.\n",
}
FIXER = "models.py, api.py, README.md"


@pytest.fixture
def refusal(prefect_server, monkeypatch, capsys):
    """Runs the script in this process, and gives the message with which it fails."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["build_service.py", *map(str, arguments)])
        monkeypatch.setattr(sys, "path", [*sys.path])
        with pytest.raises(SystemExit) as ended:
            scripts.build_service()
        out, err = capsys.readouterr()
        assert (ended.value.code, out) == (1, "")
        return err

    return call


def agents(writes):
    """A server on which the agent that owns some files makes the writes listed under them, and ends."""

    def reply(request):
        if any(message["role"] == "tool" for message in request["messages"]):
            return "Done."
        files = writes[owner(request)]
        return tool_calls(*(("write_file", {"path": path, "content": text}) for path, text in files.items()))

    return OpenAIStub(reply)


def owner(request):
    return json.dumps(request["messages"]).partition("Your files: ")[2].partition("\\n")[0]


def first_request(stub, files):
    return next(json.dumps(request) for request in stub.requests if owner(request) == files)


def own_files(contents):
    return {name: {name: text} for name, text in contents.items()}


@pytest.mark.slow
def test_agents_are_told_the_real_names_and_a_mistake_is_fixed(prefect_server, tmp_path):
    mistaken = SOUND | {"api.py": SOUND["api.py"].replace("Loan", "Lending")}
    with agents(own_files(mistaken) | {FIXER: {"api.py": SOUND["api.py"]}}) as stub:
        done = python(SCRIPT, "a library", "out", "--model", stub.model, env=stub.env, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == SOUND
    assert "`Loan`" in first_request(stub, "api.py")
    assert "`Loan`" in first_request(stub, "README.md")
    assert "api.py, line 1: models.py has no Lending." in first_request(stub, FIXER)
    *paths, bill = done.stdout.splitlines()
    assert paths == [str(tmp_path / "out" / name) for name in SOUND]
    assert bill.startswith(f"Paid for {len(stub.requests)} call(s), {stub.input_tokens} in")
    assert [label for label in open_run("last").steps if "#" in label] == ["fix#1"]


@pytest.mark.slow
def test_sound_files_need_no_fix(prefect_server, tmp_path, monkeypatch):
    with agents(own_files(SOUND)) as stub:
        stub.use(monkeypatch)
        run = build_service("a library", str(tmp_path), stub.model)
    assert statuses(run)["fix"] == "skipped"
    assert stub.connections < len(stub.requests)


@pytest.mark.slow
def test_a_service_that_is_never_fixed_fails_the_run(prefect_server, tmp_path, monkeypatch):
    with OpenAIStub("It is all done.") as stub:
        stub.use(monkeypatch)
        with pytest.raises(StepFailedError, match="used up its 3 rounds"):
            build_service("a library", str(tmp_path), stub.model)
    assert "api.py is missing or empty." in open_run("last").state["problems"]


def test_a_resume_with_another_model_does_not_refuse_the_runs_own_files(
    prefect_server, tmp_path, monkeypatch
):
    with agents(own_files(SOUND) | {"api.py": {"../outside.py": ""}}) as stub:
        stub.use(monkeypatch)
        with pytest.raises(RunWaiting):
            build_service("a library", str(tmp_path / "out"), stub.model)
    assert (tmp_path / "out/models.py").exists()
    with agents(own_files(SOUND)) as stub:
        stub.use(monkeypatch)
        run = resume(build_service, "last", parameters={"model": "openai-chat:other"})
    assert (run.status, statuses(run)["prepare"]) == ("done", "restored")


@pytest.mark.slow
@pytest.mark.parametrize("path", ["../outside.py", "api.py"])
def test_a_write_to_a_file_that_is_not_the_agents_waits_for_a_person(
    prefect_server, tmp_path, monkeypatch, path
):
    with agents({"models.py": {path: "x = 1\n"}}) as stub:
        stub.use(monkeypatch)
        with pytest.raises(RunWaiting) as waiting:
            build_service("a library", str(tmp_path / "out"), stub.model)
    assert path in waiting.value.run.questions[0].prompt
    assert not list(tmp_path.rglob("*.py"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "No model is set"),
        (["--model", "test"], "makes its answers up"),
        (["--model", "openai:x"], "API_KEY"),
    ],
)
def test_without_a_usable_model_it_says_what_to_set(refusal, tmp_path, default_store, options, message):
    said = refusal("a library", tmp_path / "out", *options)
    assert re.search(f"(?s){message}.*Pass --param model=.* --model ", said)
    assert list(default_store.iterdir()) == []
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_without_the_ai_extra_it_says_what_to_install(prefect_server, tmp_path):
    done = run_without_ai(SCRIPT, "a library", tmp_path, "--model", OpenAIStub.model)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install 'prefect-agentcore[ai]'" in done.stderr


@pytest.mark.slow
def test_a_refused_key_is_reported_without_a_traceback(prefect_server, tmp_path):
    with OpenAIStub(Reply(status=401)) as stub:
        done = python(SCRIPT, "a library", tmp_path, "--model", stub.model, env=stub.env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "401" in done.stderr
    assert "Continue with: prefect-agentcore resume" in done.stderr
    assert "Traceback" not in done.stderr


def test_it_does_not_overwrite_a_project(refusal, tmp_path, monkeypatch):
    write(tmp_path, {"README.md": "Mine."})
    with OpenAIStub("Done.") as stub:
        stub.use(monkeypatch)
        assert "would overwrite README.md" in refusal("a library", tmp_path, "--model", stub.model)
    assert ((tmp_path / "README.md").read_text(), stub.requests) == ("Mine.", [])


@pytest.mark.parametrize(
    ("file", "addition", "problem"),
    [
        ("api.py", "return 1", "api.py, line 5: 'return' outside function."),
        ("api.py", "def f():\n    return [Book(x) for x in ()]", "api.py uses Book, which it neither"),
        ("api.py", "import flask", "not flask."),
        ("api.py", "from .models import Loan", "not .models."),
        ("api.py", "from models import *", "import each name"),
        ("models.py", "class Book: ...", "README.md does not describe Book."),
        ("models.py", "\0", "models.py"),
    ],
)
def test_the_check_finds_what_does_not_fit(tmp_path, file, addition, problem):
    write(tmp_path, SOUND | {file: SOUND[file] + addition})
    [found] = service.find_problems(tmp_path)
    assert problem in found


def test_the_check_runs_nothing(tmp_path):
    effect = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    write(tmp_path, SOUND | {name: SOUND[name] + effect for name in ("models.py", "api.py")})
    assert service.find_problems(tmp_path) == []
    assert not (tmp_path / "ran").exists()
