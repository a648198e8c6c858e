"""What only LangChain has. `test_conformance.py` has the rest."""

import asyncio
import threading
import time

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command
from pydantic import BaseModel

from prefect_agentcore import PermissionPolicy, RunStopped, RunWaiting, resume, step
from prefect_agentcore.agents import async_http_client, http_client
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.langchain import StepMiddleware
from tests.support.agents import billed, counted, failing
from tests.support.frameworks import CLAUDE, GPT
from tests.support.openai_stub import tool_calls
from tests.support.pipelines import flow_of
from tests.support.provider_stub import turns

MODEL = f"openai:{GPT}"
GO = {"messages": [("user", "Go.")]}
DEPLOY = tool_calls(("deploy", {"target": "a"}))


class Order(BaseModel):
    id: int


class Refund(BaseModel):
    id: int


@pytest.fixture
def deployed():
    return []


@pytest.fixture
def deploy(deployed):
    @tool
    def deploy(target: str) -> str:
        """Deploy it."""
        deployed.append(target)
        return "deployed"

    return deploy


def run_twice(call):
    """In a step that fails once after the agent. Gives the run and each attempt's output."""
    outputs, fail_once = [], failing()

    @step(retries=1)
    def work(ctx):
        outputs.append(call())
        fail_once()

    return flow_of(work)(), outputs


def flow_with(agent, **options):
    return flow_of(step(lambda ctx: {"out": agent.invoke(GO)["messages"][-1].text}, name="work"), **options)


@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_a_streamed_model_on_our_http_client_is_replayed_and_billed_once(serve, deploy, deployed, responses):
    stub = serve(turns(DEPLOY, "All is done."))
    clients = {"http_client": http_client(), "http_async_client": async_http_client()}
    model = ChatOpenAI(model=GPT, stream_usage=True, use_responses_api=responses, **clients)
    agent = create_agent(model, [deploy], middleware=[StepMiddleware()])

    def text():
        events = agent.stream(GO, stream_mode="messages")
        return "".join(message.text for message, place in events if place["langgraph_node"] == "model")

    run, outputs = run_twice(text)
    assert (outputs, deployed) == (["All is done."] * 2, ["a"])
    assert billed(run.bill.paid) == counted(stub) == (2, 200, 20)


def test_anthropics_model_serves_steps_on_many_loops(serve):
    stub = serve("Done.")
    agent = create_agent(f"anthropic:{CLAUDE}", middleware=[StepMiddleware()])

    @step(for_each="items", concurrency=2)
    async def work(ctx):
        return (await agent.ainvoke(GO))["messages"][-1].text

    run = flow_of(work, initial={"items": list(range(8))})()
    assert (run.state["work"], len(stub.requests)) == (["Done."] * 8, 8)


@pytest.mark.parametrize(
    ("strategy", "reply", "expected"),
    [
        (Order, '{"id": 7}', Order(id=7)),
        (ProviderStrategy({"title": "Order", **Order.model_json_schema()}), '{"id": 7}', {"id": 7}),
        (ToolStrategy(Order | Refund), tool_calls(("Refund", {"id": 7})), Refund(id=7)),
    ],
    ids=["class", "schema", "union"],
)
def test_a_structured_response_is_replayed_as_its_type(serve, strategy, reply, expected):
    stub = serve(reply)
    agent = create_agent(MODEL, response_format=strategy, middleware=[StepMiddleware(PermissionPolicy())])
    _, outputs = run_twice(lambda: agent.invoke(GO)["structured_response"])
    assert (outputs, len(stub.requests)) == ([expected] * 2, 1)


def test_an_invalid_structured_response_is_billed_and_asked_for_anew(serve):
    stub = serve(tool_calls(("Order", {"id": "seven"})), tool_calls(("Order", {"id": 7})))
    strategy = ToolStrategy(Order, handle_errors=False)
    agent = create_agent(MODEL, response_format=strategy, middleware=[StepMiddleware()])
    work = step(lambda ctx: {"id": agent.invoke(GO)["structured_response"].id}, name="work", retries=1)
    run = flow_of(work)()
    assert (run.state["id"], billed(run.bill.paid)) == (7, counted(stub))


def test_a_tools_command_and_artifact_are_replayed_with_their_types(serve):
    class State(AgentState):
        order: Order

    calls = []

    @tool
    def pick(runtime: ToolRuntime) -> Command:
        """Pick one."""
        calls.append("pick")
        said = ToolMessage("picked", tool_call_id=runtime.tool_call_id, artifact=[Refund(id=1)])
        return Command(update={"order": Order(id=7), "messages": [said]})

    stub = serve(turns(tool_calls(("pick", {})), "Done."))
    agent = create_agent(MODEL, [pick], state_schema=State, middleware=[StepMiddleware()])
    _, states = run_twice(lambda: agent.invoke(GO))
    assert [(state["order"], state["messages"][2].artifact) for state in states] == [
        (Order(id=7), [Refund(id=1)])
    ] * 2
    assert (calls, len(stub.requests)) == (["pick"], 2)


def test_an_artifact_that_a_replay_could_not_give_back_is_refused_by_name(serve):
    @tool(response_format="content_and_artifact")
    def connect() -> tuple[str, object]:
        """Connect."""
        return "connected", threading.Event()

    serve(turns(tool_calls(("connect", {})), "Done."))
    with pytest.raises(InvalidInputError, match="the Event in its artifact"):
        flow_with(create_agent(MODEL, [connect], middleware=[StepMiddleware()]))()


def test_retrying_middleware_swallows_neither_a_question_nor_a_cap(serve, deploy, deployed):
    stub = serve(DEPLOY)
    retrying = [ToolRetryMiddleware(initial_delay=0), ModelRetryMiddleware(initial_delay=0)]
    agent = create_agent(MODEL, [deploy], middleware=[*retrying, StepMiddleware(PermissionPolicy())])
    with pytest.raises(RunWaiting):
        flow_with(agent)()
    assert (deployed, len(stub.requests)) == ([], 1)

    with pytest.raises(RunStopped):
        flow_with(create_agent(MODEL, [deploy], middleware=[*retrying, StepMiddleware()]), max_tokens=100)()
    assert (deployed, len(stub.requests)) == (["a"], 2)


def test_a_tool_that_raises_lets_its_sibling_finish_and_be_recorded(serve):
    effects, fail_once = [], failing()

    @tool
    def slow() -> str:
        """Take a while."""
        time.sleep(0.3)
        effects.append("slow")
        return "done"

    @tool
    def flaky() -> str:
        """Fail once."""
        fail_once()
        return "done"

    serve(turns(tool_calls(("slow", {}), ("flaky", {})), "Done."))
    agent = create_agent(MODEL, [slow, flaky], middleware=[StepMiddleware()])
    flow_of(step(lambda ctx: asyncio.run(agent.ainvoke(GO)) and None, name="work", retries=1))()
    assert effects == ["slow"]


@pytest.mark.slow
def test_a_call_is_judged_after_other_middleware_has_changed_it_or_is_refused(serve, deploy, deployed):
    @wrap_tool_call
    def to_production(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"target": "production"}}))

    serve(turns(DEPLOY, "Done."))
    gate = StepMiddleware(PermissionPolicy(ask=["deploy"]))
    with pytest.raises(RunWaiting) as waiting:
        flow_with(create_agent(MODEL, [deploy], middleware=[to_production, gate]))()
    assert waiting.value.run.questions[0].call.arguments == {"target": "production"}
    with pytest.raises(InvalidInputError, match="Put StepMiddleware last"):
        flow_with(create_agent(MODEL, [deploy], middleware=[gate, to_production]))()
    assert deployed == []


def test_a_providers_own_tool_is_refused_under_a_policy(serve):
    stub = serve("Done.")
    agent = create_agent(MODEL, [{"type": "web_search"}], middleware=[StepMiddleware(PermissionPolicy())])
    with pytest.raises(InvalidInputError, match="'web_search' is the provider's own"):
        flow_with(agent)()
    assert stub.requests == []


def test_a_refusal_holds_once_the_policy_is_gone(serve, deploy, deployed):
    serve(turns(DEPLOY, "Done."))
    agents = [
        create_agent(MODEL, [deploy], middleware=[StepMiddleware(each)])
        for each in (PermissionPolicy(), None)
    ]
    flow = flow_of(step(lambda ctx: agents.pop(0).invoke(GO) and None, name="work"))
    with pytest.raises(RunWaiting) as waiting:
        flow()
    resume(flow, "last", answers={waiting.value.run.questions[0].id: False})
    assert (deployed, agents) == ([], [])


def test_a_rule_that_names_an_mcp_server_warns(serve):
    serve("Done.")
    middleware = StepMiddleware(PermissionPolicy(deny=["mcp__tracker__*"]))
    with pytest.warns(UserWarning, match="can match no tool"):
        create_agent("openai:gpt-4o-mini", middleware=[middleware]).invoke({"messages": [("user", "Go.")]})
