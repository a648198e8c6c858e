"""The SDK's requests, translated for the call log."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    ItemHelpers,
    Model,
    ModelBehaviorError,
    ModelSettings,
    ModelTracing,
    Tool,
)

from prefect_agentcore.agents import ModelCall, RunningStep, as_json, holds_text, opened_by, usage_in
from prefect_agentcore.openai_agents._answers import Answer, stored_usage, text_of
from prefect_agentcore.openai_agents._run_config import run_config
from prefect_agentcore.openai_agents._tools import Invoker
from prefect_agentcore.permissions import mask_secrets
from prefect_agentcore.runs import Usage

_NO_PART_OF_THE_QUESTION = ("extra_headers", "extra_query", "retry", "timeout", "preserve_raw_usage")


@dataclass
class Request:
    """The parameters of `Model.get_response`."""

    system_instructions: str | None
    input: str | list[Any]
    model_settings: ModelSettings
    tools: list[Tool]
    output_schema: AgentOutputSchemaBase | None
    handoffs: list[Handoff[Any, Any]]
    tracing: ModelTracing
    previous_response_id: str | None = None
    conversation_id: str | None = None
    prompt: Any = None

    def items(self) -> list[Any]:
        return ItemHelpers.input_to_new_input_list(self.input)

    def tell_tools(self, answer: Answer, *, answer_id: str) -> None:
        """The SDK tells a tool neither which answer calls it, nor what was said before."""
        conversation = [*self.items(), *answer["output"]]
        for tool in self.tools:
            if isinstance(tool, FunctionTool) and isinstance(tool.on_invoke_tool, Invoker):
                tool.on_invoke_tool.note_answer(answer_id, conversation)


class RecordedRequest:
    """One request of an agent in a step. `request` is what to send: it has the step's view."""

    def __init__(self, step: RunningStep, model: Model, request: Request, *, fresh_on_retry: bool) -> None:
        self._untold = request
        self.request = replace(request, input=_with_view(request.items(), step.view.prompt))
        self._model = str(getattr(model, "model", type(model).__name__))
        self._address = str(getattr(getattr(model, "_client", model), "base_url", None) or "")
        self._has_ended = False
        self._call = ModelCall(
            step,
            "openai-responses",
            model=self._model,
            head=_head(request),
            messages=as_json(self.request.input),
            address=self._address,
            fresh_on_retry=fresh_on_retry,
        )

    async def replay(self) -> Answer | None:
        answer: Answer | None = await self._call.areplay()
        if answer is not None:
            self._untold.tell_tools(answer, answer_id=self._call.answer_id)
        return answer

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around the request. If that fails, what it used is billed."""
        try:
            yield
        except BaseException as error:
            if not self._has_ended:
                used = error._terminal_usage if isinstance(error, ModelBehaviorError) else None
                self._call.failed(self._usage({"usage": stored_usage(used)}) if used else None)
            raise

    def answered(self, answer: Answer) -> None:
        """Store and bill it. This waits for the store."""
        self._has_ended = True
        if not self._is_of_use(answer):  # Replayed, it would fail every retry too.
            self._call.failed(self._usage(answer))
            return
        self._call.answered(answer, self._usage(answer))
        self._untold.tell_tools(answer, answer_id=self._call.answer_id)

    def _usage(self, answer: Answer) -> Usage:
        # LiteLLM's names start with the provider.
        named = {"model": self._model.rpartition("/")[2], "usage": answer["usage"]}
        return usage_in("openai-responses", named, model=self._model, address=self._address)

    def _is_of_use(self, answer: Answer) -> bool:
        """Whether the agent can go on from it."""
        request = self.request
        if answer.get("status") == "incomplete":
            return False
        called = {item["name"] for item in answer["output"] if item["type"] == "function_call"}
        if called:
            known = {tool.name for tool in request.tools} | {each.tool_name for each in request.handoffs}
            return called <= known or run_config().tool_not_found_behavior != "raise_error"
        if request.output_schema and not request.output_schema.is_plain_text() and (text := text_of(answer)):
            try:
                request.output_schema.validate_json(text)
            except ModelBehaviorError:
                return False
        return True


def _with_view(items: list[Any], view: str) -> list[Any]:
    """The view opens the first user turn. With none, the provider holds the conversation, view included."""
    prompts = [item for item in items if item.get("role") == "user"]
    if not view or not prompts or any(holds_text(prompt["content"], view) for prompt in prompts):
        return items
    told = {**prompts[0], "content": opened_by(prompts[0]["content"], view, text_type="input_text")}
    return [told if item is prompts[0] else item for item in items]


def _head(request: Request) -> dict[str, Any]:
    settings = as_json(vars(request.model_settings))
    for name in _NO_PART_OF_THE_QUESTION:
        del settings[name]
    if settings["extra_args"]:  # The SDK makes one up for each run.
        settings["extra_args"].pop("prompt_cache_key", None)
    handoffs = [
        {"name": each.tool_name, "description": each.tool_description, "parameters": each.input_json_schema}
        for each in request.handoffs
    ]
    schema = request.output_schema
    head = {
        **mask_secrets({name: value for name, value in settings.items() if not name.startswith("_")}),
        "instructions": request.system_instructions,
        "tools": [*map(_declared, request.tools), *handoffs],
        "output_schema": schema.json_schema() if schema and not schema.is_plain_text() else None,
        "previous_response_id": request.previous_response_id,
        "conversation": request.conversation_id,
        "prompt": request.prompt,
    }
    return {name: as_json(value) for name, value in head.items() if value not in (None, [], {})}


def _declared(tool: Tool) -> dict[str, Any]:
    if isinstance(tool, FunctionTool):
        return {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
    return {"name": tool.name, "options": mask_secrets(as_json(vars(tool)))}
