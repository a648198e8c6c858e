"""After a checkpoint, a new round gets a new answer, and work that is gone through again gets its old one."""

import itertools

import pytest

from prefect_agentcore import resume, step
from tests.support.agents import agent_with, failing
from tests.support.openai_stub import conversation, tool_calls
from tests.support.pipelines import flow_of


@pytest.fixture
def stub(serve):
    """Each agent run calls a tool, and then says its prompt with a number that no other answer has."""
    numbers = itertools.count(1)
    return serve(
        conversation(
            tool_calls(("think", {})), lambda request: f"{request['messages'][0]['content']} {next(numbers)}"
        )
    )


@pytest.fixture
def ask(stub):
    def think() -> str:
        return "thought"

    agent = agent_with(think)
    return lambda prompt: agent.run_sync(prompt).output


@pytest.fixture(params=["retry", "resume"])
def finish(request):
    """Runs a body that fails once, to its end."""

    def run(body):
        if request.param == "retry":
            return flow_of(step(body, retries=1))().state
        flow = flow_of(step(body))
        with pytest.raises(RuntimeError, match="passing fault"):
            flow()
        return resume(flow, "last").state

    return run


@pytest.mark.parametrize("failing_round", [1, 3])
@pytest.mark.parametrize("fails_after_the_call", [False, True])
def test_a_loop_that_skips_its_finished_rounds(stub, ask, finish, failing_round, fails_after_the_call):
    fault = failing()

    def ideas(ctx):
        for number in range(len(ctx.state.get("ideas", [])), 5):
            if number == failing_round and not fails_after_the_call:
                fault()
            idea = ask("idea")
            if number == failing_round:
                fault()
            ctx.state.append("ideas", idea)
            ctx.checkpoint()

    assert finish(ideas)["ideas"] == [f"idea {number}" for number in range(1, 6)]
    assert len(stub.requests) == 10


@pytest.mark.parametrize("failing_round", [1, 3])
def test_a_plan_that_comes_before_the_loop_is_replayed(stub, ask, finish, failing_round):
    fault = failing()

    def ideas(ctx):
        done = len(ctx.state.get("ideas", []))
        ctx.state["plan"] = ask("plan")
        for number in range(done, 4):
            if number == failing_round:
                fault()
            ctx.state.append("ideas", ask("idea"))
            ctx.checkpoint()

    assert finish(ideas) == {"plan": "plan 1", "ideas": ["idea 2", "idea 3", "idea 4", "idea 5"]}


def test_a_loop_that_tests_at_its_end(ask, finish):
    fault = failing()

    def ideas(ctx):
        while True:
            ctx.state.append("ideas", ask("idea"))
            ctx.checkpoint()
            if len(ctx.state["ideas"]) == 2:
                fault()
            if len(ctx.state["ideas"]) == 4:
                return

    assert finish(ideas)["ideas"] == ["idea 1", "idea 2", "idea 3", "idea 4"]


def test_a_body_that_starts_over_pays_for_nothing_again(stub, ask, finish):
    fault = failing()

    def ideas(ctx):
        for number in range(3):
            ctx.state[f"idea{number}"] = ask("idea")
            ctx.checkpoint()
        fault()

    assert (list(finish(ideas).values()), len(stub.requests)) == (["idea 1", "idea 2", "idea 3"], 6)


@pytest.mark.parametrize("keeps_the_draft", [False, True])
def test_a_checkpoint_outside_a_loop_keeps_the_answer_before_it(stub, ask, finish, keeps_the_draft):
    fault = failing()

    def write(ctx):
        if "source" not in ctx.state:
            ctx.state["source"] = "page"
        draft = ask(ctx.state["source"])
        if keeps_the_draft:
            ctx.state["draft"] = draft
        ctx.checkpoint()
        fault()
        return {"published": draft}

    assert (finish(write)["published"], len(stub.requests)) == ("page 1", 2)


def test_a_loop_that_counts_before_its_call_and_fails_after_one_round(ask, finish):
    fault = failing()

    def ideas(ctx):
        while (number := ctx.state.get("rounds", 0)) < 2:
            ctx.state["rounds"] = number + 1
            ctx.state[f"idea{number}"] = ask("idea")
            ctx.checkpoint()
            fault()

    assert finish(ideas) == {"rounds": 2, "idea0": "idea 1", "idea1": "idea 2"}
