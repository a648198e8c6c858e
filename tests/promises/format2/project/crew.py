"""An agent in each framework. An edit would make their stored calls stale.

Each looks an order up, and then wants to refund it, which needs approval.
"""

import agents
import claude_agent_sdk
import pydantic_ai
from desk_tools import note
from langchain.agents import create_agent

from prefect_agentcore import PermissionPolicy, pipeline, step
from prefect_agentcore.claude import query
from prefect_agentcore.langchain import StepMiddleware
from prefect_agentcore.openai_agents import with_support
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

PROMPT = "Refund order 1."
POLICY = PermissionPolicy(allow=["look_up"], ask=["refund"])
MCP_POLICY = PermissionPolicy(allow=["mcp__app__look_up"], ask=["mcp__app__refund"])


def look_up(order: int) -> str:
    """Find an order."""
    note("look_up")
    return "A kettle."


def refund(order: int) -> str:
    """Refund an order."""
    note("refund")
    return "Refunded."


def mcp_tool(function):
    async def call(arguments):
        return {"content": [{"type": "text", "text": function(**arguments)}]}

    return claude_agent_sdk.tool(function.__name__, function.__doc__, {"order": int})(call)


@step
async def on_pydantic_ai(ctx):
    capabilities = [StepSupport(), PermissionGate(POLICY)]
    agent = pydantic_ai.Agent("openai-chat:gpt-4o", tools=[look_up, refund], capabilities=capabilities)
    ctx.state.append("said", (await agent.run(PROMPT)).output)


@step
async def on_openai_agents(ctx):
    tools = [agents.function_tool(look_up), agents.function_tool(refund)]
    agent = with_support(agents.Agent("clerk", model="gpt-4o", tools=tools), POLICY)
    ctx.state.append("said", (await agents.Runner.run(agent, PROMPT)).final_output)


@step
async def on_langchain(ctx):
    agent = create_agent("openai:gpt-4o", [look_up, refund], middleware=[StepMiddleware(POLICY)])
    result = await agent.ainvoke({"messages": [("user", PROMPT)]})
    ctx.state.append("said", result["messages"][-1].text)


@step
async def on_claude(ctx):
    server = claude_agent_sdk.create_sdk_mcp_server("app", tools=[mcp_tool(look_up), mcp_tool(refund)])
    options = claude_agent_sdk.ClaudeAgentOptions(
        model="claude-haiku-4-5", tools=[], setting_sources=[], mcp_servers={"app": server}
    )
    async for message in query(PROMPT, options, MCP_POLICY):
        if isinstance(message, claude_agent_sdk.ResultMessage):
            ctx.state.append("said", message.result)


@pipeline(steps=[on_pydantic_ai, on_openai_agents, on_langchain, on_claude], flow_run_name="crew")
def crew(): ...
