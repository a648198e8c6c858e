"""pydantic-ai's requests and answers as JSON, in the form that `told` gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings, merge_model_settings
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import digest_text

# Format 1's keys are digests of this form, so what it leaves out must not change.
_UNSENT_FIELDS = frozenset({"timestamp", "metadata", "retry", "answered_by", "ui_visibility"})
_UNSENT_SETTINGS = frozenset({"timeout", "max_retries"})


def message_json(message: ModelMessage) -> dict[str, Any]:
    """A whole message, with tools' results in the form that a model is shown."""
    dumped: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python(
        [message], mode="json", by_alias=True, fallback=repr
    )
    return dumped[0]


def response_from(stored: dict[str, Any]) -> ModelResponse:
    [response] = ModelMessagesTypeAdapter.validate_python([stored])
    assert isinstance(response, ModelResponse)
    return response


def sent_message(message: ModelMessage) -> dict[str, Any]:
    """A message without its clocks and bookkeeping, and with each file named by its digest."""
    whole = message_json(message)
    parts = [
        {name: value for name, value in part.items() if name not in _UNSENT_FIELDS and value is not None}
        for part in whole["parts"]
    ]
    kept = {name: whole[name] for name in ("kind", "instructions", "provider_response_id") if whole.get(name)}
    return {**kept, "parts": _without_files(parts)}


def request_head(
    model: Model, settings: ModelSettings | None, parameters: ModelRequestParameters
) -> dict[str, Any]:
    """All of a request but its messages."""
    chosen: dict[str, Any] = dict(merge_model_settings(model.settings, settings) or {})
    fields = {
        **vars(parameters),
        "function_tools": [replace(tool, metadata=None) for tool in parameters.function_tools],
        "output_tools": [replace(tool, metadata=None) for tool in parameters.output_tools],
    }
    return {
        "model": model.model_id,
        "settings": plain_json({name: chosen[name] for name in sorted(chosen.keys() - _UNSENT_SETTINGS)}),
        "parameters": plain_json({name: value for name, value in fields.items() if value and name[0] != "_"}),
    }


def plain_json(fields: dict[str, Any]) -> Any:
    """JSON that is the same in every process, which a set's order and an object's `repr` are not."""
    ordered = {
        name: sorted(value, key=str) if isinstance(value, set | frozenset) else value
        for name, value in fields.items()
    }
    return to_jsonable_python(ordered, exclude_none=True, fallback=lambda value: type(value).__name__)


def _without_files(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_files(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "binary" and isinstance(value.get("data"), str):
        return {**value, "data": f"(a file with the digest {digest_text(value['data'])})"}
    return {name: _without_files(item) for name, item in value.items()}
