"""Whatever happened in the first attempt, the second pays for nothing again and repeats no tool."""

import dataclasses
import itertools
import json
import uuid

import pytest
from openai import AsyncOpenAI
from pydantic_ai import (
    Agent,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    Tool,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.capabilities import ModelFallback, ProcessHistory, RetryOnModelErrors
from pydantic_ai.durable_exec.prefect import PrefectDurability
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAICompaction, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from prefect_agentcore import Fact, RunWaiting, open_run, resume, step
from prefect_agentcore._models import _json
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.agents import agent_step, agent_with, billed, counted, failing
from tests.support.openai_stub import Reply, conversation, tool_calls, tool_results
from tests.support.pipelines import eventually, flow_of
from tests.support.provider_replies import anthropic_reply, called, compacted, responses_reply, said

TWO_MAILS = conversation(tool_calls(("send_mail", {})), tool_calls(("send_mail", {})), "Done.")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send_mail(sent):
    def send_mail() -> str:
        sent.append(1)
        return "sent"

    return send_mail


def model(name, kind=OpenAIChatModel):
    """One whose SDK does not retry by itself."""
    return kind(name, provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))


def run_twice(agent, mode="async"):
    return flow_of(agent_step(agent, mode=mode, then=failing(), retries=1))()


RECOVERIES = {
    "retry": lambda: (model("first"), [RetryOnModelErrors(initial_delay=0.01)]),
    "fallback model": lambda: (FallbackModel(model("first"), model("second")), []),
    "fallback": lambda: (model("first"), [ModelFallback(model("second"))]),
    "sticky fallback": lambda: (model("first"), [ModelFallback(model("second"), sticky=True)]),
    "sticky, by name": lambda: (model("first"), [ModelFallback("openai-chat:second", sticky=True)]),
}


@pytest.mark.parametrize(("mode", "failing_request"), [("async", 1), ("async", 2), ("streamed", 1)])
@pytest.mark.parametrize("recovery", RECOVERIES)
def test_after_a_429_that_the_agent_recovered_from(serve, send_mail, sent, recovery, mode, failing_request):
    stub = serve(*[TWO_MAILS] * (failing_request - 1), Reply(status=429), TWO_MAILS)
    first_choice, capabilities = RECOVERIES[recovery]()
    run = run_twice(Agent(first_choice, tools=[send_mail], capabilities=[StepSupport(), *capabilities]), mode)
    assert (run.state["work"], len(sent), len(stub.requests)) == ("Done.", 2, 4)
    assert (billed(run.bill.paid), run.bill.reused.calls) == ((3, 300, 30), 3)
    assert len(run.told("work").requests) == (3 if recovery == "fallback model" else 4)


def test_after_a_429_that_the_step_recovered_from(serve):
    stub, fault = serve(Reply(status=429), "Done."), failing()
    agent = agent_with(model=model("first"))

    @step(retries=1)
    async def work(ctx):
        try:
            await agent.run("Go.")
        except ModelHTTPError:
            await agent.run("Go.")
        fault()

    assert (flow_of(work)().bill.paid.calls, len(stub.requests)) == (1, 2)


@pytest.mark.parametrize("streamed", [False, True])
def test_after_a_paused_turn(serve, send_mail, sent, streamed):
    numbers, fault = itertools.count(), failing()

    def script(request):
        history, number = json.dumps(request["messages"]), next(numbers)
        if "tool_result" in history:
            return anthropic_reply(request, number, [{"type": "text", "text": "Done."}], "end_turn")
        if "Searching" not in history:
            return anthropic_reply(request, number, [{"type": "text", "text": "Searching"}], "pause_turn")
        use = {"type": "tool_use", "id": f"use{number}", "name": "send_mail", "input": {}}
        return anthropic_reply(request, number, [use], "tool_use")

    async def drain(ctx, events):
        async for _ in events:
            pass

    stub = serve(script)
    provider = AnthropicProvider(base_url=stub.url, api_key="not-a-key")
    agent = agent_with(send_mail, model=AnthropicModel("claude-sonnet-4-6", provider=provider))

    @step(retries=1)
    async def work(ctx):
        await agent.run("Go.", event_stream_handler=drain if streamed else None)
        fault()

    assert (flow_of(work)().bill.paid.calls, len(stub.requests), len(sent)) == (3, 3, 1)


def recording_a_fact():
    return step(lambda ctx: ctx.results.record(facts=[Fact(kind="type", name="OrderLine")]), name="design")


def test_a_compaction_is_billed_and_replayed_and_the_view_outlives_it(serve, send_mail, sent):
    numbers, asked = itertools.count(), []

    def script(request):
        if "stream" not in request:  # Only the endpoint that compacts lacks this.
            return responses_reply(compacted(next(numbers)))
        asked.append(json.dumps(request["input"]))
        return responses_reply(called("send_mail", next(numbers)) if len(asked) < 4 else said("Done."))

    stub = serve(script)
    capabilities = [StepSupport(), OpenAICompaction(message_count_threshold=4)]
    agent = Agent(model("gpt-4.1", OpenAIResponsesModel), tools=[send_mail], capabilities=capabilities)
    run = flow_of(recording_a_fact(), agent_step(agent, after="design", then=failing(), retries=1))()

    assert (len(asked), len(sent), "opaque" in asked[-1]) == (4, 3, True)
    assert run.bill.paid.calls == run.bill.reused.calls == len(stub.requests) > 4
    assert [request.count("OrderLine") for request in asked] == [1, 1, 1, 1]


def test_the_view_is_sent_with_a_history_that_the_provider_compacted(serve):
    stub = serve(responses_reply(compacted(1), said("Designed.")), responses_reply(said("Built.")))
    agent = agent_with(model=model("gpt-4.1", OpenAIResponsesModel))

    @step(after="design")
    async def build(ctx):
        history = ModelMessagesTypeAdapter.validate_json((await agent.run("Design it.")).all_messages_json())
        await agent.run("Build it.", message_history=history)

    run = flow_of(recording_a_fact(), build)()
    assert json.dumps(stub.requests[1]).count("OrderLine") == 1
    assert json.dumps(run.told("build").requests[1]).count("OrderLine") == 1


def test_a_tool_that_runs_in_every_attempt_gets_the_same_ticket(serve):
    def load() -> str:
        return "x" * 40_000

    stub = serve(conversation(tool_calls(("load", {})), "Done."))
    run = run_twice(
        agent_with(Tool(load, prepare=lambda ctx, tool: dataclasses.replace(tool, durable=False)))
    )
    [ticket] = run.artifacts.list().tickets
    assert (len(stub.requests), ticket.ref in tool_results(stub.requests[1])[0]) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("editor", ["the step", "a sibling"])
def test_the_runs_own_edits_to_a_watched_file_repeat_no_tool(serve, send_mail, sent, editor):
    serve(conversation(tool_calls(("send_mail", {})), "Done."))
    agent, versions = agent_with(send_mail), itertools.count()

    def edit(ctx):
        (ctx.workdir / "notes.md").write_text("x" * next(versions))

    @step(watch="*.md", idempotent=False)
    def draft(ctx):
        agent.run_sync("Go.")
        for question in ("first", "second"):
            if editor == "the step":
                edit(ctx)
            ctx.ask(question, "Keep it?")

    @step(after="other")
    def sibling(ctx):
        if editor == "a sibling":
            eventually(lambda: open_run(ctx.run_id).questions)
            edit(ctx)

    flow = flow_of(draft, step(lambda ctx: None, name="other"), sibling)
    with pytest.raises(RunWaiting):
        flow()
    with pytest.raises(RunWaiting):
        resume(flow, "last", answers={"first": True})
    assert (resume(flow, "last", answers={"second": True}).status, len(sent)) == ("done", 1)


def test_fields_that_a_later_pydantic_ai_adds_change_no_key(serve, send_mail, sent, monkeypatch):
    @dataclasses.dataclass(kw_only=True, repr=False)
    class LaterTool(ToolDefinition):
        registered_as: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def with_more_fields(message, dump=_json.message_json):
        dumped = dump(message)
        for part in dumped["parts"]:
            part["span_id"] = uuid.uuid4().hex
        return dumped

    def upgrade():
        monkeypatch.setattr(_json, "message_json", with_more_fields)
        is_upgraded.append(True)
        fault()

    def prepare(ctx, tool):
        return LaterTool(**vars(tool)) if is_upgraded else tool

    stub, fault, is_upgraded = serve(TWO_MAILS), failing(), []
    flow_of(agent_step(agent_with(Tool(send_mail, prepare=prepare)), then=upgrade, retries=1))()
    assert (len(stub.requests), len(sent)) == (3, 2)


def test_ids_credentials_and_time_outs_change_no_key(serve):
    stub, fault = serve("Done."), failing()

    @step(retries=1)
    def work(ctx):
        secret = uuid.uuid4().hex
        call = ToolCallPart("look", {})  # Its id is random.
        history = [
            ModelRequest([UserPromptPart("Look.")]),
            ModelResponse([call]),
            ModelRequest([ToolReturnPart("look", "seen", call.tool_call_id)]),
        ]
        settings = {
            "extra_headers": {"Authorization": f"Bearer {secret}"},
            "timeout": 60 + len(stub.requests),
        }
        agent_with().run_sync("Go.", message_history=history, model_settings=settings)
        fault()

    flow_of(work)()
    assert len(stub.requests) == 1


def test_a_message_that_was_changed_in_place_is_a_new_request(serve, send_mail):
    stub, marks = serve(TWO_MAILS), ["first attempt"]

    def shorten(messages):
        if len(messages) == 5:
            messages[2].parts[0].content = marks[-1]
        return messages

    def next_attempt(fault=failing()):  # noqa: B008
        marks.append("second attempt")
        fault()

    agent = Agent(stub.model, tools=[send_mail], capabilities=[ProcessHistory(shorten), StepSupport()])
    run = flow_of(agent_step(agent, then=next_attempt, retries=1))()
    assert [tool_results(request)[0] for request in stub.requests[2:]] == ["first attempt", "second attempt"]
    assert run.told("work").requests[-1]["messages"][2]["parts"][0]["content"] == "second attempt"


def test_beside_pydantic_ais_own_durability_a_call_is_billed_once(serve, send_mail, sent):
    stub = serve(TWO_MAILS)
    agent = Agent(
        stub.model, name="durable", tools=[send_mail], capabilities=[StepSupport(), PrefectDurability()]
    )
    assert (billed(run_twice(agent).bill.paid), len(sent)) == (counted(stub), 2)
    assert len(stub.requests) == 3


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: ["one", data], lambda data: {"in": [data]}])
def test_a_tools_dict_that_looks_like_a_file_stays_a_dict(serve, wrap):
    def describe():
        return wrap({"kind": "binary", "media_type": "application/zip", "data": "UEs=", "path": "build.zip"})

    calls = tool_calls(("describe", {}))
    stub = serve(calls, Reply(status=400), "Done.", calls, "Done.")
    flow_of(agent_step(agent_with(describe), retries=1))()
    agent_with(describe).run_sync("Go.")  # Outside a step nothing is recorded.
    first, replayed, unrecorded = (tool_results(stub.requests[number]) for number in (1, 2, 4))
    assert first == replayed == unrecorded and "build.zip" in first[0]
