"""The types of a pipeline's own parameters, where Prefect's validation alone would lose something."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, ValidationError

from prefect_agentcore.pipelines._state import ValueType, parameter_type


def parameter_types(function: Callable[..., Any]) -> dict[str, ValueType]:
    """Of those that JSON can be read into. The others are left to Prefect."""
    types = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            with suppress(NameError, PydanticUserError, TypeError, AttributeError, SyntaxError):
                types[name] = parameter_type(function, parameter)
    return types


def with_models_read(
    function: Callable[..., Any], values: Mapping[str, Any], *, by_alias: bool = False
) -> dict[str, Any]:
    """Arguments from the state or a run's record, with a model in place of JSON that could be misread."""
    read = dict(values)
    stored = {name for name, value in values.items() if isinstance(value, dict | list) and _is_data(value)}
    for name, value_type in parameter_types(function).items() if stored else ():
        if name in stored and (value_type.changes_keys or value_type.is_strict):
            with suppress(ValidationError):  # Prefect says what is wrong with it.
                read[name] = value_type.read(values[name], by_alias=by_alias)
    return read


def _is_data(value: object) -> bool:
    """Whether it is JSON, without a reference to a block."""
    if isinstance(value, dict):
        return "$ref" not in value and all(map(_is_data, value.values()))
    if isinstance(value, list):
        return all(map(_is_data, value))
    return isinstance(value, str | int | float | None)
