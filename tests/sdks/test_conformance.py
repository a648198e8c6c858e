"""What every adapter must do, with its real SDK. Claude's tests start its real binary."""

import asyncio
import contextlib
import json
import re
import signal
import subprocess
import sys
import time

import pytest

from prefect_agentcore import Fact, PermissionPolicy, RunStopped, RunWaiting, open_run, resume, step
from prefect_agentcore._common import price
from prefect_agentcore.cli._told import told
from tests.support.agents import billed, counted, failing
from tests.support.frameworks import ADAPTERS, WAYS, Claude
from tests.support.openai_stub import Reply, tool_calls
from tests.support.pipelines import command, flow_of, python, write_script
from tests.support.provider_stub import answers_in, results_in, turns

REFUSAL = "Permission denied. A person was asked, and refused this call."
PROGRAM = """
    import sys
    sys.path.insert(0, {root!r})
    from prefect_agentcore import PermissionPolicy, pipeline, step
    from tests.support.frameworks import {framework} as Framework

    def deploy(target: str) -> str:
        with open("deployed.txt", "a") as file:
            file.write(target)
        return f"deployed {{target}}"

    agent = Framework(deploy, policy=PermissionPolicy({rule}=[Framework.name_of("deploy")]))

    @step
    async def work(ctx):
        return {{"work": await agent.run("Go.")}}

    @pipeline(steps=[work])
    def release():
        pass

    if __name__ == "__main__":
        release()
"""

each_adapter = pytest.mark.parametrize("framework", ADAPTERS)
each_way = pytest.mark.parametrize("framework", WAYS)


@pytest.fixture
def deployed():
    return []


@pytest.fixture
def deploy(deployed):
    def deploy(target: str) -> str:
        deployed.append(target)
        return f"deployed {target}"

    return deploy


@pytest.fixture
def program(framework, work_folder, pytestconfig):
    def write(rule):
        source = PROGRAM.format(root=str(pytestconfig.rootpath), framework=framework.__name__, rule=rule)
        return write_script(work_folder / "release.py", source)

    return write


def deploys(framework, targets):
    return framework.calls(*(("deploy", {"target": target}) for target in targets))


def asking(framework):
    return PermissionPolicy(ask=[framework.name_of("deploy")])


def results(request):
    return [each if isinstance(each, str) else each[0]["text"] for each in results_in(request)]


def questions_of(run):
    return {question.call.arguments["target"]: question.id for question in run.questions}


def questions(start):
    with pytest.raises(RunWaiting) as waiting:
        start()
    return questions_of(waiting.value.run)


@pytest.mark.slow
@each_adapter
def test_after_a_kill_at_call_two_of_five_the_resume_makes_three_more(framework, serve, program, work_folder):
    script = turns(*(deploys(framework, target) for target in "abcd"), "Done.")

    def kill(request):
        child.send_signal(signal.SIGKILL)
        return Reply(silent=True)

    stub = serve(script, script, kill, script)
    child = subprocess.Popen([sys.executable, program("allow")], stderr=subprocess.DEVNULL)
    assert child.wait() == -signal.SIGKILL

    done = command("resume", "last")
    assert done.returncode == 0, done.stderr
    assert [answers_in(request) for request in stub.requests[3:]] == [2, 3, 4]
    assert (work_folder / "deployed.txt").read_text() == "abcd"
    run = open_run("last")
    assert (run.state["work"], billed(run.bill.paid), run.bill.reused.calls) == ("Done.", (5, 500, 50), 2)


@pytest.mark.slow
@each_adapter
def test_an_approval_given_to_a_new_process_runs_only_that_call(framework, serve, program, work_folder):
    stub = serve(turns(deploys(framework, "abc"), "Done."))
    python(program("ask"))
    asked = questions_of(open_run("last"))
    assert sorted(asked) == ["a", "b", "c"] and not (work_folder / "deployed.txt").exists()

    command("answer", "last", asked["b"], "yes")
    command("resume", "last")
    assert sorted(questions_of(open_run("last"))) == ["a", "c"]
    assert ((work_folder / "deployed.txt").read_text(), len(stub.requests)) == ("b", 1)


@pytest.mark.slow
@each_way
def test_of_three_calls_that_ask_only_the_approved_one_runs(framework, serve, deploy, deployed):
    stub = serve(turns(deploys(framework, "abc"), "Done."))
    flow = flow_of(framework(deploy, policy=asking(framework)).step())
    asked = questions(flow)
    assert (sorted(asked), deployed) == (["a", "b", "c"], [])

    left = questions(lambda: resume(flow, "last", answers={asked["b"]: True}))
    assert (left, deployed) == ({"a": asked["a"], "c": asked["c"]}, ["b"])

    run = resume(flow, "last", answers=dict.fromkeys(left.values(), False))
    heard = results(stub.requests[-1])
    assert (deployed, run.state["work"], len(stub.requests)) == (["b"], "Done.", 2)
    assert (len(heard), sum(REFUSAL in each for each in heard)) == (3, 2)
    assert any(each.startswith("deployed b") for each in heard)


@each_way
def test_a_denied_tool_never_runs_and_the_model_is_told_why(framework, serve, capsys, deploy, deployed):
    stub = serve(turns(deploys(framework, "a"), "Done."))
    policy = PermissionPolicy(deny=[framework.name_of("deploy")])
    run = flow_of(framework(deploy, policy=policy).step())()
    assert (deployed, run.state["work"]) == ([], "Done.")
    assert "Permission denied." in results(stub.requests[-1])[0]
    told(run.id, "work")
    assert "[gate] deny" in capsys.readouterr().out


@each_adapter
def test_the_gate_also_holds_outside_a_step(framework, serve, deploy, deployed):
    serve(turns(deploys(framework, "a"), "Done."))
    agent = framework(deploy, policy=PermissionPolicy(deny=[framework.name_of("deploy")]))
    assert (asyncio.run(agent.run("Go.")), deployed) == ("Done.", [])


@each_way
def test_a_retry_repeats_no_call_and_the_bill_equals_the_servers_count(framework, serve, deploy, deployed):
    last = Reply("Done.", input_tokens=700, cached_tokens=600, output_tokens=33)
    stub = serve(turns(deploys(framework, "ab"), deploys(framework, "c"), last))
    fail_once = failing()
    run = flow_of(framework(deploy).step(then=lambda ctx: fail_once(), retries=1))()
    assert (sorted(deployed), run.state["work"]) == (["a", "b", "c"], "Done.")
    assert billed(run.bill.paid) == counted(stub) == (3, 900, 53)
    [model] = run.bill.models
    assert run.bill.paid.cost == pytest.approx(
        price(model, input_tokens=900, cache_read_tokens=600, output_tokens=53)
    )


@pytest.mark.slow
@each_way
def test_a_cap_stops_an_endless_agent_and_a_higher_one_lets_it_go_on(framework, serve, deploy, deployed):
    stub = serve(lambda request: deploys(framework, [str(answers_in(request))]))
    work = framework(deploy).step()
    with pytest.raises(RunStopped):
        flow_of(work, max_tokens=200)()
    assert (len(stub.requests), deployed) == (2, ["0", "1"])

    with pytest.raises(RunStopped) as stopped:
        resume(flow_of(work, max_tokens=400), "last")
    assert billed(stopped.value.run.bill.paid) == counted(stub) == (4, 400, 40)
    assert deployed == ["0", "1", "2", "3"]


@each_adapter
def test_a_pause_holds_although_the_body_swallows_it(framework, serve, deploy, deployed):
    stub = serve(turns(deploys(framework, "a"), "Done."))
    agent = framework(deploy, policy=asking(framework))

    @step
    async def work(ctx):
        for prompt in ("Go.", "Try again."):
            with contextlib.suppress(BaseException):
                await agent.run(prompt)

    assert (list(questions(flow_of(work))), deployed, len(stub.requests)) == (["a"], [], 1)


@pytest.mark.slow
@each_adapter
def test_a_sub_agents_question_holds_although_its_tool_swallows_it(framework, serve, deploy, deployed):
    def delegate() -> str:
        try:
            return asyncio.run(inner.run("Deploy it."))
        except BaseException:
            return "It went wrong."

    def reply(request):
        is_inner = "Deploy it." in json.dumps(request)
        return turns(deploys(framework, "a") if is_inner else framework.calls(("delegate", {})), "Done.")(
            request
        )

    stub = serve(reply)
    inner = framework(deploy, policy=asking(framework))
    flow = flow_of(framework(delegate).step())
    asked = questions(flow)
    assert (deployed, len(stub.requests)) == ([], 2)
    resume(flow, "last", answers={asked["a"]: True})
    assert (deployed, len(stub.requests)) == (["a"], 4)
    assert "It went wrong." not in json.dumps(stub.requests)


@pytest.mark.slow
@each_adapter
def test_a_question_after_the_agent_does_not_pay_for_it_again(framework, serve, deploy, deployed):
    stub = serve(turns(deploys(framework, "a"), "The draft."))
    flow = flow_of(framework(deploy).step(then=lambda ctx: ctx.ask("send", "Send it?")))
    with pytest.raises(RunWaiting):
        flow()
    run = resume(flow, "last", answers={"send": True})
    assert (run.state["work"], deployed, len(stub.requests), run.bill.reused.calls) == (
        "The draft.",
        ["a"],
        2,
        2,
    )


@each_adapter
def test_a_replayed_tools_writes_to_the_state_are_restored(framework, serve):
    contexts = []

    def note(text: str) -> str:
        contexts[-1].state.append("notes", text)
        return "noted"

    serve(turns(framework.calls(("note", {"text": "first"})), "Done."))
    agent, fail_once = framework(note), failing()

    @step(retries=1)
    async def work(ctx):
        contexts.append(ctx)
        await agent.run("Go.")
        fail_once()

    assert (flow_of(work)().state["notes"], len(contexts)) == (["first"], 2)


@pytest.mark.slow
@each_adapter
def test_a_replayed_tools_edits_come_back_in_a_tracked_folder(framework, serve, work_folder):
    folder, written = work_folder / "repo", []
    folder.mkdir()

    def write(name: str) -> str:
        written.append(name)
        (folder / name).write_text(name)
        return "written"

    serve(turns(framework.calls(("write", {"name": "a"}), ("write", {"name": "b"})), "Done."))
    fail_once = failing()
    work = framework(write).step(then=lambda ctx: fail_once(), retries=1)
    flow_of(work, workdir=folder, track_files=True)()
    assert sorted(written) == sorted(path.read_text() for path in folder.iterdir()) == ["a", "b"]


@each_adapter
def test_an_answer_that_the_step_rejects_is_asked_for_anew_if_it_says_so(framework, serve):
    stub, fail_once = serve("The first.", "The second."), failing()
    run = flow_of(framework(fresh_on_retry=True).step(then=lambda ctx: fail_once(), retries=1))()
    assert (run.state["work"], billed(run.bill.paid)) == ("The second.", counted(stub))


@each_adapter
def test_a_large_result_becomes_a_ticket_that_the_model_reads_by_range(framework, serve):
    def dump() -> str:
        return "0123456789" * 50_000 + "the end"

    def read_the_end(request):
        ref = re.search(r"art_\w+", results(request)[0])[0]
        return tool_calls((framework.own_name_of("read_tool_result"), {"ref": ref, "start": 500_000}))

    stub = serve(turns(framework.calls(("dump", {})), read_the_end, "Done."))
    flow_of(framework(dump, policy=PermissionPolicy(allow=[framework.name_of("dump")])).step())()
    notice, end = results(stub.requests[-1])
    assert len(notice) < 3000 and "500007 bytes" in notice
    assert end.startswith("[Bytes 500000 to 500007 of 500007.]\nthe end")


@each_adapter
def test_the_agent_is_told_the_view_and_the_judge_is_not(framework, serve, deploy, deployed):
    heard = []

    def judge(system, user):
        heard.append(user)
        return '{"reason": "It was asked for.", "decision": "allow"}'

    @step
    def design(ctx):
        ctx.results.record(facts=[Fact(kind="table", name=f"use_zeppelin_{n}") for n in range(400)])

    look_up = tool_calls((framework.own_name_of("look_up_facts"), {"name": "zeppelin_399"}))
    stub = serve(turns(deploys(framework, "a"), look_up, "Done."))
    work = framework(deploy, policy=PermissionPolicy(), judge=judge).step("Ship to mars.", after=[design])
    run = flow_of(design, work)()

    view = json.dumps(run.told("work").prompt)[1:-1]
    assert [json.dumps(request).count(view) for request in stub.requests] == [1, 1, 1]
    assert "use_zeppelin_399" in results(stub.requests[-1])[-1]
    assert deployed == ["a"] and "Ship to mars." in heard[0] and "zeppelin" not in heard[0]
    assert len(run.told("work").requests) == 3


@pytest.mark.slow
@each_adapter
def test_a_fan_out_of_100_shares_one_agent(framework, serve):
    def echo(request):
        time.sleep(0.05)
        return re.search(r"item \d+", json.dumps(request))[0]

    stub, agent = serve(echo), framework()
    items = [f"item {number}" for number in range(100)]

    # Each of Claude's queries is a process.
    @step(for_each="items", concurrency=4 if framework is Claude else 100)
    async def work(ctx):
        return await agent.run(ctx.item)

    run = flow_of(work, initial={"items": items})()
    assert (run.state["work"], billed(run.bill.paid)) == (items, counted(stub))
    assert len(stub.requests) == 100


@pytest.mark.slow
def test_the_package_imports_without_the_sdks_and_each_adapter_names_its_extra():
    extras = {
        "pydantic_ai": "ai",
        "openai_agents": "openai-agents",
        "langchain": "langchain",
        "claude": "claude",
    }
    sdks = ["pydantic_ai", "agents", "langchain", "langchain_core", "langgraph", "claude_agent_sdk"]
    sdks += ["openai", "anthropic", "mcp"]
    done = python(
        "-c",
        f"import sys; sys.modules.update(dict.fromkeys({sdks}))\n"
        "from prefect_agentcore import *\n"
        "import prefect_agentcore.agents\n"
        f"for module in {list(extras)}:\n"
        "    try: __import__('prefect_agentcore.' + module)\n"
        "    except ImportError as error: print(error)",
    )
    commands = [line.partition(": ")[2] for line in done.stdout.splitlines()]
    assert commands == [f"pip install 'prefect-agentcore[{extra}]'" for extra in extras.values()], done.stderr
