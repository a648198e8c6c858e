"""What only the OpenAI Agents SDK has. `test_conformance.py` has the rest."""

import asyncio
import json
import sys

import pytest
from agents import (
    Agent,
    LocalShellTool,
    ModelBehaviorError,
    OpenAIChatCompletionsModel,
    OpenAIProvider,
    RunConfig,
    Runner,
    RunState,
    ToolOutputImage,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from pydantic import BaseModel

from prefect_agentcore import PermissionPolicy, RunWaiting, resume, step
from prefect_agentcore.agents import async_http_client
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.openai_agents import with_support
from tests.support.agents import billed, counted, failing
from tests.support.frameworks import GPT
from tests.support.openai_stub import Reply, tool_calls
from tests.support.pipelines import flow_of, write_script
from tests.support.provider_stub import ProviderStub, results_in, turns

DENYING = PermissionPolicy(deny=["deploy"])
DEPLOY = tool_calls(("deploy", {"target": "a"}))


class Order(BaseModel):
    id: int


@pytest.fixture
def deployed():
    return []


@pytest.fixture
def deploy(deployed):
    @function_tool
    def deploy(target: str) -> str:
        deployed.append(target)
        return "deployed"

    return deploy


def run_twice(agent, *, streamed=False, **options):
    """In a step that fails once after the agent. Gives the run and each attempt's output."""
    outputs, fail_once = [], failing()

    async def output():
        if not streamed:
            return (await Runner.run(agent, "Go.", **options)).final_output
        result = Runner.run_streamed(agent, "Go.", **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    @step(retries=1)
    async def work(ctx):
        outputs.append(await output())
        fail_once()

    return flow_of(work)(), outputs


def run_once(agent, **options):
    return flow_of(
        step(lambda ctx: {"out": Runner.run_sync(agent, "Go.", **options).final_output}, name="work")
    )()


@pytest.mark.parametrize("streamed", [False, True])
def test_a_chat_model_on_our_http_client_is_replayed_and_billed_once(serve, deploy, deployed, streamed):
    stub = serve(turns(Reply("On it.", calls=DEPLOY.calls), "Done."))
    model = OpenAIChatCompletionsModel(GPT, AsyncOpenAI(http_client=async_http_client()))
    agent = Agent("worker", model=model, tools=[deploy], model_settings={"include_usage": True})
    run, outputs = run_twice(with_support(agent), streamed=streamed)
    assert (outputs, deployed) == (["Done.", "Done."], ["a"])
    assert billed(run.bill.paid) == counted(stub) == (2, 200, 20)


def test_the_request_is_the_one_that_the_agent_sends_by_itself(serve):
    stub = serve("Done.")
    agent = Agent("worker", model="gpt-5", instructions="Be brief.")
    run_once(agent)
    run_once(with_support(agent))
    assert stub.requests[0] == stub.requests[1] and stub.requests[0]["reasoning"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_models_name_is_looked_up_by_the_runs_provider(serve, streamed):
    default = serve("From the default.")
    with ProviderStub("From ours.") as ours:
        config = RunConfig(model_provider=OpenAIProvider(base_url=ours.url, api_key="not-a-key"))
        _, outputs = run_twice(with_support(Agent("worker", model=GPT)), streamed=streamed, run_config=config)
    assert (outputs, len(ours.requests), default.requests) == (["From ours."] * 2, 1, [])


def test_a_run_that_replaces_the_model_is_refused(serve):
    stub = serve("Done.")
    with pytest.raises(InvalidInputError, match="Set the model on the agent"):
        run_once(with_support(Agent("worker")), run_config=RunConfig(model=GPT))
    assert stub.requests == []


@pytest.mark.parametrize("link", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_agents_that_hand_off_to_each_other_are_all_gated_and_replayed(serve, deploy, deployed, link):
    hand_over, hand_back = (tool_calls((f"transfer_to_{name}", {})) for name in ("ops", "triage"))
    stub = serve(turns(hand_over, DEPLOY, hand_back, "Done."))
    triage = with_support(Agent("triage", model=GPT), DENYING)
    triage.handoffs.append(link(Agent("ops", model=GPT, tools=[deploy], handoffs=[triage])))
    run, outputs = run_twice(triage)
    assert (outputs, deployed) == (["Done.", "Done."], [])
    assert billed(run.bill.paid) == counted(stub) == (4, 400, 40)


def test_a_clone_keeps_the_gate_and_the_original_has_none(serve, deploy, deployed):
    stub = serve(turns(DEPLOY, "Done."))
    original = Agent("worker", tools=[deploy])
    run = run_once(with_support(original, DENYING).clone(model=GPT))
    assert (deployed, billed(run.bill.paid)) == ([], counted(stub))
    run_once(original)
    assert deployed == ["a"]


@pytest.mark.slow
def test_an_agent_used_as_a_tool_waits_for_its_approval(serve, deploy, deployed):
    def reply(request):
        is_inner = request["instructions"] == "inner"
        return turns(DEPLOY if is_inner else tool_calls(("ops", {"input": "Deploy."})), "Done.")(request)

    stub = serve(reply)
    inner = with_support(Agent("ops", model=GPT, instructions="inner", tools=[deploy]), PermissionPolicy())
    agent = with_support(Agent("lead", model=GPT, instructions="outer", tools=[inner.as_tool("ops", "Ops.")]))
    flow = flow_of(step(lambda ctx: {"out": Runner.run_sync(agent, "Go.").final_output}, name="work"))
    with pytest.raises(RunWaiting) as waiting:
        flow()
    run = resume(flow, "last", answers={waiting.value.run.questions[0].id: True})
    assert (deployed, billed(run.bill.paid), len(stub.requests)) == (["a"], counted(stub), 4)


@pytest.mark.parametrize(
    ("tool", "advice"),
    [
        (WebSearchTool(), "provider's own"),
        (LocalShellTool(executor=lambda request: ""), "as a function tool"),
        (Agent("ops").as_tool("ops", "Ops."), r"with_support\(agent, policy\).as_tool"),
    ],
    ids=["hosted", "local", "agent"],
)
def test_a_tool_that_cannot_be_gated_is_refused_before_any_request(serve, tool, advice):
    stub = serve("Done.")
    with pytest.raises(InvalidInputError, match=advice):
        run_once(with_support(Agent("worker", model=GPT, tools=[tool]), DENYING))
    assert stub.requests == []


def test_a_hosted_tool_needs_no_gate_without_a_policy(serve):
    stub = serve("Done.")
    _, outputs = run_twice(with_support(Agent("worker", model=GPT, tools=[WebSearchTool()])))
    assert (outputs, len(stub.requests)) == (["Done.", "Done."], 1)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["deploy", "mcp__acts__deploy"])
def test_an_mcp_servers_tools_are_gated_and_replayed(serve, work_folder, rule):
    server = """
        from fastmcp import FastMCP

        def act(name: str) -> str:
            with open("acted.txt", "a") as file:
                file.write(name)
            return name

        server = FastMCP("acts")
        server.tool(act, name="deploy")
        server.tool(act, name="note")
        server.run(show_banner=False)
    """
    parameters = {"command": sys.executable, "args": [str(write_script(work_folder / "server.py", server))]}
    stub = serve(turns(tool_calls(("deploy", {"name": "d"}), ("note", {"name": "n"})), "Done."))
    fail_once = failing()

    @step(retries=1)
    async def work(ctx):
        async with MCPServerStdio(parameters, name="acts", client_session_timeout_seconds=60) as acts:
            agent = Agent("worker", model=GPT, mcp_servers=[acts])
            await Runner.run(
                with_support(agent, PermissionPolicy(deny=[rule], allow=["note", "deploy"])), "Go."
            )
        fail_once()

    flow_of(work)()
    assert ((work_folder / "acted.txt").read_text(), len(stub.requests)) == ("n", 2)


def test_a_tools_object_that_ends_the_run_comes_back_as_that_object(serve):
    @function_tool
    def find() -> Order:
        return Order(id=7)

    serve(tool_calls(("find", {})))
    agent = Agent(
        "worker", model=GPT, tools=[find], output_type=Order, tool_use_behavior="stop_on_first_tool"
    )
    assert run_twice(with_support(agent))[1] == [Order(id=7)] * 2


@pytest.mark.parametrize(
    "result", [{"b": (1, 2)}, Order(id=7), object(), None, ToolOutputImage(file_id="file-1")], ids=type
)
def test_the_model_gets_a_tools_result_as_it_would_without_us(serve, result):
    stub = serve(turns(tool_calls(("find", {})), "Done."))
    agent = Agent("worker", model=GPT, tools=[function_tool(lambda: result, name_override="find")])
    run_once(agent)
    run_twice(with_support(agent))
    assert len(stub.requests) == 4 and results_in(stub.requests[1]) == results_in(stub.requests[3])


@pytest.mark.parametrize("bad", ["not JSON", tool_calls(("missing", {}))], ids=["output", "tool"])
def test_an_answer_that_ends_the_agent_is_billed_and_asked_for_anew(serve, bad):
    stub = serve(bad, '{"id": 7}')
    agent, errors = with_support(Agent("worker", model=GPT, output_type=Order)), []

    @step(retries=1)
    async def work(ctx):
        try:
            return {"id": (await Runner.run(agent, "Go.")).final_output.id}
        except ModelBehaviorError as error:
            errors.append(error)
            raise

    run = flow_of(work)()
    assert (run.state["id"], len(errors), billed(run.bill.paid)) == (7, 1, counted(stub))


def test_the_sdks_own_approvals_do_not_get_a_call_past_the_gate(serve, deploy, deployed):
    serve(turns(tool_calls(("transfer_to_ops", {})), DEPLOY, "Done."))
    deploy.needs_approval = True
    ops = Agent("ops", model=GPT, tools=[deploy])
    agent = with_support(Agent("triage", model=GPT, handoffs=[handoff(ops)]), DENYING)

    async def approve_all():
        stored = json.dumps((await Runner.run(agent, "Go.")).to_state().to_json())
        state = await RunState.from_json(agent, json.loads(stored))
        state.approve(state.get_interruptions()[0])
        return (await Runner.run(agent, state)).final_output

    run = flow_of(step(lambda ctx: {"out": asyncio.run(approve_all())}, name="work"))()
    assert (run.state["out"], deployed) == ("Done.", [])


def test_bad_arguments_are_refused_by_name():
    with pytest.raises(InvalidInputError, match="takes an Agent"):
        with_support("gpt-4o")
    with pytest.raises(InvalidInputError, match="takes a PermissionPolicy, not dict"):
        with_support(Agent("worker"), {"deny": ["deploy"]})
    with pytest.raises(InvalidInputError, match="has a policy already"):
        with_support(with_support(Agent("worker"), DENYING), DENYING)
