"""The providers' own clients, on ours: replay, the bill and caps."""

import asyncio
import gzip
import json
import threading
from contextlib import suppress

import httpx2
import openai
import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from prefect_agentcore import RunStopped, RunWaiting, SharedLoopTaskRunner, rerun, resume, step
from prefect_agentcore.agents import async_http_client, http_client
from prefect_agentcore.errors import InvalidInputError
from tests.support.agents import agent_step, agent_with, billed, counted, failing
from tests.support.openai_stub import Reply, tool_calls
from tests.support.pipelines import Switch, flow_of
from tests.support.plain_clients import (
    APIS,
    CLAUDE,
    GPT,
    aask,
    ask,
    async_client_for,
    client_for,
    tool_loop,
    user,
)

each_api = pytest.mark.parametrize("api", APIS)
whole_and_streamed = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def retried(body, **options):
    """The run of a step that fails once after `body`, and what `body` gave in each attempt."""
    fault, seen = failing(), []

    @step(retries=1)
    def work(ctx):
        seen.append(body())
        fault()

    return flow_of(work, **options)(), seen


def stored_text(folder):
    return "".join(path.read_text() for path in folder.rglob("*.json"))


@each_api
@whole_and_streamed
def test_a_resume_replays_sync_and_async_calls_and_the_bill_is_the_servers(serve, api, streamed):
    stub, switch = serve("One two.", "Three four.", "Never."), Switch()
    client, async_client = client_for(api), async_client_for(api)

    @step
    async def draft(ctx):
        ctx.state["texts"] = [
            ask(client, api, streamed=streamed),
            await aask(async_client, api, streamed=streamed),
        ]
        switch.check()

    flow = flow_of(draft)
    with pytest.raises(RuntimeError, match="broken"):
        flow()
    switch.broken = False
    run = resume(flow, "last")
    assert run.state["texts"] == ["One two.", "Three four."]
    assert billed(run.bill.paid) == counted(stub) == billed(run.bill.reused) == (2, 200, 20)
    assert run.bill.paid.cost > 0
    [model] = run.bill.models.values()
    assert (model.paid, model.reused) == (run.bill.paid, run.bill.reused)


@pytest.mark.parametrize(
    "action", ["generateContent", "streamGenerateContent?alt=sse&key=a-key-in-the-query"]
)
def test_gemini_is_replayed_and_priced(serve, action, default_store):
    stub, client = serve("One two three."), http_client()
    url = f"{stub.root}/v1beta/models/gemini-2.5-flash:{action}"
    run, (first, second) = retried(
        lambda: client.post(url, json={"contents": [{"parts": [{"text": "Go."}]}]}).text
    )
    assert first == second and "three" in first
    assert billed(run.bill.paid) == counted(stub) == (1, 100, 10)
    assert run.bill.models["gemini-2.5-flash"].paid.cost > 0
    assert "a-key-in-the-query" not in stored_text(default_store)


def test_embeddings_are_replayed_and_priced(serve):
    stub, client = serve(Reply(output_tokens=0)), client_for("chat")
    run, seen = retried(
        lambda: client.embeddings.create(model="text-embedding-3-small", input="Hi").data[0].embedding
    )
    assert seen == [[1, 0.5]] * 2
    assert billed(run.bill.paid) == counted(stub) == (1, 100, 0)
    assert run.bill.paid.cost > 0


@each_api
@whole_and_streamed
def test_cached_tokens_are_counted_and_cost_less(serve, api, streamed):
    serve(Reply("A.", input_tokens=1000), Reply("B.", input_tokens=1000, cached_tokens=900))
    client = client_for(api)
    cold = step(lambda ctx: {"a": ask(client, api, streamed=streamed)}, name="cold")
    warm = step(lambda ctx: {"b": ask(client, api, streamed=streamed)}, name="warm", after=[cold])
    cold_bill, warm_bill = flow_of(cold, warm)().bill.steps.values()
    assert billed(cold_bill.paid) == billed(warm_bill.paid) == (1, 1000, 10)
    assert 0 < warm_bill.paid.cost < 0.7 * cold_bill.paid.cost


@pytest.mark.slow
def test_add_usage_prices_cached_tokens():
    def report(**cached):
        return lambda ctx: ctx.add_usage(
            model="claude-haiku-4-5", input_tokens=1000, output_tokens=0, **cached
        )

    steps = {
        "read": report(cache_read_tokens=900),
        "plain": report(),
        "write": report(cache_write_tokens=900),
    }
    bill = flow_of(*(step(body, name=name) for name, body in steps.items()))().bill
    assert bill.steps["read"].paid.cost < bill.steps["plain"].paid.cost < bill.steps["write"].paid.cost
    with pytest.raises(InvalidInputError, match="more cached tokens than input_tokens"):
        flow_of(step(report(cache_read_tokens=1001), name="wrong"))()


def test_what_is_not_known_shows_as_unknown(serve, caplog):
    serve("One two.")
    client = client_for("chat")

    @step
    def work(ctx):
        list(client.chat.completions.create(model=GPT, messages=[user("Go.")], stream=True))
        client.chat.completions.create(model="our-own", messages=[user("Go.")])

    models = flow_of(work, max_tokens=10_000)().bill.models
    assert (billed(models[GPT].paid), models[GPT].paid.cost) == ((1, 0, 0), None)
    assert (billed(models["our-own"].paid), models["our-own"].paid.cost) == ((1, 100, 10), None)
    assert "include_usage" in caplog.text


def test_a_rerun_bills_the_steps_that_it_keeps_by_model(serve):
    serve("A.")
    client = client_for("chat")
    first = step(lambda ctx: {"a": ask(client, "chat")}, name="first")
    flow = flow_of(first, step(lambda ctx: None, name="second", after=[first]))
    run = flow()
    assert rerun(flow, run.id, from_step="second").bill.models[GPT].reused == run.bill.paid


@each_api
def test_a_cap_stops_an_endless_loop(serve, api):
    stub, client = serve(tool_calls(("ping", {}))), client_for(api)
    with pytest.raises(RunStopped, match="max_tokens") as stopped:
        flow_of(step(lambda ctx: tool_loop(client, api, lambda *_: "pong"), name="loop"), max_tokens=300)()
    assert billed(stopped.value.run.bill.paid) == counted(stub) == (3, 300, 30)


@pytest.mark.parametrize("then", [lambda: None, lambda: 1 / 0], ids=["returns", "raises"])
@pytest.mark.parametrize("ending", [RunStopped, RunWaiting])
def test_a_swallowed_stop_holds(serve, ending, then):
    stub, client = serve("A."), client_for("chat")

    @step(retries=2)
    def work(ctx):
        ask(client, "chat")
        with suppress(BaseException):
            ctx.ask("go", "Go on?") if ending is RunWaiting else ask(client, "chat")
        with suppress(BaseException):
            ask(client, "chat", "More.")
        then()

    with pytest.raises(ending):
        flow_of(work, max_tokens=100 if ending is RunStopped else None)()
    assert len(stub.requests) == 1


def test_a_call_under_way_is_kept_when_a_sibling_meets_the_cap(serve):
    slow_has_arrived, cap_is_met = threading.Event(), threading.Event()

    def reply(request):
        if request["messages"] == [user("Slow.")]:
            slow_has_arrived.set()
            cap_is_met.wait(30)
        else:
            slow_has_arrived.wait(30)
        return "A."

    stub, client = serve(reply), async_client_for("chat")

    async def quick():
        await aask(client, "chat")
        asyncio.get_running_loop().call_later(0.2, cap_is_met.set)
        await aask(client, "chat")

    @step
    async def work(ctx):
        await asyncio.gather(aask(client, "chat", "Slow."), quick())

    with pytest.raises(RunStopped) as stopped:
        flow_of(work, max_tokens=100)()
    assert billed(stopped.value.run.bill.paid) == counted(stub) == (2, 200, 20)


@pytest.mark.parametrize(
    ("api", "kind"),
    [("chat", "async"), ("anthropic", "async"), ("chat", "sync"), ("anthropic", "sync"), ("chat", "shared")],
)
@pytest.mark.slow
def test_a_fan_out_of_100_shares_one_client(serve, api, kind):
    stub = serve(lambda request: request["messages"][0]["content"])
    client = (
        client_for(api, max_retries=0)
        if kind == "sync"
        else async_client_for(api).with_options(max_retries=0)
    )

    async def echo(ctx):
        return await aask(client, api, ctx.item, streamed=int(ctx.item) % 2 == 0)

    def sync_echo(ctx):
        return ask(client, api, ctx.item, streamed=int(ctx.item) % 2 == 0)

    items = [str(number) for number in range(100)]
    options = {"task_runner": SharedLoopTaskRunner()} if kind == "shared" else {}
    work = step(sync_echo if kind == "sync" else echo, name="echo", for_each="items")
    run = flow_of(work, initial={"items": items}, **options)()
    assert run.state["echo"] == items
    assert billed(run.bill.paid) == counted(stub) == (100, 10_000, 1000)
    assert stub.connections < 100


def test_an_async_client_serves_one_event_loop_after_another(serve):
    stub, client = serve("A."), async_client_for("chat").with_options(max_retries=0)
    run, seen = retried(lambda: [asyncio.run(aask(client, "chat")) for _ in range(3)])
    assert (seen, billed(run.bill.paid), len(stub.requests)) == ([["A."] * 3] * 2, (3, 300, 30), 3)


def test_fresh_on_retry_asks_anew_after_a_failure(serve):
    serve("Rejected.", "Better.")
    client = openai.OpenAI(http_client=http_client(fresh_on_retry=True))
    assert retried(lambda: ask(client, "chat"))[1] == ["Rejected.", "Better."]


def test_the_sdks_helpers_work_on_new_and_replayed_answers(serve):
    stub, gpt, claude = serve("One two."), client_for("chat"), client_for("anthropic")

    def use_helpers():
        with claude.messages.stream(model=CLAUDE, max_tokens=9, messages=[user("Go.")]) as message:
            texts = [message.get_final_text()]
        with gpt.responses.stream(model=GPT, input="Go.") as response:
            texts.append(response.get_final_response().output_text)
        with gpt.responses.with_streaming_response.create(model=GPT, input="Go.") as raw:
            texts.append(raw.parse().output_text)
        return texts, raw.elapsed.days

    assert (retried(use_helpers)[1], len(stub.requests)) == ([(["One two."] * 3, 0)] * 2, 3)


def test_a_stream_arrives_live(serve):
    rest = threading.Event()
    serve(Reply("One two.", held_until=rest))
    client = client_for("chat", timeout=30)

    def read():
        words = []
        for chunk in client.chat.completions.create(model=GPT, messages=[user("Go.")], stream=True):
            rest.set()
            words += [choice.delta.content for choice in chunk.choices]
        return words

    assert retried(read)[1] == [["One", " two.", None]] * 2


@each_api
def test_a_stream_that_was_cut_short_is_billed_and_never_replayed(serve, api):
    stub, client = serve(Reply("One two three.", cut_short=True), "Whole."), client_for(api)
    run, seen = retried(lambda: ask(client, api, streamed=True))
    assert (seen[1], len(stub.requests)) == ("Whole.", 2)
    assert (run.bill.paid.calls, run.bill.paid.unpriced_calls) == (2, 1)


@pytest.mark.parametrize("closes", [True, False])
def test_a_stream_that_its_reader_left_is_billed_and_never_replayed(serve, closes):
    stub, client, kept = serve(Reply("One two.", held_until=threading.Event())), client_for("chat"), []

    def glance():
        kept.append(client.chat.completions.create(model=GPT, messages=[user("Go.")], stream=True))
        next(kept[-1])
        if closes:
            kept[-1].close()

    run, _ = retried(glance)
    assert run.bill.paid.calls == run.bill.paid.unpriced_calls == len(stub.requests) == 2


@pytest.mark.parametrize(
    "error", [Reply(status=400), Reply(body=b'{"error": {"message": "A scripted failure."}}')]
)
def test_an_error_is_not_stored_and_does_not_count_as_a_repeat(serve, error, default_store):
    stub, client = serve(error, "Fine."), client_for("chat")

    def insist():
        try:
            return ask(client, "chat")
        except (openai.BadRequestError, TypeError):
            return ask(client, "chat")

    assert (retried(insist)[1], len(stub.requests)) == (["Fine."] * 2, 2)
    assert "A scripted failure" not in stored_text(default_store)


def test_other_requests_and_all_outside_a_step_pass_through(serve):
    stub, client = serve("A.", "B."), client_for("anthropic")
    assert [ask(client, "anthropic"), ask(client, "anthropic")] == ["A.", "B."]

    def others():
        client.messages.count_tokens(model="m", messages=[user("Go.")])
        http_client().post(f"{stub.root}/v1/messages/1/send", json={"to": "a"})

    run, _ = retried(others)
    assert (len(stub.other_paths), run.bill.paid.calls) == (4, 0)


def test_no_credential_is_stored_or_decides_a_key(serve, default_store, monkeypatch):
    stub, tokens = serve("A."), iter(["first-mcp-token", "second-mcp-token"])
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")

    def call():
        token = next(tokens)
        tools = [{"type": "mcp", "server_label": "ours", "authorization": token, "headers": {"X-Key": token}}]
        return ask(
            client_for("chat", api_key=f"key-{token}"), "responses", "from-the-environment", tools=tools
        )

    retried(call)
    assert [request["tools"][0]["authorization"] for request in stub.requests] == ["first-mcp-token"]
    assert "mcp-token" not in stored_text(default_store)
    assert "from-the-environment" not in stored_text(default_store)


def test_the_sdks_time_outs_and_the_environments_proxy_hold(serve, monkeypatch):
    proxy, provider = serve("Through the proxy."), serve("Direct.")
    assert client_for("chat").timeout == openai.OpenAI().timeout
    monkeypatch.setenv("HTTP_PROXY", proxy.root)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("http_proxy", raising=False)
    client, async_client = client_for("chat"), async_client_for("chat")
    monkeypatch.delenv("HTTP_PROXY")
    _, seen = retried(lambda: [ask(client, "chat"), asyncio.run(aask(async_client, "chat"))])
    assert (seen, len(proxy.requests), provider.requests) == ([["Through the proxy."] * 2] * 2, 2, [])


def test_a_compressed_stream_is_read_and_replayed(serve):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Grüße"}, "finish_reason": "stop"}]}
    body = gzip.compress(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
    headers, requests = {"content-type": "text/event-stream", "content-encoding": "gzip"}, []

    def answer(request):
        requests.append(request)
        return httpx2.Response(200, headers=headers, content=iter([body[:20], body[20:]]))

    serve("Unused.")
    client = openai.OpenAI(http_client=http_client(transport=httpx2.MockTransport(answer)))
    assert (retried(lambda: ask(client, "chat", streamed=True))[1], len(requests)) == (["Grüße"] * 2, 1)


def test_a_loop_that_resumes_from_its_checkpoint_gets_new_answers(serve):
    stub, client, fault = serve("A.", "B.", "C."), client_for("chat"), failing()

    @step(retries=1)
    def ideas(ctx):
        while len(ctx.state.get("ideas", [])) < 3:
            ctx.state.append("ideas", ask(client, "chat", "One more idea."))
            ctx.checkpoint()
            fault()

    assert (flow_of(ideas)().state["ideas"], len(stub.requests)) == (["A.", "B.", "C."], 3)


def model_on_our_client():
    return OpenAIChatModel(GPT, provider=OpenAIProvider(http_client=async_http_client()))


@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_step_support_bills_once_and_its_tools_calls_are_recorded(serve, mode):
    stub, client = serve(tool_calls(("consult", {})), "Advice.", "Done."), client_for("chat")

    def consult() -> str:
        return ask(client, "chat")

    agent = agent_with(consult, model=model_on_our_client())
    run = flow_of(agent_step(agent, mode=mode, then=failing(), retries=1))()
    assert billed(run.bill.paid) == counted(stub) == (3, 300, 30)


def test_a_sub_agent_on_our_client_that_shares_its_parents_usage_is_billed_once(serve):
    stub = serve(tool_calls(("delegate", {})), "Helped.", "Done.")
    inner, agent = Agent(model_on_our_client()), agent_with()

    @agent.tool
    async def delegate(ctx) -> str:
        return (await inner.run("Help.", usage=ctx.usage)).output

    assert billed(flow_of(agent_step(agent))().bill.paid) == counted(stub) == (3, 300, 30)


@pytest.mark.parametrize("prompt", ["Go.", "word " * 100])
def test_a_prompt_that_is_plain_text_is_stored_whole(prompt, serve):
    serve("Done.")

    @step
    def draft(ctx):
        for _ in range(2):
            client_for("responses").responses.create(model=GPT, input=prompt)

    assert [request["messages"] for request in flow_of(draft)().told("draft").requests] == [[prompt]] * 2
