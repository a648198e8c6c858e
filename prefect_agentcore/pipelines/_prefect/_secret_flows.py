"""The flow of a pipeline that takes a secret."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prefect import Flow
from pydantic import ValidationError

from prefect_agentcore._common import holds_secret
from prefect_agentcore.pipelines._declare import parameter_types
from prefect_agentcore.pipelines._state import ValueType


class SecretFlow(Flow[..., Any]):
    """Wraps a secret that is given as text, since Prefect stores parameters before it validates them.

    It does so in the call alone. A flow run that is sent elsewhere needs the value that Prefect stores.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.should_validate_parameters:
            types = secret_types(self.fn)
            positional = dict(zip(_positional_names(self.fn), args, strict=False))
            wrapped = [_wrapped(value, types.get(name)) for name, value in positional.items()]
            args = (*wrapped, *args[len(wrapped) :])
            kwargs = {name: _wrapped(value, types.get(name)) for name, value in kwargs.items()}
        return super().__call__(*args, **kwargs)

    def with_options(self, **options: Any) -> Flow[..., Any]:
        copy = super().with_options(**options)
        copy.__class__ = type(self)  # Prefect always makes a plain `Flow`.
        return copy


def secret_types(function: Callable[..., Any]) -> dict[str, ValueType]:
    return {name: each for name, each in parameter_types(function).items() if each.has_secret}


def _positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]


def _wrapped(value: object, value_type: ValueType | None) -> object:
    """Anything that does not become a secret is left to Prefect, such as a future or a block's reference."""
    if value_type is not None:
        with suppress(ValidationError):
            checked = value_type.adapter.validate_python(value)
            if holds_secret(checked):
                return checked
    return value
