"""One agent, made outside the steps, in steps that each have an event loop of their own."""

import asyncio
import json
import threading

import httpx2
import psutil
import pytest
from openai import AsyncOpenAI
from prefect.task_runners import ProcessPoolTaskRunner
from pydantic_ai import Agent, ModelResponse, TextPart, UsageLimits
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters, infer_model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from prefect_agentcore import SharedLoopTaskRunner, open_run, step
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.agents import agent_with, billed, counted
from tests.support.openai_stub import OpenAIStub, Reply, conversation, tool_calls
from tests.support.pipelines import eventually, flow_of, python, write_script


def echo(request):
    return f"You said {request['messages'][-1]['content']}"


def echoes(count):
    return [f"You said {number}" for number in range(count)]


def fan_out(body, count=16, concurrency=4, **options):
    work = step(body, name="work", for_each="items", concurrency=concurrency, timeout_seconds=120)
    return flow_of(work, initial={"items": [str(number) for number in range(count)]}, **options)


def asking(agent, way="async"):
    """A step's body that gives the agent its item."""

    def sync(ctx):
        return agent.run_sync(ctx.item).output

    async def asynchronous(ctx):
        return (await agent.run(ctx.item)).output

    async def entered(ctx):
        async with agent:
            return await asynchronous(ctx)

    async def entered_by_some(ctx):
        return await (entered(ctx) if int(ctx.item) % 2 else asynchronous(ctx))

    async def streamed(ctx):
        async with agent.run_stream(ctx.item) as result:
            return await result.get_output()

    async def iterated(ctx):
        async with agent.iter(ctx.item) as run:
            async for node in run:
                if Agent.is_model_request_node(node):
                    async with node.stream(run.ctx) as events:
                        assert [event async for event in events]
        return run.result.output

    async def handled(ctx):
        seen = []

        async def handle(_, events):
            seen.extend([event async for event in events])

        result = await agent.run(ctx.item, event_stream_handler=handle)
        assert seen
        return result.output

    bodies = (sync, entered, entered_by_some, streamed, iterated, handled)
    return {"async": asynchronous, **{body.__name__: body for body in bodies}}[way]


def model_on(client):
    return OpenAIChatModel("stub", provider=OpenAIProvider(openai_client=client))


async def ask_directly(client, text):
    answer = await client.chat.completions.create(model="stub", messages=[{"role": "user", "content": text}])
    return answer.choices[0].message.content


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["async", "sync", "entered", "entered_by_some", "streamed", "iterated", "handled"]
)
def test_parallel_items_share_an_agent_run_after_run(serve, way):
    stub = serve(echo)
    flow = fan_out(asking(agent_with(), way))
    runs = [flow(), flow()]
    assert [run.state["work"] for run in runs] == [echoes(16)] * 2
    assert billed(runs[0].bill.paid + runs[1].bill.paid) == counted(stub)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["async", "sync"])
def test_two_hundred_items_all_succeed_five_times_running(serve, way):
    stub = serve(echo)
    flow = fan_out(asking(agent_with(), way), 200, 32)
    for turn in range(1, 6):
        run = flow()
        assert run.state["work"] == echoes(200)
        assert tuple(turn * amount for amount in billed(run.bill.paid)) == counted(stub)


def test_an_agent_works_on_the_shared_loop_too(serve):
    serve(echo)
    assert fan_out(asking(agent_with()), task_runner=SharedLoopTaskRunner())().state["work"] == echoes(16)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["async", "sync", "entered"])
def test_later_items_use_the_client_of_earlier_ones(serve, way):
    clients = set()

    def note_client(request):
        clients.add(agent.model.client._client)
        return echo(request)

    stub = serve(note_client)
    agent = agent_with()
    fan_out(asking(agent, way), 12, 1)()
    assert len(clients) <= 2
    assert stub.connections < 6
    eventually(lambda: stub.open_connections == 0)


@pytest.mark.parametrize("way", ["async", "sync"])
def test_agents_that_steps_make_leave_no_connection_open(serve, way):
    stub = serve(echo)
    kept = []  # So that it is not the garbage collector that closes them.

    def sync(ctx):
        kept.append(agent := agent_with())
        return agent.run_sync(ctx.item).output

    async def asynchronous(ctx):
        kept.append(agent := agent_with())
        return (await agent.run(ctx.item)).output

    assert fan_out(sync if way == "sync" else asynchronous, 6)().state["work"] == echoes(6)
    eventually(lambda: stub.open_connections == 0)


def test_steps_that_build_their_own_agents_share_a_model(serve):
    serve(echo)
    model = infer_model(OpenAIStub.model)

    async def work(ctx):
        async with agent_with(model=model) as agent:
            return (await agent.run(ctx.item)).output

    assert fan_out(work)().state["work"] == echoes(16)


@pytest.mark.slow
@pytest.mark.parametrize("own_client", [False, True])
def test_an_agent_works_before_between_and_after_pipelines(serve, own_client):
    serve(echo)
    agent = agent_with(model=model_on(AsyncOpenAI(max_retries=0)) if own_client else OpenAIStub.model)
    flow = fan_out(asking(agent), 8)
    assert asyncio.run(agent.run("before")).output == "You said before"
    for _ in range(2):
        assert flow().state["work"] == echoes(8)
        assert asyncio.run(agent.run("after")).output == "You said after"
        assert agent.run_sync("after").output == "You said after"


def test_parallel_steps_use_an_sdk_client_directly_and_through_an_agent(serve):
    stub = serve(echo)
    client = AsyncOpenAI(max_retries=0)
    agent = agent_with(model=model_on(client))

    async def work(ctx):
        before = await ask_directly(client, ctx.item)
        result, meanwhile = await asyncio.gather(agent.run(ctx.item), ask_directly(client, ctx.item))
        assert before == result.output == meanwhile
        return await ask_directly(client, ctx.item)

    assert fan_out(work)().state["work"] == echoes(16)
    assert len(stub.requests) == 64


def test_a_step_uses_a_client_of_its_own_directly_and_through_an_agent(serve):
    serve(echo)

    async def work(ctx):
        loops = set()

        async def note_loop(response):
            loops.add(asyncio.get_running_loop())

        http_client = httpx2.AsyncClient(event_hooks={"response": [note_loop]})
        async with AsyncOpenAI(max_retries=0, http_client=http_client) as client:
            await ask_directly(client, "before")
            result = await agent_with(model=model_on(client)).run(ctx.item)
            await ask_directly(client, "after")
        assert loops == {asyncio.get_running_loop()}
        return result.output

    assert fan_out(work, 4)().state["work"] == echoes(4)


def test_a_shared_client_uploads_from_a_generator_and_downloads_a_large_body(serve):
    large = b"x" * 5_000_000
    stub = serve(Reply(body=large))
    client = httpx2.AsyncClient()
    agent_with(model=OpenAIChatModel("stub", provider=OpenAIProvider(http_client=client)))

    async def work(ctx):
        loop = asyncio.get_running_loop()

        async def pieces():
            for piece in (b"{", b"}"):
                assert asyncio.get_running_loop() is loop
                yield piece

        response = await client.post(stub.url, content=pieces(), headers={"Content-Length": "2"})
        return response.content == large

    assert fan_out(work, 4)().state["work"] == [True] * 4


def test_a_function_model_and_tools_stay_on_the_steps_loop(serve):
    serve(conversation(tool_calls(("note_loop", {})), Reply(status=400)))
    loops = []

    async def note_loop() -> None:
        loops.append(asyncio.get_running_loop())

    async def answer(messages, info):
        await note_loop()
        return ModelResponse(parts=[TextPart("Done.")])

    agent = agent_with(note_loop, model=FallbackModel(OpenAIStub.model, FunctionModel(answer)))

    async def work(ctx):
        await agent.run("Go.")
        await note_loop()

    fan_out(work, 1)()
    assert loops == [loops[0]] * 3


@pytest.mark.parametrize("kind", ["model", "capability"])
@pytest.mark.parametrize("way", ["async", "sync", "entered"])
def test_parallel_items_fall_back_to_a_shared_model(serve, kind, way):
    serve(lambda request: Reply(status=400) if request["model"] == "broken" else echo(request))
    broken, sound = infer_model("openai-chat:broken"), infer_model(OpenAIStub.model)
    if kind == "model":
        agent = agent_with(model=FallbackModel(broken, sound))
    else:
        agent = Agent(broken, capabilities=[StepSupport(), ModelFallback(sound)])
    assert fan_out(asking(agent, way))().state["work"] == echoes(16)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["async", "sync"])
def test_an_agents_own_concurrency_limit_leaves_no_step_waiting(serve, way):
    serve(echo)
    assert fan_out(asking(agent_with(max_concurrency=2), way))().state["work"] == echoes(16)


def test_parallel_items_count_tokens_with_anthropics_client(serve):
    def answer(request):
        if "max_tokens" not in request:
            return Reply(body=b'{"input_tokens": 7}')
        message = {"id": "m", "type": "message", "role": "assistant", "model": "stub"}
        usage = {"input_tokens": 7, "output_tokens": 1}
        content = [{"type": "text", "text": "Fine."}]
        return Reply(body=json.dumps({**message, "content": content, "usage": usage}).encode())

    stub = serve(answer)
    provider = AnthropicProvider(api_key="not-a-key", base_url=stub.url)
    agent = agent_with(model=AnthropicModel("stub", provider=provider), model_settings={"max_tokens": 10})

    async def work(ctx):
        limits = UsageLimits(input_tokens_limit=100, count_tokens_before_request=True)
        return (await agent.run(ctx.item, usage_limits=limits)).output

    assert fan_out(work)().state["work"] == ["Fine."] * 16
    assert len(stub.requests) == 32


def test_parallel_items_compact_with_a_shared_model(serve):
    compacted = {
        "id": "c",
        "object": "response.compaction",
        "created_at": 1,
        "output": [{"type": "compaction", "id": "i", "encrypted_content": "Short."}],
        "usage": {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10},
    }
    serve(echo)
    history = Agent(OpenAIStub.model).run_sync("Hello.").all_messages()
    stub = serve(Reply(body=json.dumps(compacted).encode()))
    agent = agent_with(model=infer_model("openai-responses:stub"))

    async def work(ctx):
        request = ModelRequestContext(
            model=agent.model,
            messages=history,
            model_settings=None,
            model_request_parameters=ModelRequestParameters(),
        )
        return (await agent.model.compact_messages(request)).parts[0].part_kind

    assert fan_out(work)().state["work"] == ["compaction"] * 16
    assert len(stub.requests) == 16


def test_a_stream_is_live(serve):
    first_word_read = threading.Event()
    serve(Reply("One two three.", held_until=first_word_read))
    agent = agent_with()

    async def work(ctx):
        async with agent.run_stream("Go.") as result:
            words = []
            async for word in result.stream_text(delta=True, debounce_by=None):
                words.append(word)
                first_word_read.set()
        return words

    assert fan_out(work, 1)().state["work"] == [["One", " two", " three."]]


@pytest.mark.parametrize("ending", ["leaves", "cancels"])
def test_a_stream_that_a_step_ends_early_gives_up_its_connection(serve, ending):
    endless = Reply("One two three.", held_until=threading.Event())
    serve(lambda request: endless if request["messages"][-1]["content"] == "Endless." else echo(request))
    client = AsyncOpenAI(http_client=httpx2.AsyncClient(limits=httpx2.Limits(max_connections=1)))
    agent = agent_with(model=model_on(client))

    async def work(ctx):
        async with agent.run_stream("Endless.") as result:
            async for _ in result.stream_text(debounce_by=None):
                if ending == "leaves":
                    break
                await result.cancel()
        return (await agent.run(ctx.item)).output

    assert fan_out(work, 4)().state["work"] == echoes(4)


def test_a_time_out_ends_a_step_whose_model_is_silent(serve):
    serve(Reply(silent=True))
    agent = agent_with()

    @step(timeout_seconds=1)
    async def work(ctx):
        await agent.run("Go.")

    with pytest.raises(TimeoutError):
        flow_of(work)()
    assert open_run("last").steps["work"].status == "failed"


def test_a_task_that_blocks_the_shared_loop_stalls_no_agent_of_another_pipeline(serve):
    serve(echo)
    other = fan_out(asking(agent_with()), 4)

    async def block(ctx):
        runs = []
        thread = threading.Thread(target=lambda: runs.append(other()))
        thread.start()
        thread.join()
        return runs[0].state["work"]

    assert fan_out(block, 1, task_runner=SharedLoopTaskRunner())().state["work"] == [echoes(4)]


@pytest.mark.slow
def test_file_handles_do_not_pile_up(serve):
    stub = serve(echo)
    flow = fan_out(asking(agent_with()), 50, 8)
    handles = []
    for _ in range(3):
        flow()
        eventually(lambda: stub.open_connections == 0)
        handles.append(psutil.Process().num_fds())
    assert handles[-1] < handles[0] + 10


LIBRARY = """
from pydantic_ai import Agent
from prefect_agentcore import pipeline, step
from prefect_agentcore.pydantic_ai import StepSupport

agent = Agent("openai-chat:stub", capabilities=[StepSupport()])

async def ask(prompt):
    return (await agent.run(prompt)).output

@step(for_each="items", concurrency=4)
async def work(ctx):
    import library
    return await library.ask(ctx.item)

@pipeline(steps=[work])
def flow():
    return {"items": [str(number) for number in range(8)]}
"""


@pytest.mark.slow
def test_a_forked_child_goes_on_with_its_parents_agent(serve, work_folder):
    serve(echo)
    write_script(work_folder / "library.py", LIBRARY)
    script = """
        import multiprocessing
        from library import flow

        def run():
            print(flow().state["work"], flush=True)

        run()
        child = multiprocessing.get_context("fork").Process(target=run)
        child.start()
        child.join()
        run()
    """
    done = python(write_script(work_folder / "main.py", script))
    assert done.stdout.splitlines() == [str(echoes(8))] * 3, done.stderr


@pytest.mark.slow
def test_the_workers_of_a_process_pool_each_import_the_agent(serve, work_folder, monkeypatch):
    stub = serve(echo)
    write_script(work_folder / "shop_agents.py", LIBRARY.replace("library", "shop_agents"))
    monkeypatch.syspath_prepend(work_folder)
    from shop_agents import flow

    run = flow.with_options(task_runner=ProcessPoolTaskRunner(max_workers=2))()
    assert (run.state["work"], billed(run.bill.paid)) == (echoes(8), counted(stub))
