"""A durable function's arguments and its result, as JSON."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import InvalidInputError, is_same_data, one_line, shorten

_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
_MAX_CAUSE_CHARS = 300


class DurableValues:
    """Converts what one function is given and gives, or says why it cannot."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        self._signature = inspect.signature(function)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Those that were passed, by name. A default belongs to the code."""
        _ = self._result_type  # A bad annotation, too, is refused before the call.
        arguments = {}
        for name, value in self._signature.bind(*args, **kwargs).arguments.items():
            try:
                arguments[name] = json.loads(json.dumps(_ANYTHING.dump_python(value), default=_plain))
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidInputError(
                    f"{self._name}() is durable, and its argument {name!r} is not JSON: {_cause(error)}. "
                    "Pass plain data or a pydantic model, and let the function find any client by itself."
                ) from None
        return arguments

    def to_stored(self, result: Any) -> Any:
        """Refuses a result that a replay would give back as something else."""
        try:
            stored = json.loads(
                self._result_type.dump_json(result, by_alias=True, round_trip=True, warnings=False)
            )
            is_kept = is_same_data(result, self._restored(stored))
        except (TypeError, ValueError, RecursionError) as error:
            problem = _cause(error)
        else:
            if is_kept:
                return stored
            problem = "it would come back from JSON as something else"
        raise InvalidInputError(
            f"{self._name}() is durable, and has run, but its result, of type {type(result).__name__}, "
            f"cannot be stored: {problem}. Return JSON, or give the function a return annotation that fits."
        )

    def from_stored(self, stored: Any) -> Any:
        try:
            return self._restored(stored)
        except ValueError as error:
            raise InvalidInputError(
                f"The stored result of {self._name}() does not fit its return annotation any more: "
                f"{_cause(error)}. Change the annotation back, or rerun the step to make the call anew."
            ) from None

    def _restored(self, stored: Any) -> Any:
        return self._result_type.validate_json(json.dumps(stored))

    @cached_property
    def _result_type(self) -> TypeAdapter[Any]:
        """Made at the first call, since the annotation may name a class further down in its module."""
        if self._signature.return_annotation is inspect.Signature.empty:
            return _ANYTHING
        # By itself: those of the parameters may be imported only for a type checker.
        holder = SimpleNamespace(__annotations__={"return": self._signature.return_annotation})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            return TypeAdapter(get_type_hints(holder, names, include_extras=True)["return"])
        except (NameError, PydanticUserError) as error:
            raise InvalidInputError(
                f"{self._name}() is durable, and its return annotation is no type that JSON can be read "
                f"into: {_cause(error)}. Use plain data, a dataclass or a pydantic model."
            ) from None


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):  # Their order differs from one process to the next.
        return sorted(value, key=repr)
    if isinstance(value, Iterator):
        raise TypeError("reading an iterator would use it up")
    return to_jsonable_python(value, bytes_mode="base64")


def _cause(error: Exception) -> str:
    return shorten(one_line(str(error).partition("For further information")[0]).strip(" ."), _MAX_CAUSE_CHARS)
