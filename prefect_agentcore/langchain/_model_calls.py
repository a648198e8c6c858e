"""LangChain's requests and answers, translated for the call log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import (
    AutoStrategy,
    ProviderStrategy,
    StructuredOutputError,
    ToolStrategy,
)
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, messages_from_dict
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import price, share_connections
from prefect_agentcore.agents import (
    ModelCall,
    RunningStep,
    as_json,
    holds_text,
    opened_by,
    own_tools_for,
    recorded_elsewhere,
)
from prefect_agentcore.langchain._messages import ANSWER_ID, asked_by, stored_message
from prefect_agentcore.permissions import mask_secrets
from prefect_agentcore.runs import Usage, one_call

_NO_PART_OF_THE_QUESTION = frozenset(
    {"model", "model_name", "stream", "streaming", "max_retries", "timeout", "default_request_timeout"}
)
_ADDRESS_FIELDS = ("openai_api_base", "azure_endpoint", "anthropic_api_url", "base_url")
_STRUCTURED = "$structured"
"""The field of an answer's first message that holds the structured response, with the name of its class."""


class RecordedRequest:
    """One request of an agent. `request` is what to send: it has the step's view and our tools."""

    def __init__(self, step: RunningStep, request: ModelRequest[Any], *, fresh_on_retry: bool) -> None:
        tools = [*request.tools, *_own_tools(step, request)]
        self.request = request.override(messages=_with_view(request.messages, step.view.prompt), tools=tools)
        model = request.model
        settings = {**getattr(model, "_identifying_params", {}), **request.model_settings}
        self._model = str(settings.get("model") or settings.get("model_name") or type(model).__name__)
        addresses = (getattr(model, name, None) for name in _ADDRESS_FIELDS)
        self.call = ModelCall(
            step,
            "langchain",
            model=self._model,
            head=_head(self.request, settings),
            messages=[asked_by(message) for message in self.request.messages],
            address=next((address for address in addresses if isinstance(address, str)), ""),
            fresh_on_retry=fresh_on_retry,
        )

    def share_connections(self) -> None:
        """Let steps on any event loop use the model."""
        model = self.request.model
        share_connections(getattr(model, "_async_client", model))  # Anthropic's is made on first use.

    @contextmanager
    def sending(self) -> Iterator[None]:
        try:
            with recorded_elsewhere():
                yield
        except StructuredOutputError as error:  # It is paid for, but a replay would fail every retry too.
            self.call.failed(self._usage([error.ai_message]))
            raise
        except BaseException:
            self.call.failed()
            raise

    def answered(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Store and bill it. This waits for the store."""
        answer = [stored_message(message) for message in response.result]
        if answer and (structured := response.structured_response) is not None:
            value = to_jsonable_python(structured, round_trip=True)
            answer[0][_STRUCTURED] = {"class": type(structured).__name__, "value": value}
        names = (_model_named_by(message) for message in response.result)
        self.call.answered(answer, self._usage(response.result), model=next(filter(None, names), None))
        # From the stored form, so that this attempt and a replay send the same next request.
        return ModelResponse(self._messages_of(answer), response.structured_response)

    def replayed(self, answer: list[dict[str, Any]]) -> ModelResponse[Any]:
        structured = answer[0].get(_STRUCTURED) if answer else None
        if structured is None:
            return ModelResponse(self._messages_of(answer))
        value = structured["value"]
        for schema, _ in _schemas(self.request.response_format):
            if isinstance(schema, type) and schema.__name__ == structured["class"]:
                value = TypeAdapter(schema).validate_python(structured["value"])
        return ModelResponse(self._messages_of(answer), value)

    def _messages_of(self, answer: list[dict[str, Any]]) -> list[BaseMessage]:
        fields = [{name: each[name] for name in each if name != _STRUCTURED} for each in answer]
        messages = messages_from_dict([{"type": each["type"], "data": as_json(each)} for each in fields])
        for message in messages:
            message.response_metadata[ANSWER_ID] = self.call.answer_id
        return messages

    def _usage(self, messages: Sequence[BaseMessage]) -> Usage:
        answer = next((message for message in messages if isinstance(message, AIMessage)), None)
        used = answer.usage_metadata if answer else None
        if answer is None or not used or not used["total_tokens"]:
            return one_call(0, 0, None)
        # A service tier gives the counts a prefix, as in `flex_cache_read`.
        details: dict[str, Any] = dict(used.get("input_token_details", {}))
        cost = price(
            _model_named_by(answer) or self._model,
            input_tokens=used["input_tokens"],
            output_tokens=used["output_tokens"],
            cache_read_tokens=sum(details[name] or 0 for name in details if name.endswith("cache_read")),
            cache_write_tokens=sum(details[name] or 0 for name in details if _counts_cache_writes(name)),
        )
        return one_call(used["input_tokens"], used["output_tokens"], cost)


def _counts_cache_writes(name: str) -> bool:
    """Anthropic's are counted either together or by how long they last."""
    return name.endswith("cache_creation") or name.startswith("ephemeral_")


def _model_named_by(message: BaseMessage) -> str | None:
    return message.response_metadata.get("model_name")


def _own_tools(step: RunningStep, request: ModelRequest[Any]) -> list[dict[str, Any]]:
    taken = {getattr(tool, "name", None) for tool in request.tools}
    return [
        convert_to_openai_tool(
            {"name": tool.tool_name, "description": tool.description, "parameters": tool.parameters()}
        )
        for tool in own_tools_for(step, has_tools=bool(request.tools))
        if tool.tool_name not in taken
    ]


def _with_view(messages: list[AnyMessage], view: str) -> list[AnyMessage]:
    """The view opens the first user turn. The agent's own history stays as it is."""
    prompts = [index for index, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if not view or any(holds_text(messages[index].content, view) for index in prompts):
        return messages
    if not prompts:
        return [*messages, HumanMessage(view)]
    first = messages[prompts[0]]
    told = first.model_copy(update={"content": opened_by(first.content, view)})
    return [told if message is first else message for message in messages]


def _head(request: ModelRequest[Any], settings: dict[str, Any]) -> dict[str, Any]:
    asked = {name: value for name, value in settings.items() if name not in _NO_PART_OF_THE_QUESTION}
    head = {
        **mask_secrets(as_json(asked)),
        "system": request.system_message.content if request.system_message else None,
        "tools": [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools],
        "tool_choice": request.tool_choice,
        "response_schemas": [json_schema for _, json_schema in _schemas(request.response_format)],
    }
    return {name: as_json(value) for name, value in head.items() if value not in (None, [], {})}


def _schemas(response_format: Any) -> list[tuple[Any, Any]]:
    """Each type that a structured response may have, with its JSON schema."""
    if response_format is None:
        return []
    is_strategy = isinstance(response_format, AutoStrategy | ProviderStrategy | ToolStrategy)
    schema = response_format.schema if is_strategy else response_format
    # This strategy takes a union apart, whichever one the agent uses.
    return [(spec.schema, spec.json_schema) for spec in ToolStrategy(schema).schema_specs]
