"""Replies in the formats of OpenAI's Responses and Anthropic's messages, for the scripted server."""

import json

from tests.support.openai_stub import Reply


def responses_reply(*output):
    usage = {
        "input_tokens": 100,
        "output_tokens": 10,
        "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    body = {"id": "resp", "object": "response", "created_at": 1_790_000_000, "model": "gpt-4.1"}
    body |= {"status": "completed", "output": output, "usage": usage}
    return Reply(
        body=json.dumps(body | {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}).encode()
    )


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content}


def called(tool, number):
    return {
        "type": "function_call",
        "id": f"fc{number}",
        "call_id": f"call{number}",
        "name": tool,
        "arguments": "{}",
    }


def compacted(number):
    return {"type": "compaction", "id": f"cmp{number}", "encrypted_content": f"opaque{number}"}


def anthropic_reply(request, number, blocks, stop_reason):
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {
        "id": f"msg{number}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "usage": usage,
    }
    if not request.get("stream"):
        return Reply(body=json.dumps(message | {"content": blocks, "stop_reason": stop_reason}).encode())
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage})
    events.append({"type": "message_stop"})
    return Reply(
        body="".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()
    )
