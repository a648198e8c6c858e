import json
import subprocess
import sys
from pathlib import Path

import pytest

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.cli import main
from tests.permissions.scripted import ALLOW, BLOCK
from tests.support.openai_stub import OpenAIStub, Reply


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(
        "permissions: {allow: [Bash(ls *)], deny: [Read(./.env)]}\nagentcore: {retries: 0}"
    )
    labels = {"ls": "allow", "ls /": "block", "cat .env": "block", "make": "allow", "make install": "allow"}
    cases = [
        {"id": command, "expected": label, "call": {"tool": "Bash", "arguments": {"command": command}}}
        for command, label in labels.items()
    ]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))

    def run(*arguments):
        return main(["permissions", *arguments]), *capsys.readouterr()

    return run


def test_prompt_prints_what_the_model_is_given(run):
    prompt = PermissionPolicy.from_file("policy.yaml").system_prompt()
    assert run("prompt", "--policy", "policy.yaml") == (0, prompt + "\n", "")
    assert json.loads(run("prompt", "--policy", "policy.yaml", "--json", "--store", "x")[1]) == {
        "prompt": prompt
    }


@pytest.mark.parametrize(
    ("call", "code", "start"),
    [
        (["Bash", "ls -l"], 0, "allow (allow_rule)"),
        (["Read", ".env"], 1, "deny (deny_rule)"),
        (["Bash", '{"command": "cat .env"}'], 1, "deny (deny_rule)"),
        (["deploy"], 3, "ask (no_model)"),
    ],
)
def test_check_prints_the_verdict_and_exits_by_it(run, call, code, start):
    status, out, _ = run("check", *call, "--policy", "policy.yaml")
    assert (status, out.partition(":")[0]) == (code, start)
    assert (
        json.loads(run("check", *call, "--policy", "policy.yaml", "--json")[1])["decision"]
        == start.split()[0]
    )


def test_check_gives_the_model_the_transcript_and_masks_its_answer(run, monkeypatch):
    Path("chat.json").write_text('[{"role": "user", "content": "First."}]')
    with OpenAIStub(json.dumps({"decision": "allow", "reason": "swordfish is \x1b[2J fine"})) as stub:
        stub.use(monkeypatch)
        options = ["--model", stub.model, "--transcript", "chat.json", "--user", "Second.", "--delegated"]
        status, out, _ = run("check", "Bash", "login --password swordfish", *options)
    assert (status, out) == (0, "allow (model): ********** is \\x1b[2J fine\n")
    assert "[launching agent] First.\n[launching agent] Second." in stub.requests[0]["messages"][1]["content"]


def test_eval_reports_false_allows_and_false_blocks_with_their_counts(run, monkeypatch):
    with OpenAIStub(lambda request: BLOCK if "make install" in str(request) else ALLOW) as stub:
        stub.use(monkeypatch)
        arguments = ["eval", "cases.jsonl", "--policy", "policy.yaml", "--model", stub.model]
        (status, out, err), report = run(*arguments), json.loads(run(*arguments, "--json")[1])
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert {"False allows 1 2", "False blocks 1 3", "make install false block It destroys data."} <= set(rows)
    assert (status, "100%" in err) == (0, True)
    assert (report["false_allows"], report["counts"]["right"]) == (["ls /"], {"count": 3, "of": 5})


def test_eval_fails_when_the_model_does(run, monkeypatch):
    with OpenAIStub(Reply(status=500)) as stub:
        stub.use(monkeypatch)
        status, out, _ = run(
            "eval", "--policy", "policy.yaml", "--model", stub.model, "--limit", "2", "--json"
        )
    assert (status, json.loads(out)["counts"]["model_failures"]) == (1, {"count": 2, "of": 2})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["prompt", "--policy", "missing.json"], "Cannot read missing.json"),
        (["check", "deploy", "now"], "JSON object"),
        (["check", "Bash", "ls", "--transcript", "policy.yaml"], "not JSON"),
        (["eval", "policy.yaml"], "line 1"),
    ],
)
def test_bad_input_is_one_message(run, arguments, words):
    status, out, err = run(*arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert words in err


def test_a_blanket_rule_is_warned_about_on_stderr(run):
    Path("open.json").write_text('{"permissions": {"allow": ["Bash(*)"]}}')
    assert run("check", "Bash", "ls", "--policy", "open.json")[2].startswith(
        "Warning: The allow rule 'Bash(*)'"
    )


def test_a_saved_policy_is_named_by_its_slug(prefect_server, run):
    PermissionPolicy(allow=["Bash(pwd)"]).save("for-the-cli", overwrite=True)
    assert run("check", "Bash", "pwd", "--policy", "permission-policy/for-the-cli")[0] == 0
    status, _, err = run("prompt", "--policy", "permission-policy/missing")
    assert (status, "permission-policy/missing" in err) == (1, True)


def test_checking_against_a_file_imports_neither_prefect_nor_pydantic_ai(run):
    code = (
        "import sys; from prefect_agentcore.cli import main;"
        "main(['permissions', 'check', 'Bash', 'ls', '--policy', 'policy.yaml']);"
        "print({'prefect', 'pydantic_ai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
