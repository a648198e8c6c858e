"""Short ways to put agents in steps."""

from pydantic_ai import Agent

from prefect_agentcore import step
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.openai_stub import OpenAIStub


def agent_with(*tools, gate=None, support=None, model=OpenAIStub.model, **options):
    capabilities = [support or StepSupport(), *([gate] if gate else [])]
    return Agent(model, tools=tools, capabilities=capabilities, **options)


def agent_step(agent, prompt="Go.", *, name="work", mode="sync", then=lambda: None, **options):
    """A step that stores the agent's output under its own name. It calls `then` before it returns."""

    def sync(ctx):
        output = agent.run_sync(prompt).output
        then()
        return {name: output}

    async def asynchronous(ctx):
        output = (await agent.run(prompt)).output
        then()
        return {name: output}

    async def streamed(ctx):
        async with agent.run_stream(prompt) as result:
            output = await result.get_output()
        then()
        return {name: output}

    return step({"sync": sync, "async": asynchronous, "streamed": streamed}[mode], name=name, **options)


def failing(times=1):
    """A function that raises the first few times that it is called."""
    failures = iter(range(times))

    def check():
        if next(failures, None) is not None:
            raise RuntimeError("a passing fault")

    return check


def counted(stub):
    return len(stub.requests), stub.input_tokens, stub.output_tokens


def billed(usage):
    return usage.calls, usage.input_tokens, usage.output_tokens
