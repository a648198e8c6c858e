"""The arguments of a tool call that the model left out, kept the same in every attempt.

A default may be random, or the time. Made anew after each resume, it would make another call than the
one that was judged or approved.
"""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import digest
from prefect_agentcore.agents._running_step import RunningStep

_LEFT_OUT: Any = object()
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


def with_first_defaults(
    step: RunningStep, key: str, arguments: dict[str, Any], sent: Mapping[str, Any]
) -> dict[str, Any]:
    """The validated `arguments` of the call named `key`, with the defaults that they first had.

    Args:
        sent: The arguments as the model sent them.
    """
    defaults_key = digest("defaults", key)
    earlier = step.calls.find(defaults_key)
    first: dict[str, Any] = earlier.answer if earlier else {}
    seen: dict[str, Any] = {}

    def as_at_first(path: str, value: object) -> object:
        seen[path] = stable_json(value)
        if path in first and first[path] != seen[path]:
            with suppress(ValidationError, PydanticUserError):  # The tool has changed, and so has the call.
                return TypeAdapter(type(value)).validate_python(first[path])
        return value

    kept: dict[str, Any] = _map_defaults(arguments, sent, "", as_at_first)
    if seen and earlier is None and not step.calls.secrets.occur_in(seen):
        step.calls.record(defaults_key, seen, volatile=True, urgent=False)
    return kept


def stable_json(value: object) -> Any:
    """A validated value as JSON. Sets are sorted, so that a call has one fingerprint in every process."""

    def plain(part: object) -> object:
        if isinstance(part, set | frozenset):
            return sorted(part, key=repr)
        return to_jsonable_python(part, fallback=repr)

    return json.loads(json.dumps(_ANYTHING.dump_python(value), default=plain))


def _map_defaults(value: Any, sent: Any, path: str, change: Callable[[str, object], object]) -> Any:
    """`value`, or a copy of it, with `change` applied to each plain value that was not sent."""
    parts = _parts(value, sent)
    if parts is None:
        return change(path, value) if sent is _LEFT_OUT else value
    changed = {}
    for name, (part, sent_part) in parts.items():
        new = _map_defaults(part, sent_part, f"{path}[{name!r}]", change)
        if new is not part:
            changed[name] = new
    return _with_parts(value, changed) if changed else value


def _parts(value: Any, sent: Any) -> dict[Any, tuple[Any, Any]] | None:
    """Each part of a container, with what was sent for it. None for a plain value."""

    def sent_for(name: object, otherwise: object = _LEFT_OUT) -> Any:
        if isinstance(sent, Mapping):
            return sent.get(name, otherwise)
        return sent  # It was left out, or a validator made the parts from what was sent.

    if isinstance(value, BaseModel):
        # A field may have been sent under an alias, so the model is asked.
        given = value.model_fields_set
        return {name: (part, sent_for(name, None) if name in given else _LEFT_OUT) for name, part in value}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            field.name: (getattr(value, field.name), sent_for(field.name))
            for field in dataclasses.fields(value)
        }
    if isinstance(value, dict):
        return {name: (part, sent_for(name)) for name, part in value.items()}
    if type(value) in (list, tuple):
        if not (isinstance(sent, list) and len(sent) == len(value)):
            sent = [_LEFT_OUT if sent is _LEFT_OUT else None] * len(value)
        return dict(enumerate(zip(value, sent, strict=True)))
    return None


def _with_parts(value: Any, changed: dict[Any, Any]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(changed.get(index, item) for index, item in enumerate(value))
    new = copy.copy(value)
    if isinstance(new, dict):
        new.update(changed)
    else:
        for name, part in changed.items():
            object.__setattr__(new, name, part)  # It may be frozen.
    return new
