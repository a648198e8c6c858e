"""A hand-written tool loop on each plain client, in processes that die, wait and resume."""

import signal
from pathlib import Path

import pytest

from prefect_agentcore import open_run
from tests.support.agents import billed, counted
from tests.support.openai_stub import tool_calls
from tests.support.pipelines import command, python, write_script
from tests.support.provider_stub import results_in, turns

pytestmark = pytest.mark.slow
each_client = pytest.mark.parametrize("api", ["chat", "anthropic"])

PROGRAM = """
import os
import signal

from prefect_agentcore import PermissionPolicy, durable, pipeline, step
from prefect_agentcore.agents import permit
from prefect_agentcore.permissions import ToolCall
from tests.support.plain_clients import client_for, tool_loop

client = client_for(os.environ["API"])
policy = PermissionPolicy(allow=["note"], ask=["mail"], deny=["wipe"])


def die_if(moment):
    if os.environ.get("DIE") == moment:
        os.kill(os.getpid(), signal.SIGKILL)


@durable(idempotent=False)
def act(name: str, text: str) -> str:
    with open(os.environ["EFFECTS"], "a") as file:
        print(f"{name}:{text}", file=file)
    die_if(f"during {text}")
    return "Done."


def run_tool(name, arguments, messages):
    die_if(f"before {arguments['text']}")
    verdict = permit(policy, ToolCall(name, arguments), messages)
    return act(name, **arguments) if verdict.decision == "allow" else f"Denied. {verdict.reason}"


@step
def work(ctx):
    tool_loop(client, os.environ["API"], run_tool)


@pipeline(steps=[work])
def main(): ...


if __name__ == "__main__":
    main()
"""


@pytest.fixture
def effects(tmp_path, tmp_path_factory, monkeypatch, api):
    """Writes the program. Gives a function that lists what its tools have done."""
    write_script(tmp_path / "program.py", PROGRAM)
    file = tmp_path_factory.mktemp("effects") / "effects"
    file.touch()
    monkeypatch.setenv("EFFECTS", str(file))
    monkeypatch.setenv("API", api)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return lambda: file.read_text().split()


def call(name, text):
    return name, {"text": text}


@each_client
def test_after_a_kill_at_call_2_of_5_the_resume_makes_3_more(serve, effects):
    stub = serve(turns(*(tool_calls(call("note", text)) for text in "1234"), "Finished."))
    assert python("program.py", env={"DIE": "before 2"}).returncode == -signal.SIGKILL
    assert (len(stub.requests), effects()) == (2, ["note:1"])
    resumed = command("resume", "last")
    assert resumed.returncode == 0, resumed.stderr
    assert effects() == ["note:1", "note:2", "note:3", "note:4"]
    assert billed(open_run("last").bill.paid) == counted(stub) == (5, 500, 50)


@pytest.mark.parametrize("api", ["responses"])
def test_an_effect_that_a_kill_cut_off_needs_force(serve, effects):
    stub = serve(turns(tool_calls(call("note", "1")), "Finished."))
    assert python("program.py", env={"DIE": "during 1"}).returncode == -signal.SIGKILL
    refused = command("resume", "last")
    assert "act() is not idempotent" in refused.stderr and "was cut off" in refused.stderr
    assert (refused.returncode != 0, effects()) == (True, ["note:1"])
    assert command("resume", "last", "--force").returncode == 0
    assert (effects(), len(stub.requests)) == (["note:1"] * 2, 2)


@each_client
def test_of_three_calls_that_ask_only_the_approved_one_runs_and_a_denied_one_never(serve, effects):
    stub = serve(turns(tool_calls(call("wipe", "all"), *(call("mail", to) for to in "abc")), "Finished."))
    python("program.py")
    for to, word, so_far in [("a", "no", []), ("b", "yes", ["mail:b"]), ("c", "no", ["mail:b"])]:
        [question] = open_run("last").questions
        assert question.call.arguments == {"text": to}
        command("answer", "last", question.id, word)
        assert effects() == so_far
    assert (open_run("last").status, len(stub.requests)) == ("done", 2)
    assert [text.partition(".")[0] for text in results_in(stub.requests[1])] == [
        "Denied",
        "Denied",
        "Done",
        "Denied",
    ]


WITHOUT_SDKS = """
import sys

for name in ("openai", "anthropic", "pydantic_ai", "agents", "langchain_core", "claude_agent_sdk"):
    sys.modules[name] = None

from prefect_agentcore import durable, pipeline, step
from prefect_agentcore.agents import apermit, async_http_client, http_client, permit

http_client(), async_http_client()
work = step(lambda ctx: {"sum": durable(lambda a, b: a + b)(1, 2)}, name="work")
print(pipeline(steps=[work], name="bare")(lambda: None)().state["sum"])
"""


def test_it_all_works_with_no_sdk_installed(tmp_path):
    done = python(write_script(tmp_path / "bare.py", WITHOUT_SDKS))
    assert done.stdout == "3\n", done.stderr
