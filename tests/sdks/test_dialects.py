"""`told`, `diff` and the UI read each dialect."""

import json
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, message_to_dict

from prefect_agentcore import PermissionPolicy, step
from prefect_agentcore.agents import http_client, permit, transcript
from prefect_agentcore.cli._told import told
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.runs import Exchange, diff_runs
from tests.support.openai_stub import Reply, tool_calls
from tests.support.pipelines import eventually, flow_of, last_flow_run_id, published
from tests.support.plain_clients import APIS, GPT, client_for, tool_loop, user
from tests.support.provider_stub import turns

each_api = pytest.mark.parametrize("api", APIS)
READING = Reply("I will look.", calls=(("read", {"path": "a"}), ("read", {"path": "b"})))
CONVERSATION = [
    "[user] Go.",
    "[model] I will look.",
    '[model, calling read] {"path": "a"}',
    '[model, calling read] {"path": "b"}',
    "[tool read] Text of a.",
    "[tool read] Text of b.",
    "[model] Finished.",
]


def reading(api, prompt="Go.", template="Text of {path}."):
    client = client_for(api)

    def run_tool(name, arguments, messages):
        permit(PermissionPolicy(allow=["read"]), ToolCall(name, arguments), messages)
        return template.format(**arguments)

    return flow_of(step(lambda ctx: tool_loop(client, api, run_tool, prompt), name="work"))()


def told_lines(run, capsys):
    capsys.readouterr()
    told(run.id, "work")
    return capsys.readouterr().out.strip().splitlines()


def spoken(lines):
    return [line for line in lines if line.startswith(("[user", "[model", "[tool "))]


@each_api
def test_told_and_the_card_show_each_message_once_with_its_verdict(serve, api, capsys):
    serve(turns(READING, "Finished."))
    run = reading(api)
    lines = told_lines(run, capsys)
    assert (lines[0], spoken(lines)) == ("Conversation 1 of 1", CONVERSATION)
    assert [lines[lines.index(call) + 1][:12] for call in CONVERSATION[2:4]] == ["[gate] allow"] * 2
    assert {request["dialect"] for request in run.told("work").requests} == {
        api if api == "anthropic" else f"openai-{api}"
    }
    eventually(lambda: any("Text of b" in card for card in published(last_flow_run_id(run)).values()))


@pytest.mark.slow
@each_api
def test_diff_tells_a_prompt_from_an_answer_and_from_a_tools_result(serve, api):
    script = [READING, "Finished."]
    serve(lambda request: turns(*script)(request))
    client = client_for(api)
    now = {"prompt": "Go.", "result": "Old."}

    @step
    def work(ctx):
        tool_loop(client, api, lambda *_: now["result"], now["prompt"])
        return {"outcome": [*now.values(), script[1]]}

    flow = flow_of(work)
    runs = [flow()]
    for change in (
        lambda: now.update(prompt="Stop."),
        lambda: now.update(result="New."),
        lambda: script.insert(1, "Oh."),
    ):
        change()
        runs.append(flow())
    prompt, result, answer = (diff_runs(*pair).steps[0].causes for pair in pairwise(runs))
    assert [line for cause in prompt for line in cause.lines][-2:] == ["- Go.", "+ Stop."]
    assert [cause.text for cause in result] == ["the same call of read had a different result"]
    assert [cause.text for cause in answer] == ["a model gave a different answer to the same request"]


@pytest.mark.slow
def test_told_reads_gemini_and_streams_and_names_files_by_digest(serve, capsys):
    stub, client = serve(turns(READING, "Finished.")), http_client()
    url = f"{stub.root}/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
    head = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "read"}]}],
    }
    calls = [{"functionCall": {"name": "read", "args": {"path": path}}} for path in "ab"]
    results = [{"functionResponse": {"name": "read", "response": f"Text of {path}."}} for path in "ab"]
    contents = [
        {
            "role": "user",
            "parts": [{"text": "Go."}, {"inlineData": {"mimeType": "image/png", "data": "QUJD" * 99}}],
        },
        {"role": "model", "parts": [{"text": "I will look."}, *calls]},
        {"role": "user", "parts": results},
    ]

    @step
    def work(ctx):
        for length in (1, 3):
            client.post(url, json={**head, "contents": contents[:length]})

    lines = told_lines(flow_of(work)(), capsys)
    assert spoken(lines) == CONVERSATION
    assert {"[instructions] Be brief.", "[tools] read"} < set(lines)
    assert "a file with the digest" in "".join(lines) and "QUJD" not in "".join(lines)


def test_a_response_that_names_the_one_before_it_continues_that_conversation(serve, capsys):
    serve(tool_calls(("read", {})), "Finished.")
    client = client_for("responses")

    @step
    def work(ctx):
        first = client.responses.create(model=GPT, input="Go.")
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Text."}
        client.responses.create(model=GPT, input=[result], previous_response_id=first.id)

    lines = told_lines(flow_of(work)(), capsys)
    assert lines[0] == "Conversation 1 of 1"
    assert spoken(lines) == [
        "[user] Go.",
        "[model, calling read] {}",
        "[tool read] Text.",
        "[model] Finished.",
    ]


@pytest.mark.parametrize("as_json", [lambda message: message.model_dump(), message_to_dict])
def test_langchain_messages_are_read(as_json):
    calls = [{"name": "read", "args": {"path": path}, "id": path} for path in "ab"]
    results = [ToolMessage(f"Text of {path}.", tool_call_id=path) for path in "ab"]
    messages = [
        SystemMessage("Be brief."),
        HumanMessage("Go."),
        AIMessage("I will look.", tool_calls=calls),
        *results,
    ]
    stored = json.loads(json.dumps([*map(as_json, messages), as_json(AIMessage("Finished."))]))
    head = {"dialect": "langchain", "model": GPT}
    lines = list(transcript(Exchange({**head, "messages": stored[:at]}, stored[at]) for at in (2, 5)))
    assert (spoken(lines), "[system] Be brief." in lines) == (CONVERSATION, True)


def test_an_unknown_message_is_shown_and_not_as_the_users():
    request = {
        "dialect": "from-the-future",
        "model": "m",
        "messages": [user("Go."), {"type": "memo", "content": "Push."}],
    }
    lines = list(transcript([Exchange(request)]))
    assert (spoken(lines), lines[-1]) == (["[user] Go."], '[data] {"type": "memo", "content": "Push."}')
