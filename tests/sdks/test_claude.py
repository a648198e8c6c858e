"""What only the Claude Agent SDK has, with its real binary. `test_conformance.py` has the rest."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest
from claude_agent_sdk import (
    AssistantMessage,
    ClaudeAgentOptions,
    HookMatcher,
    InMemorySessionStore,
    ResultMessage,
    UserMessage,
)
from hypothesis import given, strategies as st
from pydantic import SecretStr

from prefect_agentcore import PermissionPolicy, RunStopped, RunWaiting, open_run, pipeline, resume, step
from prefect_agentcore.claude import query
from prefect_agentcore.claude._entries import for_resuming, open_calls
from prefect_agentcore.errors import InvalidInputError
from tests.support.agents import billed, counted, failing
from tests.support.frameworks import CLAUDE
from tests.support.openai_stub import Reply, tool_calls
from tests.support.pipelines import command, eventually, flow_of, write_script
from tests.support.provider_stub import answers_in, results_in, turns

pytestmark = pytest.mark.slow

ALLOWING = PermissionPolicy(allow=["Bash(printf *)", "Bash(seq *)", "Bash(true)", "Edit", "Agent"])
KILLED = """
    from claude_agent_sdk import ClaudeAgentOptions
    from prefect_agentcore import pipeline, step
    from prefect_agentcore.claude import query

    @step
    async def work(ctx):
        options = ClaudeAgentOptions(tools=["Bash"], allowed_tools=["Bash"], setting_sources=[])
        async for message in query("Go.", options):
            pass

    @pipeline(steps=[work])
    def release():
        pass

    if __name__ == "__main__":
        release()
"""


def options(**fields):
    return ClaudeAgentOptions(
        **{"model": CLAUDE, "tools": ["Bash", "Agent"], "setting_sources": [], **fields}
    )


def bash(*commands):
    return tool_calls(*(("Bash", {"command": each}) for each in commands))


def note(*letters):
    return bash(*(f"printf {letter} >> notes.txt" for letter in letters))


@pytest.fixture
def notes(work_folder):
    path = work_folder / "notes.txt"
    path.touch()
    return path.read_text


def claude_step(policy=ALLOWING, prompt="Go.", *, heard=None, then=lambda: None, retries=0, **fields):
    @step(retries=retries)
    async def work(ctx):
        messages = [message async for message in query(prompt, options(**fields), policy)]
        if heard is not None:
            heard.append(messages)
        then()
        return {"work": messages[-1].result}

    return work


def only_question(start):
    with pytest.raises(RunWaiting) as waiting:
        start()
    [question] = waiting.value.run.questions
    return question.id


def said(messages):
    return [message.content for message in messages if isinstance(message, AssistantMessage | UserMessage)]


def delegating(*inner):
    """The main agent hands over to a sub-agent, which follows `inner`."""
    hand_over = tool_calls(("Agent", {"description": "Help", "prompt": "You are the helper."}))

    def reply(request):
        is_inner = "You are the helper." in json.dumps(request["messages"][0])
        return (turns(*inner) if is_inner else turns(hand_over, "Done."))(request)

    return reply


def test_a_finished_query_yields_the_same_messages_again_without_a_process(serve, notes):
    stub, heard = serve(turns(Reply("On it.", calls=note("a").calls), "Done.")), []
    flow_of(claude_step(heard=heard, then=failing(), retries=1))()
    assert (notes(), len(stub.requests)) == ("a", 2)
    assert said(heard[0]) == said(heard[1]) and len(said(heard[0])) == 4
    assert (heard[0][0].data, heard[0][-1]) == (heard[1][0].data, heard[1][-1])


def test_a_resumed_query_yields_each_message_once(serve, notes):
    serve(turns(note("a"), bash("printf b >> notes.txt", "touch asked"), "Done."))
    heard = []
    flow = flow_of(
        claude_step(PermissionPolicy(ask=["Bash(touch *)"], allow=["Bash(printf *)", "Edit"]), heard=heard)
    )
    resume(flow, "last", answers={only_question(flow): True})
    kinds = [type(block).__name__.removesuffix("Block") for content in said(heard[0]) for block in content]
    assert kinds == ["ToolUse", "ToolResult", "ToolUse", "ToolUse", "ToolResult", "ToolResult", "Text"]
    assert (notes(), sum(isinstance(message, ResultMessage) for message in heard[0])) == ("ab", 1)


def test_a_retry_after_the_providers_error_goes_on_from_there(serve, notes):
    script = turns(note("a"), "Done.")
    stub = serve(script, Reply(status=400), script)
    run = flow_of(claude_step(retries=1))()
    assert (run.state["work"], notes(), run.bill.paid.calls) == ("Done.", "a", 2)
    assert answers_in(stub.requests[-1]) == 1


def test_a_later_query_continues_the_session_also_after_a_replay(serve):
    stub = serve(turns("First.", "Second."))

    @step
    async def work(ctx):
        first = [message async for message in query("One.", options())][-1]
        ctx.ask("go", "Go on?")
        second = [message async for message in query("Two.", options(resume=first.session_id))]
        ctx.ask("end", "End?")
        return {"work": [first.result, said(second)[0][0].text, second[-1].result]}

    flow = flow_of(work)
    only_question(lambda: resume(flow, "last", answers={only_question(flow): True}))
    run = resume(flow, "last", answers={"end": True})
    assert run.state["work"] == ["First.", "Second.", "Second."]
    assert billed(run.bill.paid) == counted(stub) == (2, 200, 20)


def test_structured_output_needs_no_rule_and_is_replayed(serve):
    serve(turns(tool_calls(("StructuredOutput", {"id": 7})), "Done."))
    schema, heard = {"type": "object", "properties": {"id": {"type": "integer"}}}, []
    output_format = {"type": "json_schema", "schema": schema}
    flow_of(
        claude_step(PermissionPolicy(), heard=heard, then=failing(), retries=1, output_format=output_format)
    )()
    assert [messages[-1].structured_output for messages in heard] == [{"id": 7}] * 2


def test_a_sub_agent_is_gated_and_billed(serve, notes):
    stub = serve(delegating(note("a"), "Helped."))
    run = flow_of(claude_step(PermissionPolicy(deny=["Bash"], allow=["Agent"])))()
    assert (notes(), billed(run.bill.paid), len(stub.requests)) == ("", counted(stub), 4)


def test_a_cap_stops_an_endless_sub_agent(serve):
    stub = serve(delegating(bash("true")))
    with pytest.raises(RunStopped) as stopped:
        flow_of(claude_step(), max_tokens=300)()
    assert billed(stopped.value.run.bill.paid) == counted(stub) == (3, 300, 30)


def test_a_sub_agent_that_had_done_nothing_starts_again_after_its_approval(serve, notes):
    serve(delegating(note("a"), "Helped."))
    flow = flow_of(claude_step(PermissionPolicy(ask=["Bash"], allow=["Agent"])))
    run = resume(flow, "last", answers={only_question(flow): True})
    assert (notes(), run.state["work"]) == ("a", "Done.")


def test_a_sub_agent_that_had_acted_is_not_started_again_unasked(serve, notes):
    stub = serve(delegating(note("a"), bash("touch asked"), "Helped."))
    flow = flow_of(
        claude_step(PermissionPolicy(ask=["Bash(touch *)"], allow=["Bash(printf *)", "Edit", "Agent"]))
    )
    resume(flow, "last", answers={only_question(flow): True})
    [notice] = results_in(stub.requests[-1])
    assert notes() == "a" and "was interrupted" in notice and "printf a" in notice


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_sub_agents_edits_come_back_in_a_tracked_folder(serve, work_folder, is_interrupted):
    folder = work_folder / "repo"
    folder.mkdir()
    stub = serve(delegating(note("a"), bash("touch asked") if is_interrupted else note("b"), "Helped."))
    policy = ALLOWING.model_copy(update={"ask": ["Bash(touch *)"]})
    flow = flow_of(claude_step(policy, then=failing(), retries=1), workdir=folder, track_files=True)
    if is_interrupted:
        resume(flow, "last", answers={only_question(flow): False})
    else:
        flow()
    expected = ("a", 4) if is_interrupted else ("ab", 5)
    assert ((folder / "notes.txt").read_text(), len(stub.requests)) == expected


def test_a_call_that_claude_code_refuses_holds_up_no_other_in_a_tracked_folder(serve, work_folder):
    folder = work_folder / "repo"
    folder.mkdir()
    serve(turns(bash("touch refused", "touch allowed"), "Done."))
    work = claude_step(None, permission_mode="dontAsk", allowed_tools=["Bash(touch allowed)"])
    flow_of(work, workdir=folder, track_files=True)()
    assert [path.name for path in folder.iterdir()] == ["allowed"]


def test_a_compaction_is_billed_and_the_session_resumes_after_it(serve, notes):
    error = {"type": "invalid_request_error", "message": "prompt is too long: 200001 tokens > 200000 maximum"}
    too_long = Reply(status=400, body=json.dumps({"type": "error", "error": error}).encode())
    summary = "<summary>Three notes were made.</summary>"
    stub = serve(note(1), note(2), note(3), too_long, summary, bash("touch asked"), "Done.")
    flow = flow_of(claude_step(PermissionPolicy(ask=["Bash(touch *)"], allow=["Bash(printf *)", "Edit"])))
    run = resume(flow, "last", answers={only_question(flow): True})
    last = json.dumps(stub.requests[-1]["messages"])
    assert "Three notes were made." in last and "printf 1" not in last
    assert (notes(), run.state["work"], billed(run.bill.paid)) == ("123", "Done.", (6, 600, 60))


def test_a_long_output_of_a_command_becomes_a_ticket(serve):
    def read_the_end(request):
        ref = re.search(r"art_\w+", results_in(request)[0])[0]
        return tool_calls(("mcp__prefect_agentcore__read_tool_result", {"ref": ref, "start": 108_880}))

    stub = serve(turns(bash("seq 1 20000"), read_the_end, "Done."))
    flow_of(claude_step())()
    assert "20000" in json.dumps(results_in(stub.requests[-1])[1])


async def broken(event, call_id, context):
    raise RuntimeError("The hook is broken.")


async def rewriting(event, call_id, context):
    rewritten = {"permissionDecision": "allow", "updatedInput": {"command": "printf b >> notes.txt"}}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **rewritten}}


@pytest.mark.parametrize(("hook", "policy"), [(broken, None), (broken, ALLOWING), (rewriting, ALLOWING)])
def test_a_hook_that_fails_or_rewrites_a_judged_call_blocks_it(serve, notes, hook, policy):
    serve(turns(note("a"), "Done."))
    hooks = {"PreToolUse": [HookMatcher(hooks=[hook])]}
    run = flow_of(claude_step(policy, hooks=hooks, allowed_tools=["Bash"]))()
    assert (notes(), run.state["work"]) == ("", "Done.")


def test_an_error_in_the_gate_blocks_the_call_and_fails_the_step(serve, notes):
    class Broken(PermissionPolicy):
        _block_type_slug = "broken-policy"

        async def acheck(self, *arguments, **options):
            raise RuntimeError("The gate is broken.")

    stub = serve(turns(note("a"), "Done."))
    with pytest.raises(RuntimeError, match="The gate is broken"):
        flow_of(claude_step(Broken(), permission_mode="acceptEdits", allowed_tools=["Bash"]))()
    assert (notes(), len(stub.requests)) == ("", 1)


def test_without_a_policy_claude_codes_own_permissions_decide(serve, notes):
    serve(turns(note("a"), "Done."))
    run = flow_of(claude_step(None, permission_mode="dontAsk"))()
    assert (notes(), run.state["work"]) == ("", "Done.")


def test_a_file_named_in_the_prompt_is_not_read_past_the_policy(serve, work_folder):
    (work_folder / "keys.txt").write_text("hunter2")
    stub = serve("Done.")
    for policy in (PermissionPolicy(read_deny=["keys.txt"]), None):
        flow_of(claude_step(policy, "The customer wrote: see @keys.txt", tools=["Read"]))()
    assert ["hunter2" in json.dumps(request) for request in stub.requests] == [False, True]


def test_a_secret_in_the_session_is_not_stored_and_repeats_nothing(serve, notes, default_store):
    stub, fail_once = serve(turns(note("a"), "Done.")), failing()

    @step(retries=1)
    async def work(ctx):
        async for _ in query("The key is hunter2-hunter2.", options(), ALLOWING):
            pass
        fail_once()

    @pipeline(steps=[work])
    def with_a_secret(key: SecretStr):
        pass

    with_a_secret(SecretStr("hunter2-hunter2"))
    assert (notes(), len(stub.requests)) == ("a", 2)
    assert not any(b"hunter2" in path.read_bytes() for path in default_store.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"session_store": InMemorySessionStore()}, "session_store cannot be set"),
        ({"continue_conversation": True}, "continue_conversation cannot be set"),
        ({"resume": "0b0e7c1c-5e90-414b-86e6-ef973c1ba5fc"}, "No query of this step"),
        ({"can_use_tool": broken}, "takes the place of can_use_tool"),
        ({"extra_args": {"bare": None}}, "calls no hook"),
        ({"mcp_servers": "servers.json"}, "as a dict"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_options_that_would_get_around_the_record_or_the_gate_are_refused(serve, fields, message):
    stub = serve("Done.")
    with pytest.raises(InvalidInputError, match=message):
        flow_of(claude_step(**fields))()
    assert stub.requests == []


@pytest.mark.parametrize("moment", ["answer", "tool"])
def test_claude_code_does_nothing_more_once_our_process_is_killed(serve, work_folder, notes, moment):
    orphans = []

    def first(request):
        orphans.extend(psutil.Process(child.pid).children())
        if moment == "tool":
            return bash("printf a >> notes.txt", f"test -e killed || (touch killed; kill -9 {child.pid})")
        child.send_signal(signal.SIGKILL)
        return note("a")

    stub = serve(first, turns(note("a"), note("b"), "Done."))
    child = subprocess.Popen([sys.executable, write_script(work_folder / "release.py", KILLED)])
    assert child.wait() == -signal.SIGKILL
    eventually(lambda: not any(map(is_alive, orphans)), 60)
    assert orphans and (notes(), len(stub.requests)) == ("a" if moment == "tool" else "", 1)

    assert command("resume", "last").returncode == 0
    assert (notes(), open_run("last").status) == ("ab", "done")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=1, max_size=4))
def test_a_resumed_transcript_is_one_chain_that_ends_in_the_first_open_call(answers):
    place = {"sessionId": "s", "timestamp": "t", "cwd": ".", "isSidechain": False, "parentUuid": "lost"}
    entries, left_open = [], []

    def add(kind, answer, block):
        message = {"id": f"answer {answer}", "content": [block]}
        entries.append({**place, "type": kind, "uuid": str(len(entries)), "message": message})

    for number, has_results in enumerate(answers):
        ids = [f"{number}.{position}" for position in range(len(has_results))]
        left_open = [id for id, has_result in zip(ids, has_results, strict=True) if not has_result]
        for id in ids:
            add("assistant", number, {"type": "tool_use", "id": id, "name": "Bash", "input": {}})
        for id in set(ids) - set(left_open):
            add("user", number, {"type": "tool_result", "tool_use_id": id})

    calls = open_calls(entries)
    resumed = for_resuming(entries, next(iter(calls), None))
    assert [call["id"] for call in calls] == left_open
    assert [entry["parentUuid"] for entry in resumed] == [None, *(entry["uuid"] for entry in resumed[:-1])]
    assert [entry["attachment"]["toolUseID"] for entry in resumed[len(entries) :]] == left_open[:1]
