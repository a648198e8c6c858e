"""Agents' edits are recorded call by call, and come back with a replay."""

import asyncio
import json
import subprocess
import time

import pytest
from pydantic_ai import Agent, Tool

from prefect_agentcore import PermissionPolicy, durable, resume, step
from prefect_agentcore.agents import current_step
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.agents import agent_step, agent_with, failing
from tests.support.folders import append, numbered, replace_in, texts
from tests.support.openai_stub import conversation, tool_calls
from tests.support.tracked import adds, failed, tracked


def workdir():
    return current_step.get().workdir


@pytest.fixture
def made():
    return []


@pytest.fixture
def add_line(made):
    def add_line(text: str) -> str:
        made.append(text)
        append(workdir() / "app.py", f"{text}\n")
        return "Added."

    return add_line


def adding(*lines):
    return tool_calls(*(("add_line", {"text": line}) for line in lines))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("is_private", [False, True])
def test_a_replay_brings_the_files_back_and_calls_nothing(repo, serve, add_line, made, mode, is_private):
    stub = serve(conversation(adding("a", "b"), adding("c"), "Done."))
    work = agent_step(agent_with(add_line), mode=mode, then=failing(), watch="*.py")
    flow = tracked(repo, work, *([adds("other", to="other.txt")] if is_private else []))
    resume(flow, failed(flow).id)
    assert (made, len(stub.requests)) == (["a", "b", "c"], 3)
    assert texts(repo)["app.py"] == numbered(20) + "a\nb\nc\n"


@pytest.mark.slow
def test_the_bodys_own_edits_and_a_persons_are_not_doubled_by_a_replay(repo, serve, add_line, made, cli):
    serve(conversation(adding("a"), adding("b"), "Done."))
    agent, fail = agent_with(add_line), failing()

    @step
    def work(ctx):
        append(ctx.workdir / "app.py", "before\n")
        agent.run_sync("Go.")
        append(ctx.workdir / "app.py", "after\n")
        fail()

    flow = tracked(repo, work)
    failed(flow)
    replace_in(repo / "app.py", "line 1\n", "mine\n")
    resume(flow, "last")
    assert texts(repo)["app.py"] == numbered(20).replace("line 1\n", "mine\n") + "before\na\nb\nafter\n"
    assert made == ["a", "b"]

    lines = json.loads(cli("blame", "last", "app.py", "--json")[1])
    writers = [
        (each["text"], each["source"], each["tool"], each["call"]) for each in (*lines[:2], *lines[20:])
    ]
    assert writers == [
        ("mine", "outside", None, None),
        ("line 2", "start", None, None),
        ("before", "step", None, None),
        ("a", "step", "add_line", 1),
        ("b", "step", "add_line", 2),
        ("after", "step", None, None),
    ]


@pytest.mark.slow
def test_calls_that_a_checkpoint_holds_are_not_applied_twice(repo, serve, add_line):
    serve(conversation(adding("a"), adding("a"), "Done."))
    agent, fail = agent_with(add_line), failing()

    @step(retries=1)
    def work(ctx):
        agent.run_sync("Go.")
        ctx.checkpoint()
        fail()

    tracked(repo, work)()
    assert texts(repo)["app.py"] == numbered(20) + "a\na\n"


def test_tools_run_one_at_a_time_unless_they_only_read(repo, serve):
    running, most = [], {}

    def tool(name, **options):
        async def function() -> str:
            running.append(name)
            await asyncio.sleep(0.3)
            most[name] = max(most.get(name, 0), len(running))
            running.remove(name)
            return "Done."

        return Tool(function, name=name, **options)

    names = ["edit", "edit", "read_file", "read_file", "search", "search"]
    serve(conversation(tool_calls(*((name, {}) for name in names)), "Done."))
    search = tool("search", metadata={"annotations": {"readOnlyHint": True}})
    tracked(repo, agent_step(agent_with(tool("edit"), tool("read_file"), search), mode="async"))()
    assert (most["edit"], min(most["read_file"], most["search"]) > 1) == (1, True)


def test_a_sub_agents_edits_come_back_with_the_call_around_them(repo, serve, add_line, made):
    def script(request):
        is_outer = request["messages"][0]["content"] == "Go."
        return conversation(tool_calls(("delegate", {})) if is_outer else adding("a", "b"), "Done.")(request)

    stub = serve(script)
    inner = agent_with(add_line)

    async def delegate() -> str:
        return (await inner.run("Add.")).output

    tracked(repo, agent_step(agent_with(delegate), mode="async", then=failing(), retries=1))()
    assert (texts(repo)["app.py"], made, len(stub.requests)) == (numbered(20) + "a\nb\n", ["a", "b"], 4)


@pytest.mark.slow
def test_durable_calls_that_are_replayed_in_another_order_give_the_same_files(repo, made):
    orders, fail = iter(["abc", "cba"]), failing()

    @durable
    async def add(text: str) -> None:
        made.append(text)
        before = (workdir() / "app.py").read_text()
        await asyncio.sleep(0.05)
        (workdir() / "app.py").write_text(f"{before}{text}\n")

    @step(retries=1)
    async def work(ctx):
        await asyncio.gather(*map(add, next(orders)))
        fail()

    tracked(repo, work)()
    assert (texts(repo)["app.py"], made) == (numbered(20) + "a\nb\nc\n", ["a", "b", "c"])


def test_sync_durable_calls_in_threads_take_turns(repo):
    @durable
    def add(text: str) -> None:
        before = (workdir() / "app.py").read_text()
        time.sleep(0.05)
        (workdir() / "app.py").write_text(f"{before}{text}\n")

    @step
    async def work(ctx):
        await asyncio.gather(*(asyncio.to_thread(add, text) for text in "abc"))

    tracked(repo, work)()
    assert sorted(texts(repo)["app.py"].splitlines()[20:]) == ["a", "b", "c"]


def test_the_gate_judges_paths_in_the_private_folder(repo, serve):
    def write_file(path: str) -> str:
        (workdir() / path).write_text("written")
        return "Wrote."

    def script(request):
        own = request["messages"][0]["content"]
        calls = (("write_file", {"path": f"{folder}/{name}"}) for folder, name in ((own, "ok"), (repo, "no")))
        return conversation(tool_calls(*calls), "Done.")(request)

    stub = serve(script)
    gate = PermissionGate(PermissionPolicy(allow=["Edit(./**)"], deny=[f"Edit(/{repo}/**)"]))
    agent = Agent(stub.model, tools=[write_file], capabilities=[StepSupport(), gate])
    tracked(repo, step(lambda ctx: agent.run_sync(str(ctx.workdir)) and None, name="work"), adds("other"))()
    assert sorted(texts(repo)) == ["app.py", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize(("edit", "calls"), [("beside", 1), ("within", 2)])
def test_a_replay_does_not_undo_a_fix_of_the_steps_own_code(repo, made, edit, calls):
    word, fail = ["wrong"], failing()

    @durable
    def finish() -> None:
        made.append(edit)
        script = "echo done >> new.py" if edit == "beside" else "sed -i s/import/IMPORT/ new.py"
        subprocess.run(script, shell=True, cwd=workdir(), check=True)

    @step
    def work(ctx):
        (ctx.workdir / "new.py").write_text(f"import {word[0]}\n")
        finish()
        fail()

    flow = tracked(repo, work)
    failed(flow)
    word[0] = "right"
    resume(flow, "last")
    assert texts(repo)["new.py"] == ("import right\ndone\n" if edit == "beside" else "IMPORT right\n")
    assert len(made) == calls
