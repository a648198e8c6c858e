"""Calls and tool loops as people write them by hand, on each provider's own client."""

import json

from anthropic import Anthropic, AsyncAnthropic
from openai import AsyncOpenAI, OpenAI

from prefect_agentcore.agents import async_http_client, http_client

GPT = "gpt-4o"
CLAUDE = "claude-haiku-4-5"
APIS = ("chat", "responses", "anthropic")
_WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


def client_for(api, **options):
    return (Anthropic if api == "anthropic" else OpenAI)(http_client=http_client(), **options)


def async_client_for(api):
    return (AsyncAnthropic if api == "anthropic" else AsyncOpenAI)(http_client=async_http_client())


def user(text):
    return {"role": "user", "content": text}


def _create(client, api, messages, streamed=False, **options):
    if api == "chat":
        options |= _WITH_USAGE if streamed else {}
        return client.chat.completions.create(model=GPT, messages=messages, **options)
    if api == "responses":
        return client.responses.create(model=GPT, input=messages, stream=streamed, **options)
    return client.messages.create(model=CLAUDE, max_tokens=99, messages=messages, stream=streamed, **options)


def _text(api, answer):
    if api == "chat":
        return answer.choices[0].message.content
    return answer.output_text if api == "responses" else answer.content[0].text


def _piece(api, event):
    if api == "chat":
        return "".join(choice.delta.content or "" for choice in event.choices)
    if event.type == "response.output_text.delta":
        return event.delta
    return event.delta.text if event.type == "content_block_delta" else ""


def ask(client, api, prompt="Go.", *, streamed=False, **options):
    answer = _create(client, api, [user(prompt)], streamed, **options)
    return "".join(_piece(api, event) for event in answer) if streamed else _text(api, answer)


async def aask(client, api, prompt="Go.", *, streamed=False):
    answer = await _create(client, api, [user(prompt)], streamed)
    return "".join([_piece(api, event) async for event in answer]) if streamed else _text(api, answer)


def take_turn(client, api, messages, **options):
    """Add an answer to `messages`. Gives its calls, each as id, name and arguments."""
    answer = _create(client, api, messages, **options)
    if api == "chat":
        messages.append(answer.choices[0].message)
        calls = answer.choices[0].message.tool_calls or ()
        return [(call.id, call.function.name, json.loads(call.function.arguments)) for call in calls]
    if api == "responses":
        messages += answer.output
        calls = [item for item in answer.output if item.type == "function_call"]
        return [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
    messages.append({"role": "assistant", "content": answer.content})
    return [(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"]


def result_message(api, call_id, text):
    if api == "chat":
        return {"role": "tool", "tool_call_id": call_id, "content": text}
    if api == "responses":
        return {"type": "function_call_output", "call_id": call_id, "output": text}
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])


def tool_loop(client, api, run_tool, prompt="Go.", **options):
    """`run_tool` is given a name, the arguments and the messages so far."""
    messages = [user(prompt)]
    while calls := take_turn(client, api, messages, **options):
        for call_id, name, arguments in calls:
            messages.append(result_message(api, call_id, run_tool(name, arguments, messages)))
