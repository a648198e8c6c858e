"""One MCP toolset, made outside the steps, in steps that each have an event loop of their own."""

import asyncio
import functools
import json
import os
import sys

import psutil
import pytest
from fastmcp import Client, FastMCP
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.capabilities import Toolset
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.test import TestModel

from prefect_agentcore import open_run, pipeline, step
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support import mcp_server
from tests.support.pipelines import eventually, flow_of, python, write_script
from tests.support.servers import free_port, running


def stdio_toolset(**options):
    return MCPToolset(StdioTransport(sys.executable, [mcp_server.__file__]), init_timeout=120, **options)


def agent_on(*toolsets, tool="process_id", capabilities=()):
    capabilities = [StepSupport(), *capabilities]
    return Agent(TestModel(call_tools=[tool]), toolsets=toolsets, capabilities=capabilities)


async def server_of(agent):
    """The id of the process that served the agent's call."""
    return json.loads((await agent.run("Go.")).output)["process_id"]


def fan_out(body, count=8, **options):
    work = step(body, name="work", for_each="items", concurrency=4, **{"timeout_seconds": 180, **options})
    return flow_of(work, initial={"items": list(range(count))})


def have_ended(process_ids):
    return eventually(lambda: not any(map(psutil.pid_exists, process_ids)))


def bodies(toolset):
    """The ways in which steps use a toolset, by name."""
    agent = agent_on(toolset)

    def sync(ctx):
        return json.loads(agent.run_sync("Go.").output)["process_id"]

    async def entered(ctx):
        async with agent:
            return await server_of(agent)

    async def directly_too(ctx):
        async with toolset:
            assert "never" in [tool.name for tool in await toolset.list_tools()]
            assert await server_of(agent) == await toolset.direct_call_tool("process_id", {})
            assert await server_of(agent) == (await toolset.client.call_tool("process_id")).data
        return await server_of(agent)

    return {"sync": sync, "entered": entered, "directly too": directly_too}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sync", "entered", "directly too"])
def test_parallel_steps_share_a_server_that_ends_after_them(way):
    servers = fan_out(bodies(stdio_toolset())[way])().state["work"]
    assert len(set(servers)) == 1
    assert have_ended(servers)


@pytest.mark.slow
def test_parallel_steps_share_a_server_over_http(work_folder):
    port = free_port()
    with running(
        [sys.executable, mcp_server.__file__, str(port)], port=port, log=work_folder / "log"
    ) as server:
        for body in bodies(MCPToolset(f"http://127.0.0.1:{port}/mcp", init_timeout=120)).values():
            assert fan_out(body)().state["work"] == [server.pid] * 8


@pytest.mark.slow
@pytest.mark.parametrize("source", ["agent", "wrapper", "capability", "function", "run", "step", "cache"])
def test_a_toolset_is_shared_wherever_the_agent_gets_it_from(source):
    toolset = MCPToolset(mcp_server.make_server())
    options = {"toolsets": [toolset]} if source == "run" else {}
    agents = {
        "agent": lambda: agent_on(toolset),
        "wrapper": lambda: agent_on(toolset.filtered(lambda ctx, tool: True)),
        "capability": lambda: agent_on(capabilities=[Toolset(toolset)]),
        "function": lambda: agent_on(lambda ctx: toolset),
        "run": agent_on,
    }
    shared = agents[source]() if source in agents else None
    made_on_first_use = functools.cache(stdio_toolset)

    async def work(ctx):
        agent = shared or agent_on(toolset if source == "step" else made_on_first_use())
        return "process_id" in (await agent.run("Go.", **options)).output

    flow = fan_out(work)
    assert [flow().state["work"], flow().state["work"]] == [[True] * 8] * 2


@pytest.mark.slow
def test_an_agent_works_before_between_and_after_pipelines():
    agent = agent_on(stdio_toolset())

    async def work(ctx):
        return await server_of(agent)

    flow = fan_out(work)
    assert asyncio.run(server_of(agent))
    flow()
    assert "process_id" in agent.run_sync("Go.").output
    flow()
    assert asyncio.run(server_of(agent))


def test_an_async_pipeline_uses_the_session_that_its_caller_opened():
    agent = agent_on(MCPToolset(mcp_server.make_server()))

    @step(for_each="items")
    async def work(ctx):
        return await server_of(agent)

    @pipeline(steps=[work])
    async def flow():
        return {"items": [0, 1, 2]}

    async def main():
        async with agent:
            return await flow()

    assert asyncio.run(main()).state["work"] == [os.getpid()] * 3


@pytest.mark.slow
def test_a_session_on_a_loop_that_the_pipeline_blocks_is_an_error_and_no_hang():
    agent = agent_on(MCPToolset(mcp_server.make_server()))

    async def work(ctx):
        return await server_of(agent)

    async def main():
        async with agent:
            fan_out(work, 1)()

    with pytest.raises(RuntimeError, match="make the pipeline async"):
        asyncio.run(main())


def test_a_server_that_a_step_made_runs_its_tools_on_that_steps_loop():
    async def work(ctx):
        loop, server = asyncio.get_running_loop(), FastMCP("mine")

        @server.tool
        async def same_loop() -> bool:
            return asyncio.get_running_loop() is loop

        return (await agent_on(MCPToolset(server), tool="same_loop").run("Go.")).output

    assert fan_out(work, 2)().state["work"] == ['{"same_loop":true}'] * 2


@pytest.mark.parametrize("entered", ["client", "toolset"])
def test_a_step_uses_what_it_entered_directly_and_through_an_agent(entered):
    client = Client(mcp_server.make_server())
    toolset = MCPToolset(client)

    async def work(ctx):
        async with client if entered == "client" else toolset:
            assert await server_of(agent_on(toolset)) == os.getpid()
            return (await client.call_tool("process_id")).data

    assert fan_out(work, 1)().state["work"] == [os.getpid()]


@pytest.mark.slow
def test_parallel_steps_use_a_client_directly_and_through_an_agent():
    client = Client(mcp_server.make_server())
    agent = agent_on(MCPToolset(client))

    async def work(ctx):
        async with client:
            return [await server_of(agent), (await client.call_tool("process_id")).data]

    assert fan_out(work)().state["work"] == [[os.getpid()] * 2] * 8


@pytest.mark.slow
def test_the_server_of_a_toolset_that_a_step_made_ends_after_it():
    async def work(ctx):
        return await server_of(agent_on(stdio_toolset()))

    assert have_ended(fan_out(work, 2)().state["work"])


def test_process_tool_call_stays_on_the_steps_loop():
    loops = []

    async def process(ctx, call, name, arguments):
        loops.append(asyncio.get_running_loop())
        return await call(name, arguments)

    agent = agent_on(MCPToolset(mcp_server.make_server(), process_tool_call=process))

    async def work(ctx):
        await agent.run("Go.")
        return loops == [asyncio.get_running_loop()]

    assert fan_out(work, 1)().state["work"] == [True]


@pytest.mark.slow
def test_a_time_out_ends_steps_whose_tool_never_answers_and_the_toolset_still_works():
    toolset = MCPToolset(mcp_server.make_server())
    stuck, sound = agent_on(toolset, tool="never"), agent_on(toolset)

    async def wait(ctx):
        await stuck.run("Go.")

    async def work(ctx):
        return await server_of(sound)

    with pytest.raises(TimeoutError):
        fan_out(wait, 3, timeout_seconds=2)()
    assert open_run("last").status == "failed"
    assert fan_out(work, 3)().state["work"] == [os.getpid()] * 3
    eventually(lambda: not toolset.is_running)


def test_a_time_out_ends_a_step_whose_server_never_starts():
    mute = StdioTransport(sys.executable, ["-c", "import sys; sys.stdin.read()"])
    agent = agent_on(MCPToolset(mute, init_timeout=6))

    async def work(ctx):
        await agent.run("Go.")

    with pytest.raises(TimeoutError):
        fan_out(work, 2, timeout_seconds=1)()
    assert "exceeded timeout of 1" in open_run("last").steps["work[0]"].reason


PROGRAM = f"""
import json, multiprocessing, sys
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.test import TestModel
from prefect_agentcore import pipeline, step
from prefect_agentcore.pydantic_ai import StepSupport

toolset = MCPToolset(StdioTransport(sys.executable, [{mcp_server.__file__!r}]), init_timeout=120)
agent = Agent(TestModel(call_tools=["process_id"]), toolsets=[toolset], capabilities=[StepSupport()])

@step(for_each="items", timeout_seconds=180)
async def work(ctx):
    return json.loads((await agent.run("Go.")).output)["process_id"]

@pipeline(steps=[work])
def flow():
    return {{"items": [0, 1, 2]}}

def run():
    print(*set(flow().state["work"]), flush=True)

run()
"""


@pytest.mark.slow
def test_the_process_exits_quietly_and_leaves_no_server(work_folder):
    done = python(write_script(work_folder / "main.py", PROGRAM), env={"PREFECT_LOGGING_LEVEL": "WARNING"})
    assert (done.returncode, done.stderr) == (0, "")
    assert not psutil.pid_exists(int(done.stdout))


@pytest.mark.slow
def test_a_forked_child_starts_a_server_of_its_own(work_folder):
    forking = 'child = multiprocessing.get_context("fork").Process(target=run)\nchild.start()\nchild.join()\n'
    done = python(write_script(work_folder / "main.py", PROGRAM + forking))
    assert len(set(done.stdout.split())) == 2, done.stderr
