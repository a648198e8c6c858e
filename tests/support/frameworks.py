"""One agent in each framework that has an adapter, built as its users build one.

Each is made from plain functions, and `run` gives its last answer's text. An SDK is imported only when it is
used, since every child process would pay for all four.
"""

import asyncio
import inspect

from prefect_agentcore import step
from tests.support.openai_stub import Reply

GPT = "gpt-4o"
CLAUDE = "claude-haiku-4-5"
MAX_TURNS = 1000


class Framework:
    def __init__(self, *tools, policy=None, **options):
        self.agent = self.build(tools, policy, options)

    @staticmethod
    def name_of(tool):
        """What the model and the policy call one of the functions."""
        return tool

    @staticmethod
    def own_name_of(tool):
        """What the model calls one of the tools that the adapter adds."""
        return tool

    @classmethod
    def calls(cls, *calls, text=None):
        """A reply that makes each `(function, arguments)` call."""
        return Reply(text, calls=tuple((cls.name_of(name), arguments) for name, arguments in calls))

    def step(self, prompt="Go.", *, then=lambda ctx: None, **options):
        """A step that stores the output as `work`. It calls `then` before it returns."""

        async def work(ctx):
            output = await self.run(prompt)
            then(ctx)
            return {"work": output}

        return step(work, **options)


class PydanticAI(Framework):
    def build(self, tools, policy, options):
        from pydantic_ai import Agent

        from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

        support = StepSupport(fresh_on_retry=options.pop("fresh_on_retry", False))
        gates = [PermissionGate(policy, **options)] if policy else []
        return Agent(f"openai-chat:{GPT}", tools=tools, capabilities=[support, *gates])

    async def run(self, prompt):
        return (await self.agent.run(prompt)).output


class OpenAIAgents(Framework):
    def build(self, tools, policy, options):
        from agents import Agent, function_tool

        from prefect_agentcore.openai_agents import with_support

        return with_support(
            Agent("worker", model=GPT, tools=list(map(function_tool, tools))), policy, **options
        )

    async def run(self, prompt):
        from agents import Runner

        return (await Runner.run(self.agent, prompt, max_turns=MAX_TURNS)).final_output


class OpenAIAgentsStreamed(OpenAIAgents):
    async def run(self, prompt):
        from agents import Runner

        events = Runner.run_streamed(self.agent, prompt, max_turns=MAX_TURNS).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join(event.delta for event in raw if event.type == "response.output_text.delta")


class LangChain(Framework):
    """With OpenAI's model, awaited."""

    def build(self, tools, policy, options):
        from langchain.agents import create_agent
        from langchain_core.tools import StructuredTool

        from prefect_agentcore.langchain import StepMiddleware

        described = [StructuredTool.from_function(tool, description="A tool.") for tool in tools]
        return create_agent(self.model(), described, middleware=[StepMiddleware(policy, **options)])

    def model(self):
        return f"openai:{GPT}"

    async def run(self, prompt):
        return (await self.agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text


class LangChainSync(LangChain):
    """With Anthropic's model, on a thread."""

    def model(self):
        return f"anthropic:{CLAUDE}"

    async def run(self, prompt):
        return (await asyncio.to_thread(self.agent.invoke, {"messages": [("user", prompt)]}))["messages"][
            -1
        ].text


class Claude(Framework):
    @staticmethod
    def name_of(tool):
        return f"mcp__app__{tool}"

    @staticmethod
    def own_name_of(tool):
        return f"mcp__prefect_agentcore__{tool}"

    def build(self, tools, policy, options):
        from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server

        self.policy, self.options = policy, options
        return ClaudeAgentOptions(
            model=CLAUDE,
            tools=[],
            setting_sources=[],
            mcp_servers={"app": create_sdk_mcp_server("app", tools=list(map(_mcp_tool, tools)))}
            if tools
            else {},
            allowed_tools=["mcp__app"],
        )

    async def run(self, prompt):
        from claude_agent_sdk import ResultMessage

        from prefect_agentcore.claude import query

        async for message in query(prompt, self.agent, self.policy, **self.options):
            if isinstance(message, ResultMessage):
                output = message.result
        return output


def _mcp_tool(function):
    from claude_agent_sdk import tool

    async def handler(arguments):
        return {"content": [{"type": "text", "text": await asyncio.to_thread(function, **arguments)}]}

    parameters = {name: each.annotation for name, each in inspect.signature(function).parameters.items()}
    return tool(function.__name__, "A tool.", parameters)(handler)


ADAPTERS = (PydanticAI, OpenAIAgents, LangChain, Claude)
WAYS = (*ADAPTERS, OpenAIAgentsStreamed, LangChainSync)
