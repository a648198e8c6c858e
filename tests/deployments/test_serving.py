"""`pipeline.serve(...)` in a program that makes its clients and agents at the top of a module."""

import pytest

from prefect_agentcore import open_run
from tests.support.deployments import PATIENCE, machine, reaches, start
from tests.support.pipelines import command, eventually, python
from tests.support.provider_stub import ProviderStub

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

SCRIPT = """
from openai import OpenAI
from pydantic_ai import Agent

from prefect_agentcore import pipeline, step
from prefect_agentcore.agents import http_client
from prefect_agentcore.pydantic_ai import StepSupport

client = OpenAI(http_client=http_client())
editor = Agent("openai-chat:gpt-4o", capabilities=[StepSupport()])


@step
def draft(ctx):
    return {"draft": client.responses.create(model="gpt-4o", input="Write.").output_text}


@step(after=draft)
async def edit(ctx, draft: str):
    return {"edited": (await editor.run(draft)).output}


@pipeline(steps=[draft, edit])
def newsletter():
    pass


if __name__ == "__main__":
    newsletter.serve(name="letters", interval=3600)
"""


def test_a_served_script_uses_the_client_and_the_agent_at_its_top(new_home, tmp_path, monkeypatch):
    home, script = new_home("server"), tmp_path / "newsletter.py"
    script.write_text(SCRIPT)
    with ProviderStub("A draft.", "An edit.") as stub:
        stub.use(monkeypatch)
        with machine([str(script)], home.path):
            eventually(lambda: "being served" in home.path.with_suffix(".log").read_text(), PATIENCE)
            done = reaches(start("newsletter/letters"), "Completed")
    assert open_run(done.id, home.store).state == {"draft": "A draft.", "edited": "An edit."}

    with ProviderStub("unused") as stub:
        stub.use(monkeypatch)
        planned = command("rerun", done.id, "--from", "edit", "--dry-run", "--store", home.store)
    assert planned.stdout.splitlines()[1].split()[:3] == ["draft", "be", "restored"]


VARIANTS = """
import multiprocessing
import pickle
import threading
from dataclasses import dataclass

import cloudpickle

from prefect_agentcore import pipeline, step
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.testing import run_pipeline


@dataclass
class Client:
    lock: object


client = Client(threading.Lock())
tone = "as imported"


@step
def connected(ctx):
    return {"seen": isinstance(client, Client)}


@pipeline(steps=[connected])
def at_the_top():
    pass


def build(body):
    @pipeline(steps=[step(body, name="work")])
    def built():
        pass

    return built


def run_all(payloads):
    for flow in map(pickle.loads, payloads):
        print(flow.name, run_pipeline(flow).state["seen"])


if __name__ == "__main__":
    tone = "as set"
    copied = build(lambda ctx: {"seen": tone})
    mixed = build(lambda ctx: {"seen": isinstance(client, Client)})
    renamed = at_the_top.with_options(name="renamed")
    payloads = [cloudpickle.dumps(flow) for flow in (copied, mixed, renamed)]
    child = multiprocessing.get_context("spawn").Process(target=run_all, args=[payloads])
    child.start()
    child.join()

    late = threading.Lock()
    try:
        cloudpickle.dumps(build(lambda ctx: {"seen": late.locked()}))
    except InvalidInputError as error:
        print(error)
"""


def test_a_pipeline_that_is_built_under_the_guard_reaches_a_runs_process(tmp_path):
    (tmp_path / "variants.py").write_text(VARIANTS)
    done = python("variants.py", cwd=tmp_path)
    lines = done.stdout.splitlines()
    assert lines[:3] == ["built as set", "built True", "renamed True"], done.stderr
    assert "outside the `__main__` guard" in lines[4]
