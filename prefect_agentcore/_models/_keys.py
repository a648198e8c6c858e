"""What a request asks: the part of it that decides the answer, and so its key.

The fields that count are listed by name. So a field that a later pydantic-ai adds for its own
bookkeeping changes no key, and neither do ids, clocks, credentials or time-outs.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_ai.models import ModelRequestParameters

from prefect_agentcore._common import digest_text
from prefect_agentcore._models._json import plain_json
from prefect_agentcore.permissions import mask_secrets

_PART_FIELDS = frozenset(
    {"part_kind", "content", "tool_name", "args", "outcome"}
    | {"signature", "encrypted_content", "speaker", "transcript", "audio"}
    | {"tools_added", "loaded", "unloaded", "settings", "instructions"}
)
_ITEM_FIELDS = frozenset(
    {"kind", "content", "value", "data", "url", "file_id", "media_type", "vendor_metadata"}
)
_TOOL_FIELDS = ("name", "description", "parameters_json_schema", "strict", "defer_loading")
_OUTPUT_FIELDS = ("name", "description", "json_schema", "strict")
_PARAMETERS = (
    *("output_mode", "prompted_output_template", "allow_text_output", "allow_image_output"),
    *("thinking", "revealed_tool_names"),
)
_CLOCK_SETTINGS = frozenset({"request_timeout"})


def asked_by_message(sent: Mapping[str, Any]) -> str:
    """A digest of what one message says. It takes the form that `sent_message` gives."""
    parts = []
    for part in sent["parts"]:
        said = _only(part, _PART_FIELDS)
        if part["part_kind"] == "compaction" and not said.keys() & {"content", "encrypted_content"}:
            said["held_elsewhere"] = [part.get("id"), part.get("provider_details")]
        if "content" in said:
            said["content"] = _content(said["content"], are_items=part["part_kind"] == "user-prompt")
        parts.append(said)
    return _digest([sent["kind"], sent.get("instructions"), parts])


def asked_by_head(head: Mapping[str, Any], parameters: ModelRequestParameters, base_url: str | None) -> str:
    """A digest of all that a request asks beside its messages. `head` is what `request_head` gives."""
    settings = {name: value for name, value in head["settings"].items() if name not in _CLOCK_SETTINGS}
    if "extra_headers" in settings:
        settings["extra_headers"] = mask_secrets(settings["extra_headers"])
    tools = []
    for tool in (*parameters.function_tools, *parameters.output_tools):
        returns = tool.return_schema if tool.include_return_schema else None
        tools.append([*(getattr(tool, name) for name in _TOOL_FIELDS), returns])
    output = parameters.output_object
    asked = {
        **{name: getattr(parameters, name) for name in _PARAMETERS},
        "instructions": [part.content for part in parameters.instruction_parts or ()],
        "tools": tools,
        "native_tools": [[tool.kind, _options(tool)] for tool in parameters.native_tools],
        "output": output and [getattr(output, name) for name in _OUTPUT_FIELDS],
    }
    return _digest([head["model"], base_url, settings, plain_json(asked)])


def _content(value: Any, *, are_items: bool) -> Any:
    """Without the bookkeeping of pydantic-ai's own items: those of a prompt, and files in a tool's result."""
    if isinstance(value, list):
        return [_content(item, are_items=are_items) for item in value]
    if isinstance(value, dict) and (are_items or value.keys() >= {"kind", "media_type", "identifier"}):
        return _only(value, _ITEM_FIELDS)
    return value


def _only(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: fields[name] for name in sorted(fields) if name in names and fields[name] is not None}


def _options(native_tool: Any) -> dict[str, Any]:
    """Those that were set. Each kind of tool has its own, and gains more."""
    values = {
        field.name: (getattr(native_tool, field.name), field.default)
        for field in dataclasses.fields(native_tool)
    }
    chosen = {name: value for name, (value, default) in sorted(values.items()) if value != default}
    masked: dict[str, Any] = mask_secrets(plain_json(chosen))
    return masked


def _digest(value: Any) -> str:
    return digest_text(json.dumps(value))
