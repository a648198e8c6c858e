"""The messages that a query yields for what an earlier attempt did."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    ContentBlock,
    Message,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from prefect_agentcore.agents import as_json
from prefect_agentcore.claude._entries import Block, Entry, answers_in, blocks_of, whole_answer


def messages_of(entries: Sequence[Entry]) -> Iterator[Message]:
    """The answers and the tools' results."""
    for entry in as_json(list(entries)):
        if entry["type"] == "assistant":
            answer = entry["message"]
            yield AssistantMessage(
                content=list(_blocks(answer["content"])),
                model=answer["model"],
                usage=answer["usage"],
                message_id=answer["id"],
                stop_reason=answer.get("stop_reason"),
                session_id=entry["sessionId"],
                uuid=entry["uuid"],
            )
        elif results := blocks_of(entry, "tool_result"):
            yield UserMessage(
                list(_blocks(results)), entry["uuid"], tool_use_result=entry.get("toolUseResult")
            )


def result_of(entries: Sequence[Entry]) -> dict[str, Any] | None:
    """The fields of a `ResultMessage`, if the transcript ends in a last answer."""
    said = [entry for entry in entries if entry["type"] in ("user", "assistant")]
    if not said or said[-1]["message"].get("stop_reason") != "end_turn":
        return None
    answers = answers_in(entries)
    content = whole_answer(answers[-1])["content"]
    if any(block["type"] == "tool_use" for block in content):
        return None
    return {
        "subtype": "success",
        "duration_ms": 0,
        "duration_api_ms": 0,
        "is_error": False,
        "num_turns": len(answers),
        "session_id": said[-1]["sessionId"],
        "stop_reason": "end_turn",
        "result": "".join(block["text"] for block in content if block["type"] == "text"),
    }


def _blocks(blocks: Sequence[Block]) -> Iterator[ContentBlock]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield TextBlock(block["text"])
            case "thinking":
                yield ThinkingBlock(block["thinking"], block["signature"])
            case "tool_use":
                yield ToolUseBlock(block["id"], block["name"], block["input"])
            case "tool_result":
                yield ToolResultBlock(block["tool_use_id"], block.get("content"), block.get("is_error"))
