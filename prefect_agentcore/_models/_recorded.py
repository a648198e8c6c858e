"""A pydantic-ai model whose calls go through a step's call log: replayed, capped, stored and billed."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequestAttempt, ModelResponse
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings, merge_model_settings
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import Secrets, digest, digest_text
from prefect_agentcore.permissions import mask_secrets
from prefect_agentcore.runs import CallLog, Usage, one_call, total

_UNSENT = frozenset({"timestamp", "metadata", "retry", "answered_by", "ui_visibility"})
_TRANSPORT_SETTINGS = frozenset({"timeout", "max_retries"})
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$")
_MIN_SECRET_CHARS = 8


class RecordedModel(WrapperModel):
    """Answers from the call log when it can, and otherwise records what the wrapped model answers.

    Args:
        capped: Whether a call is refused once the run has reached a cap.
        fresh: Whether to ignore earlier answers.
        store_requests: Whether `told` can show what was sent.
        on_answer: Given the key of each answer, new or replayed.
        on_usage: Given what each call used, new or replayed.
    """

    def __init__(
        self,
        wrapped: Model,
        calls: CallLog,
        *,
        capped: bool = True,
        fresh: bool = False,
        store_requests: bool = False,
        on_answer: Callable[[str], None] = lambda key: None,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        super().__init__(wrapped)
        self._calls = calls
        self._capped = capped
        self._fresh = fresh
        self._store_requests = store_requests
        self._on_answer = on_answer
        self._on_usage = on_usage

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        key, response = await self._begin(messages, model_settings, model_request_parameters)
        if response is None:
            try:
                response = await self.wrapped.request(messages, model_settings, model_request_parameters)
            except FallbackExceptionGroup as failures:
                self._bill_rejected(failures)
                raise
            await asyncio.to_thread(self._record, key, response)
        self._on_answer(key)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        parameters = model_request_parameters
        key, response = await self._begin(messages, model_settings, parameters)
        self._on_answer(key)
        if response is not None:
            yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)
            return
        async with self.wrapped.request_stream(messages, model_settings, parameters, run_context) as stream:
            try:
                yield stream
            finally:  # Not on a thread: a cancelled task cannot wait for one.
                response = stream.get()
                self._record(key if response.state == "complete" else None, response)

    async def _begin(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[str, ModelResponse | None]:
        """The call's key, and its earlier answer. Without one, the call may now be paid for."""
        request = _request_json(self.wrapped, messages, settings, parameters)
        key = self._calls.key(digest(self.wrapped.base_url, request))
        if not self._fresh and (call := await asyncio.to_thread(self._calls.replay, key)):
            [response] = ModelMessagesTypeAdapter.validate_python([call.answer])
            assert isinstance(response, ModelResponse)
            self._on_usage(call.usage)
            return key, response
        if self._capped:
            self._calls.check_budget()
        if self._store_requests:
            await asyncio.to_thread(self._calls.record_request, _masked(request))
        return key, None

    def _record(self, key: str | None, response: ModelResponse) -> None:
        answer = messages_json([response])[0] if key else None
        usage = _usage_of(response) + total(map(_usage_of_attempt, response.failed_attempts or ()))
        self._on_usage(usage)
        self._calls.record(key, answer, model=response.model_name or self.model_name, usage=usage)

    def _bill_rejected(self, failures: FallbackExceptionGroup) -> None:
        if (usage := total(map(_usage_of_attempt, failures.attempts))).calls:
            self._on_usage(usage)
            self._calls.record(None, model=self.model_name, usage=usage)


def messages_json(messages: list[ModelMessage]) -> list[dict[str, Any]]:
    """Messages as JSON, with tools' results in the form that a model is shown."""
    dumped: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python(
        messages, mode="json", by_alias=True, fallback=repr
    )
    return dumped


def _usage_of(response: ModelResponse) -> Usage:
    used = response.usage
    try:
        cost = float(response.cost().total_price if used.cost is None else used.cost)
    except (LookupError, ValueError):
        cost = None
    # No real call is free of tokens: the service did not say, or its stream was cut short.
    return one_call(used.input_tokens, used.output_tokens, cost if used.total_tokens else None)


def _usage_of_attempt(attempt: ModelRequestAttempt) -> Usage:
    if (used := attempt.usage) is None:
        return Usage()
    return one_call(used.input_tokens, used.output_tokens, None if used.cost is None else float(used.cost))


def _request_json(
    model: Model,
    messages: list[ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
) -> dict[str, Any]:
    """All that decides an answer, without the clocks and ids that differ between attempts."""
    chosen = merge_model_settings(model.settings, settings) or {}
    unsent = {
        name: [replace(tool, metadata=None) for tool in tools]
        for name, tools in [
            ("function_tools", parameters.function_tools),
            ("output_tools", parameters.output_tools),
        ]
    }
    fields = {**vars(parameters), **unsent}
    return {
        "model": model.model_id,
        "settings": _plain({name: chosen[name] for name in sorted(chosen.keys() - _TRANSPORT_SETTINGS)}),  # type: ignore[literal-required]
        "parameters": _plain({name: value for name, value in fields.items() if value and name[0] != "_"}),
        "messages": [_message_json(message) for message in messages_json(messages)],
    }


def _message_json(message: dict[str, Any]) -> dict[str, Any]:
    parts = [
        {name: value for name, value in part.items() if name not in _UNSENT and value is not None}
        for part in message["parts"]
    ]
    kept = {
        name: message[name] for name in ("kind", "instructions", "provider_response_id") if message.get(name)
    }
    return {**kept, "parts": _without_files(parts)}


def _without_files(value: Any) -> Any:
    """A file is named by its digest, or every later request would store it again."""
    if isinstance(value, list):
        return [*map(_without_files, value)]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "binary" and isinstance(value.get("data"), str):
        return {**value, "data": f"(a file with the digest {digest_text(value['data'])})"}
    return {name: _without_files(item) for name, item in value.items()}


def _plain(fields: dict[str, Any]) -> Any:
    """JSON that is the same in every process, which a set's order and an object's `repr` are not."""
    ordered = {
        name: sorted(value, key=str) if isinstance(value, set | frozenset) else value
        for name, value in fields.items()
    }
    return to_jsonable_python(ordered, exclude_none=True, fallback=lambda value: type(value).__name__)


def _masked(request: dict[str, Any]) -> Any:
    """Messages lose only what is known to be secret: masking by shape would rewrite the code in them."""
    keys = {
        value
        for name, value in os.environ.items()
        if _SECRET_VARIABLE.search(name) and len(value) >= _MIN_SECRET_CHARS
    }
    known = Secrets(tuple(sorted(keys, key=len, reverse=True)))
    return known.mask_json({**request, "settings": mask_secrets(request["settings"])})
