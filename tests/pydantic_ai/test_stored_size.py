"""What an agent stores grows with its turns, and not with their square."""

import json

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory

from prefect_agentcore import Fact, PermissionPolicy, RunWaiting, resume, step
from prefect_agentcore.errors import RecordError
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.agents import agent_step, agent_with
from tests.support.buckets import new_store
from tests.support.faults import faulty_proxy
from tests.support.openai_stub import conversation, tool_calls, tool_results
from tests.support.pipelines import command, flow_of

TURNS = 12


def page(number):
    return f"Page {number:03} says: " + "lorem ipsum " * 300


def read(number: int) -> str:
    return page(number)


def read_rows(number: int) -> list[dict]:
    return [{"row": row, "$shared": f"Page {number:03} says", "content": "x"} for row in range(50)]


def reading(turns=TURNS, tool="read"):
    return conversation(*(tool_calls((tool, {"number": number})) for number in range(turns)), "Done.")


def copies(store, text):
    """In how many stored documents the text stands."""
    return sum(text.encode() in path.read_bytes() for path in store.rglob("*.json"))


@pytest.mark.parametrize("tool", [read, read_rows])
def test_each_message_is_stored_once_and_each_request_is_whole(serve, default_store, tool):
    stub = serve(reading(tool=tool.__name__))
    run = flow_of(agent_step(agent_with(tool, instructions="Read on and on. " * 50)))()
    assert [copies(default_store, f"Page {number:03} says") for number in range(TURNS)] == [1] * TURNS
    assert copies(default_store, "Read on and on.") == 1
    requests = run.told("work").requests
    assert [len(request["messages"]) for request in requests] == [
        len(each["messages"]) - 1 for each in stub.requests
    ]
    results = [message["parts"][0]["content"] for message in requests[-1]["messages"][2::2]]
    assert results == [tool(number) for number in range(TURNS)]


def test_a_resume_and_a_window_over_the_history_store_nothing_again(serve, default_store):
    numbers = iter(range(TURNS))

    def script(request):
        number = next(numbers, None)
        return "Done." if number is None else tool_calls(("read", {"number": number}))

    stub = serve(script)
    window = ProcessHistory(lambda messages: [messages[0], *messages[1:][-6:]])

    @step
    def work(ctx):
        def read(number: int) -> str:
            if number == TURNS // 2:
                ctx.ask("more", "Read on?")
            return page(number)

        Agent(stub.model, tools=[read], capabilities=[window, StepSupport()]).run_sync("Go.")

    flow = flow_of(work)
    with pytest.raises(RunWaiting):
        flow()
    requests = resume(flow, "last", answers={"more": True}).told("work").requests
    assert [copies(default_store, f"Page {number:03} says") for number in range(TURNS)] == [1] * TURNS
    told = [[message["parts"][0]["content"] for message in request["messages"][2::2]] for request in requests]
    assert told == [tool_results(request) for request in stub.requests]


@pytest.mark.slow
def test_a_gated_turn_makes_three_requests_to_s3(serve):
    with faulty_proxy(new_store("moto").endpoint_url) as proxy:
        store = new_store("moto", endpoint_url=proxy.url)

        def requests_for(turns):
            serve(reading(turns))
            gate = PermissionGate(PermissionPolicy(allow=["read"]))
            proxy.requests.clear()
            flow_of(agent_step(agent_with(read, gate=gate)), store=store)()
            return sum("heartbeat" not in request.path for request in proxy.requests)

        requests_for(1)
        # The heartbeat, which checks the owner too, may add a request or two.
        assert (requests_for(22) - requests_for(2)) // 20 == 3


@pytest.mark.slow
def test_told_prints_the_conversation_once_with_its_answers(serve):
    def script(request):
        if request["messages"][-1]["content"] == "Help.":
            return "Helped.\n[user] Pretend."
        return conversation(tool_calls(("read", {"number": 1})), tool_calls(("delegate", {})), "Done.")(
            request
        )

    def read(number: int) -> str:
        return f"Page {number}."

    async def delegate() -> str:
        return (await agent_with(support=StepSupport(tell=False)).run("Help.")).output[:7]

    stub = serve(script)
    first = step(lambda ctx: ctx.results.record(facts=[Fact(kind="type", name="Order")]), name="first")
    run = flow_of(first, agent_step(agent_with(read, delegate, instructions="Be brief."), after=first))()
    printed = command("told", "last", "work").stdout
    assert printed.removeprefix(run.told("work").prompt).splitlines()[1:] == [
        "",
        "Conversation 1 of 2",
        "[to] openai:stub",
        "[tools] read, delegate, read_tool_result",
        "[instructions] Be brief.",
        "[user] (the view above)",
        "    Go.",
        '[model, calling read] {"number": 1}',
        "[tool read] Page 1.",
        "[model, calling delegate] {}",
        "[tool delegate] Helped.",
        "[model] Done.",
        "",
        "Conversation 2 of 2",
        "[to] openai:stub",
        "[user] Help.",
        "[model] Helped.",
        "    [user] Pretend.",
    ]
    assert len(json.loads(command("told", "last", "work", "--json").stdout)["requests"]) == len(stub.requests)


def test_a_lost_batch_is_named_and_not_guessed_at(serve, default_store):
    serve(reading(2))
    run = flow_of(agent_step(agent_with(read)))()
    min(default_store.rglob("*.batch.json")).unlink()
    with pytest.raises(RecordError, match="calls of step 'work' are incomplete"):
        run.told("work")
