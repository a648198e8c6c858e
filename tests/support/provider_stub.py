"""A scripted, keep-alive server on loopback that speaks each provider's API, as JSON and streamed.

with ProviderStub(turns(tool_calls(("read_file", {"path": "a.py"})), "Done.")) as stub:
    stub.use(monkeypatch)
    Anthropic().messages.create(...)
    assert len(stub.requests) == 1

The path chooses the format: OpenAI's chat, Responses and embeddings, Anthropic's messages, or Gemini.
One script serves them all.
"""

import json
import re

from tests.support.openai_stub import OpenAIStub, chat_completion, chat_events


class ProviderStub(OpenAIStub):
    """`requests` holds the calls of models, and `other_paths` what else was asked for."""

    def __init__(self, *script, port=0):
        super().__init__(*script, port=port)
        self.other_paths = []
        self.root = self.url.removesuffix("/v1")
        self.env |= {"ANTHROPIC_BASE_URL": self.root, "ANTHROPIC_API_KEY": "not-a-key"}

    def answer(self, request, path):
        if _format_of(path) is None:
            self.other_paths.append(path)
            return 200, [b'{"input_tokens": 1}']
        return super().answer(request, path)

    def render(self, reply, request, path, number):
        whole, as_events = _format_of(path)
        model = request.get("model") or re.search(r"models/(.+):", path)[1]
        body = whole(reply, model, number)
        if whole is chat_completion and not request.get("stream_options", {}).get("include_usage"):
            return body, as_events({**body, "usage": None})
        return body, as_events(body)


def turns(*replies):
    """A script item that gives reply N to a request with N earlier answers, in any format."""

    def reply(request):
        turn = replies[min(answers_in(request), len(replies) - 1)]
        return turn(request) if callable(turn) else turn

    return reply


def answers_in(request):
    """How many answers a request holds. In Responses, one answer may be several items in a row."""
    count, was_the_models = 0, False
    for message in _messages(request):
        is_the_models = (
            message.get("role") in ("assistant", "model") or message.get("type") == "function_call"
        )
        count += is_the_models and not was_the_models
        was_the_models = is_the_models
    return count


def results_in(request):
    """The tools' results that a request holds, in OpenAI's or Anthropic's formats."""
    results = []
    for message in _messages(request):
        if message.get("role") == "tool":
            results.append(message["content"])
        elif message.get("type") == "function_call_output":
            results.append(message["output"])
        elif isinstance(message.get("content"), list):
            results += [each.get("content") for each in message["content"] if each["type"] == "tool_result"]
    return results


def _messages(request):
    messages = request.get("messages") or request.get("contents") or request.get("input") or []
    return [] if isinstance(messages, str) else messages


def _words(text):
    return re.findall(r"\s*\S+", text or "")


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _named_events(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _response(reply, model, number):
    output = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    for position, (name, arguments) in enumerate(reply.calls):
        ids = {"id": f"fc_{number}_{position}", "call_id": f"call-{number}-{position}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1_790_000_000,
        "model": model,
        "status": "completed",
        "output": [{**item, "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _response_events(response):
    opening = {**response, "status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            [part], at["content_index"] = item["content"], 0
            events.append({"type": "response.output_item.added", **at, "item": {**item, "content": []}})
            events.append({"type": "response.content_part.added", **at, "part": {**part, "text": ""}})
            for word in _words(part["text"]):
                events.append({"type": "response.output_text.delta", **at, "delta": word, "logprobs": []})
            events.append({"type": "response.content_part.done", **at, "part": part})
        else:
            events.append({"type": "response.output_item.added", **at, "item": {**item, "arguments": ""}})
            for half in _halves(item["arguments"]):
                events.append({"type": "response.function_call_arguments.delta", **at, "delta": half})
        events.append({"type": "response.output_item.done", **at, "item": item})
    events.append({"type": "response.completed", "response": response})
    return _named_events({**event, "sequence_number": number} for number, event in enumerate(events))


def _message(reply, model, number):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    for position, (name, arguments) in enumerate(reply.calls):
        content.append(
            {"type": "tool_use", "id": f"toolu_{number}_{position}", "name": name, "input": arguments}
        )
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": reply.finish_reason or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": reply.output_tokens,
        },
    }


def _message_events(message):
    usage = message["usage"]
    opening = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            empty, halves = {**block, "input": {}}, _halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events.append(
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    )
    return _named_events([*events, {"type": "message_stop"}])


def _embeddings(reply, model, number):
    data = [{"object": "embedding", "index": 0, "embedding": [number, 0.5]}]
    usage = {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens}
    return {"object": "list", "model": model, "data": data, "usage": usage}


def _generation(reply, model, number):
    parts = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    return {
        "responseId": f"generation-{number}",
        "modelVersion": model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        },
    }


def _generation_events(generation):
    pieces = []
    for part in generation["candidates"][0]["content"]["parts"]:
        pieces += [{"text": word} for word in _words(part["text"])] if "text" in part else [part]
    candidates = [{"index": 0, "content": {"role": "model", "parts": [piece]}} for piece in pieces]
    candidates[-1:] = [{**last, "finishReason": "STOP"} for last in candidates[-1:]]
    return [f"data: {json.dumps({**generation, 'candidates': [each]})}\r\n\r\n" for each in candidates]


_FORMATS = {
    "/chat/completions": (chat_completion, chat_events),
    "/responses": (_response, _response_events),
    "/embeddings": (_embeddings, lambda body: []),
    "/messages": (_message, _message_events),
    ":generateContent": (_generation, _generation_events),
    ":streamGenerateContent": (_generation, _generation_events),
}


def _format_of(path):
    return next((each for end, each in _FORMATS.items() if path.partition("?")[0].endswith(end)), None)
