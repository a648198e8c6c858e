import json
import runpy

import pytest

from prefect_agentcore import RunWaiting, open_run, resume, step
from tests.support.pipelines import flow_of, python, write_script

SCRIPT = """
    from pathlib import Path
    from pydantic import SecretStr
    from prefect_agentcore import Fact, pipeline, step

    @step(watch="*.txt")
    def plan(ctx):
        ctx.results.record(facts=[Fact(kind="type", name="Order\\x1b[2J")])

    @step(after=plan)
    def api(ctx):
        if Path("broken").exists():
            raise ValueError("it broke\\x1b[2J")
        return {"api": [ctx.state["style"], ctx.state["depth"]]}

    @step(after=plan)
    def docs(ctx):
        if Path("careful").exists():
            return {"ok": ctx.ask("publish", "Publish?"), "title": ctx.ask("title", "Title?", kind="text")}

    @pipeline(steps=[plan, api, docs])
    def build(style: str = "rest", depth: int = 1, token: SecretStr | None = None):
        return {"style": style, "depth": depth}
"""


@pytest.fixture
def build(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(str(write_script(tmp_path / "build.py", SCRIPT)))["build"]


@pytest.mark.slow
def test_runs_show_and_told_read_the_record_without_prefect(build, cli, default_store):
    assert cli("runs") == (0, "", "This store holds no runs. --store names another.\n")
    first, second = build(), build()
    assert [row["id"] for row in json.loads(cli("runs", "--json")[1])] == [second.id, first.id]
    assert first.name not in cli("runs", "--limit", "1")[1]
    assert [line.split()[:2] for line in cli("show", first.name)[1].splitlines()[-3:]] == [
        ["plan", "done"],
        ["api", "done"],
        ["docs", "done"],
    ]
    assert cli("told", "last", "api")[1] == second.told("api").prompt + "\n"
    assert "\x1b" not in cli("told", "last", "api")[1]

    probe = "import sys, prefect_agentcore.cli as cli; sys.exit(cli.main() or 'prefect' in sys.modules)"
    for arguments in (["runs"], ["show", "last"], ["told", "last", "api"], ["prune", "--older-than", "9w"]):
        done = python("-c", probe, *arguments, "--store", default_store, env={"PREFECT_API_URL": ""})
        assert done.returncode == 0, done.stderr


def test_an_expected_error_is_one_message_and_an_exit_code(build, cli):
    build()
    assert cli("show", "nope")[:2] == (1, "")
    assert cli("told", "last", "apy")[2].endswith("has no step 'apy'. Try: api.\n")
    assert cli("show")[0] == cli("prune", "--older-than", "soon")[0] == cli("runs", "--limit", "0")[0] == 2
    assert "no such block" in cli("runs", "--store", "s3-artifact-store/nope")[2]
    assert "permission-policy/NAME" in cli("permissions", "prompt", "--policy", "coding")[2]
    assert "done already" in cli("resume", "last")[2]


def test_resume_says_what_it_lacks(build, cli, tmp_path):
    (tmp_path / "broken").touch()
    with pytest.raises(ValueError, match="it broke"):
        build(token="hunter2")
    assert "\x1b" not in cli("show", "last")[1]
    assert "--param token=VALUE" in cli("resume", "last")[2]
    (tmp_path / "build.py").rename(tmp_path / "moved.py")
    assert "--entrypoint" in cli("resume", "last")[2]
    (tmp_path / "token").write_bytes("hunter2\r\n".encode("utf-16"))
    complete = ["resume", "last", "--entrypoint", "moved.py:build", "--param", "token=@token"]
    assert "valid integer" in cli(*complete, "--param", "depth=deep")[2]
    code, _, errors = cli(*complete)
    assert (code, "failed at step 'api'" in errors.splitlines()[-1]) == (1, True)
    (tmp_path / "broken").unlink()
    assert cli(*complete, "--param", "style=1", "--param", "depth=2")[0] == 0
    assert open_run("last").state["api"] == ["1", 2]


def test_answer_continues_the_run_and_exits_3_while_it_waits(build, cli, tmp_path):
    (tmp_path / "careful").touch()
    with pytest.raises(RunWaiting):
        build()
    assert "publish: Publish? (yes, no)" in cli("show", "last")[1]
    assert cli("answer", "last", "publish", "maybe")[0] == 1
    code, output, _ = cli("answer", "last", "publish", "Yes", "--json")
    assert (code, [question["id"] for question in json.loads(output)["questions"]]) == (3, ["title"])
    assert cli("answer", "last", "title", "-5% in Q3")[0] == 0
    assert (open_run("last").state["ok"], open_run("last").state["title"]) == (True, "-5% in Q3")


def test_an_answer_may_be_empty(build, cli, tmp_path):
    (tmp_path / "careful").touch()
    with pytest.raises(RunWaiting):
        build()
    assert cli("answer", "last", "publish", "yes")[0] == 3
    assert cli("answer", "last", "title", "")[0] == 0
    assert open_run("last").state["title"] == ""


def test_a_waiting_run_lists_its_question_once(build, cli, tmp_path):
    (tmp_path / "careful").touch()
    with pytest.raises(RunWaiting):
        build()
    code, output, errors = cli("resume", "last")
    assert (code, (output + errors).count("publish: Publish? (yes, no)")) == (3, 1)


def test_runs_are_chosen_by_pipeline_and_status(build, cli, tmp_path):
    done = build()
    (tmp_path / "broken").touch()
    with pytest.raises(ValueError, match="it broke"):
        build()
    failed, other = open_run("last"), build.with_options(name="other")
    (tmp_path / "broken").unlink()
    newest = other()

    def listed(*arguments):
        return [row["id"] for row in json.loads(cli("runs", "--json", *arguments)[1])]

    assert listed("--pipeline", "build") == [failed.id, done.id]
    assert listed("--status", "done") == [newest.id, done.id]
    assert listed("--pipeline", "build", "--status", "done", "--limit", "1") == [done.id]
    assert (open_run("last").id, open_run("last:build").id) == (newest.id, failed.id)
    assert "No run goes by 'last:nope'" in cli("show", "last:nope")[2]
    assert resume(build, "last").id == failed.id


def test_a_waiting_run_is_pruned_only_by_name(build, cli, tmp_path, default_store):
    kept = build()
    (tmp_path / "careful").touch()
    with pytest.raises(RunWaiting) as waiting:
        build()
    run = waiting.value.run
    assert run.id not in cli("prune", "--older-than", "0s", "--dry-run")[1]
    assert cli("prune")[0] == cli("prune", run.id, "--older-than", "1d")[0] == 2
    assert run.id in cli("prune", run.name, "--dry-run")[1]
    assert cli("prune", run.name)[0] == 0
    assert [path for path in default_store.rglob("*") if path.is_file() and run.id in str(path)] == []
    assert open_run("last").state == kept.state


def test_a_running_run_is_not_pruned(prefect_server, cli):
    run = flow_of(step(lambda ctx: {"said": cli("prune", ctx.run_id)[2]}, name="prunes"))()
    assert "is still running" in open_run(run.id).state["said"]


def test_a_dry_run_says_when_the_rerun_needs_force(prefect_server, cli, tmp_path):
    script = SCRIPT.replace(
        "@step(after=plan)\n    def docs", "@step(after=plan, idempotent=False)\n    def docs"
    )
    runpy.run_path(str(write_script(tmp_path / "build.py", script)))["build"]()
    assert "needs --force" in cli("rerun", "last", "--from", "plan", "--dry-run")[2]
    assert "--force" not in cli("rerun", "last", "--from", "api", "--dry-run")[2]
    rows = json.loads(cli("rerun", "last", "--from", "plan", "--dry-run", "--json")[1])
    assert [row["step"] for row in rows if row["needs_force"]] == ["docs"]
    assert cli("rerun", "last", "--from", "plan")[0] == 1


def test_a_dry_run_lists_what_a_rerun_then_runs(build, cli, tmp_path):
    original = build()

    def planned(*arguments):
        rows = json.loads(cli("rerun", original.id, "--dry-run", "--json", *arguments)[1])
        assert cli("rerun", original.id, *arguments)[0] == 0
        assert {row["step"]: "done" if row["runs"] else "restored" for row in rows} == {
            label: step.status for label, step in open_run("last").steps.items()
        }
        return [row["reason"] for row in rows]

    assert planned("--from", "docs") == [None, None, "the rerun starts at docs"]
    assert planned("--from", "docs", "--set", "depth=2")[1] == "state['depth'] changed"
    (tmp_path / "notes.txt").touch()
    assert planned("--from", "docs")[:2] == ["notes.txt changed", "it comes after plan"]


def test_a_dry_run_sees_what_a_changed_pipeline_function_changes(build, cli, tmp_path, default_store):
    original = build(token="a-secret-token")

    def planned(function_body, *arguments):
        write_script(tmp_path / "build.py", SCRIPT.replace('{"style": style, "depth": depth}', function_body))
        before = sorted(default_store.rglob("*"))
        rows = json.loads(cli("rerun", original.id, "--from", "docs", "--dry-run", "--json", *arguments)[1])
        assert sorted(default_store.rglob("*")) == before
        return [row["reason"] for row in rows[:2]]

    token = ("--param", "token=a-secret-token")
    assert planned('{"style": style, "depth": depth}') == [None, None]
    assert (
        planned('{"style": style, "depth": depth}', *token, "--param", "depth=5")[1]
        == "state['depth'] changed"
    )
    assert planned('{"style": style, "depth": depth, "unread": 1}', *token) == [None, None]
    assert "cannot be made here" in planned('{"style": style.upper(), "depth": depth}')[0]
    assert planned('{"style": style.upper(), "depth": depth}', *token) == [None, "state['style'] changed"]
    assert cli("rerun", original.id, "--from", "docs", *token)[0] == 0
    assert [step.status for step in open_run("last").steps.values()] == ["restored", "done", "done"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" style = 1.10 ", ["1.10", 1]),
        ('style="a=b"', ["a=b", 1]),
        ('depth=[1, {"a": true}]', ["rest", [1, {"a": True}]]),
        ("depth=True", ["rest", True]),
        ("depth=NaN", ["rest", "NaN"]),
    ],
)
def test_set_reads_values_as_people_type_them(build, cli, typed, expected):
    assert cli("rerun", build().id, "--from", "api", "--set", typed)[0] == 0
    assert open_run("last").state["api"] == expected


def test_set_refuses_broken_json_and_a_missing_value(build, cli):
    build()
    assert "looks like JSON" in cli("rerun", "last", "--from", "api", "--set", "depth=[1,")[2]
    assert "takes KEY=VALUE" in cli("rerun", "last", "--from", "api", "--set", "depth")[2]
