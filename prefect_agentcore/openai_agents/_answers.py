"""A model's answer, to the form that is stored and back. That is the body of a Responses API answer."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from agents import Model, ModelResponse, Usage
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseCreatedEvent,
    ResponseIncompleteEvent,
    ResponseOutputItemAddedEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
)
from pydantic import BaseModel

from prefect_agentcore.agents import as_json

Answer = dict[str, Any]


def stored_response(response: ModelResponse) -> Answer:
    return {
        "id": response.response_id,
        "output": _stored_items(response.output),
        "usage": stored_usage(response.usage),
        "end_turn": response.end_turn,
        "checkpoint_reason": response.checkpoint_reason,
    }


def stored_stream(closing: ResponseCompletedEvent | ResponseIncompleteEvent, items: Sequence[Any]) -> Answer:
    """From a stream's closing event. Some services give the items only one by one, before that."""
    response, decision = closing.response, getattr(closing, "_agents_control", None)
    answer = {
        "id": response.id,
        "output": _stored_items(response.output or items),
        "usage": stored_usage(response.usage or Usage()),
        "end_turn": getattr(decision, "end_turn", None),
        "checkpoint_reason": getattr(decision, "checkpoint_reason", None),
    }
    if isinstance(closing, ResponseIncompleteEvent) and not answer["checkpoint_reason"]:
        answer["status"] = "incomplete"
    return answer


def stored_usage(usage: Any) -> dict[str, Any]:
    names = ("input_tokens", "output_tokens", "total_tokens", "input_tokens_details", "output_tokens_details")
    return {name: as_json(getattr(usage, name)) for name in names}


def text_of(answer: Answer) -> str:
    """That of its last message, which is the agent's output."""
    messages = [item for item in answer["output"] if item["type"] == "message"]
    return "".join(part.get("text", "") for message in messages[-1:] for part in message["content"])


def as_response(answer: Answer) -> ModelResponse:
    response = _parsed(answer)
    assert response.usage is not None
    replayed = ModelResponse(
        output=[],
        usage=Usage(requests=1, **{name: getattr(response.usage, name) for name in answer["usage"]}),
        response_id=answer["id"],
        end_turn=answer["end_turn"],
        checkpoint_reason=answer["checkpoint_reason"],
    )
    replayed.output = response.output  # The constructor would refuse an item that `openai` does not know.
    return replayed


def as_events(answer: Answer) -> Iterator[Any]:
    """The answer as a stream in which each text arrives in one piece."""
    response, numbers = _parsed(answer), itertools.count()

    def event(kind: type[BaseModel], name: str, **fields: Any) -> Any:
        return kind.model_construct(type=f"response.{name}", sequence_number=next(numbers), **fields)

    yield event(ResponseCreatedEvent, "created", response=response.model_copy(update={"output": []}))
    for index, item in enumerate(response.output):
        yield event(ResponseOutputItemAddedEvent, "output_item.added", output_index=index, item=item)
        for position, part in enumerate(item.content if item.type == "message" else ()):
            if part.type == "output_text":
                place = {"item_id": item.id, "output_index": index, "content_index": position}
                yield event(
                    ResponseTextDeltaEvent, "output_text.delta", delta=part.text, logprobs=[], **place
                )
        yield event(ResponseOutputItemDoneEvent, "output_item.done", output_index=index, item=item)
    yield Model.with_turn_decision(
        event(ResponseCompletedEvent, "completed", response=response),
        end_turn=answer["end_turn"],
        checkpoint_reason=answer["checkpoint_reason"],
    )


def _stored_items(items: Sequence[Any]) -> list[Any]:
    """The next request holds just the fields that were set, so those must stay the same."""
    return [
        item.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
        if isinstance(item, BaseModel)
        else as_json(item)
        for item in items
    ]


def _parsed(answer: Answer) -> Response:
    """As leniently as the client parses a provider's answer."""
    fields = {name: as_json(answer[name]) for name in ("id", "output", "usage")}
    return Response.model_construct(object="response", status="completed", **fields)
