import json

import pytest
from pydantic_ai import Agent, ModelResponse, UsageLimits
from pydantic_ai.models.fallback import FallbackModel

from prefect_agentcore import EntryOptions, PermissionPolicy, RunStopped, resume, step
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.pydantic_ai import PermissionGate, summarizer
from tests.support.agents import agent_step, agent_with, billed, counted, failing
from tests.support.openai_stub import OpenAIStub, Reply, conversation, tool_calls, tool_results
from tests.support.pipelines import flow_of, published

ALLOW = Reply('{"reason": "It is harmless.", "decision": "allow"}', input_tokens=7, output_tokens=3)
SUMMARY = Reply('{"summary": "It chose UUIDs."}', input_tokens=31, output_tokens=5)


def ping() -> str:
    return "pong"


def test_the_bill_equals_the_servers_count(serve):
    def script(request):
        lead = conversation(tool_calls(("delegate", {})), "Done.")(request)
        return {"stub": lead, "inner": "Helped.", "judge": ALLOW, "scribe": SUMMARY}[request["model"]]

    async def delegate() -> str:
        return (await agent_with(model="openai-chat:inner").run("Help.")).output

    stub = serve(script)
    agent = agent_with(delegate, gate=PermissionGate(PermissionPolicy(model="openai-chat:judge")))
    steps = [
        agent_step(agent, name=mode, mode=mode, then=failing(), retries=1, entry=EntryOptions(summary=True))
        for mode in ("sync", "async", "streamed")
    ]
    last = step(lambda ctx: None, name="last", after=steps)
    run = flow_of(*steps, last, summarize=summarizer("openai-chat:scribe"))()

    assert billed(run.bill.paid) == counted(stub) == (15, 3 * 338, 3 * 38)
    assert [(part.paid.calls, part.reused.calls) for part in run.bill.steps.values()] == [(5, 4)] * 3
    assert run.bill.paid.cost is None
    assert run.told("last").prompt.count("Summary (unverified): It chose UUIDs.") == 3


def test_a_known_model_is_priced(serve):
    serve(Reply("Done.", input_tokens=1000, output_tokens=100))
    run = flow_of(agent_step(agent_with(model="openai-chat:gpt-4o")))()
    assert run.bill.paid.cost == pytest.approx(1000 * 2.5e-6 + 100 * 10e-6)
    assert "$0.0035" in published(run.id)["Run summary"]


@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_a_cap_stops_an_endless_agent_and_a_higher_one_lets_it_go_on(serve, mode):
    stub = serve(tool_calls(("ping", {})))
    work = agent_step(agent_with(ping), mode=mode, retries=2)
    with pytest.raises(RunStopped, match="max_tokens"):
        flow_of(work, max_tokens=300)()
    assert len(stub.requests) == 3

    stub.script = ["Done."]
    run = resume(flow_of(work, max_tokens=1000), "last")
    assert (billed(run.bill.paid), run.bill.reused.calls) == ((4, 400, 40), 3)
    assert tool_results(stub.requests[3]) == ["pong"] * 3


def test_a_cost_cap_reaches_a_sub_agent_behind_a_catch_all(serve):
    stub = serve(tool_calls(("delegate", {})), tool_calls(("ping", {})))

    async def delegate() -> str:
        inner = agent_with(ping, model="openai-chat:gpt-4o")
        try:
            return (await inner.run("Help.", usage_limits=UsageLimits(request_limit=None))).output
        except Exception:
            return "It failed."

    with pytest.raises(RunStopped, match="max_cost") as stopped:
        flow_of(agent_step(agent_with(delegate, model="openai-chat:gpt-4o")), max_cost=0.001)()
    assert billed(stopped.value.run.bill.paid) == counted(stub) == (3, 300, 30)


@pytest.mark.parametrize("supported", [True, False])
def test_a_sub_agent_that_shares_its_parents_usage_is_billed_once(serve, supported):
    stub = serve(tool_calls(("delegate", {}), ("delegate", {})), "Helped.", "Helped.", "Done.")
    inner = agent_with() if supported else Agent(OpenAIStub.model)
    agent = agent_with()

    @agent.tool
    async def delegate(ctx) -> str:
        return (await inner.run("Help.", usage=ctx.usage)).output

    run = flow_of(agent_step(agent, then=failing(), retries=1))()
    assert billed(run.bill.paid) == counted(stub) == (4, 400, 40)


def test_a_policy_checked_without_an_agent_is_billed_and_replayed(serve):
    stub, fault = serve("An unusable reply.", ALLOW), failing()

    @step(retries=1)
    def check(ctx):
        ctx.state["decision"] = PermissionPolicy(model=stub.model).check(ToolCall("ping")).decision
        fault()

    run = flow_of(check)()
    assert (run.state["decision"], billed(run.bill.paid), run.bill.reused.calls) == ("allow", (2, 107, 13), 2)


@pytest.mark.slow
def test_a_stream_that_was_abandoned_is_billed_and_never_replayed(serve):
    stub, attempts = serve("One two three four."), []

    @step(retries=1)
    async def work(ctx):
        attempts.append(1)
        async with agent_with().run_stream("Go.") as result:
            assert len(attempts) > 1
            return {"said": await result.get_output()}

    run = flow_of(work)()
    assert (run.state["said"], run.bill.paid.calls, len(stub.requests)) == ("One two three four.", 2, 2)


@pytest.mark.parametrize("second", ["Good.", "Bad."])
def test_answers_that_a_fallback_rejected_are_billed(serve, second):
    def is_bad(response: ModelResponse) -> bool:
        return response.text == "Bad."

    stub = serve("Bad.", second)
    model = FallbackModel("openai-chat:first", "openai-chat:second", fallback_on=is_bad)
    run = flow_of(agent_step(agent_with(model=model), optional=True))()
    assert billed(run.bill.paid) == counted(stub) == (2, 200, 20)


def test_a_step_that_reaches_the_cap_still_gets_its_summary(serve):
    stub = serve("Done.", SUMMARY)
    work = agent_step(agent_with(), entry=EntryOptions(summary="Name the decisions."))
    run = flow_of(work, max_tokens=50, summarize=summarizer(stub.model))()
    assert billed(run.bill.paid) == counted(stub) == (2, 131, 15)
    assert "Name the decisions." in json.dumps(stub.requests[1])


@pytest.mark.parametrize(
    "reply", [Reply(status=500), Reply('{"summary": "It was cut', finish_reason="length")]
)
def test_a_summary_that_fails_is_left_out(serve, reply):
    stub = serve(reply)
    work = step(lambda ctx: None, name="work", entry=EntryOptions(summary=True))
    run = flow_of(work, step(lambda ctx: None, name="last", after=work), summarize=summarizer(stub.model))()
    assert (run.told("last").prompt, len(stub.requests)) == ("", 1)


def test_a_summariser_needs_a_name():
    with pytest.raises(InvalidInputError, match="model's name"):
        summarizer(None)
