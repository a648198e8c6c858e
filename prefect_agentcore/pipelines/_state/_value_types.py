"""Reading stored JSON back into the type that it was written from."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from prefect_agentcore._common import first_names, is_same_data, one_line, shorten
from prefect_agentcore.pipelines._state._json_values import to_json

_Layout = dict[str, str | None]
"""The keys under which a model is stored, each with its field's name, or None if it is computed."""

_CHANGES_KEYS = ("validation_alias", "serialization_alias", "serialization_exclude", "computed_fields")
_MAX_PROBLEMS = 3
_MAX_PROBLEM_CHARS = 200


class ValueType:
    """An annotation that JSON is validated against.

    Plain validation looks for a field under its alias, and silently takes the default if a model was stored
    under other keys. This knows the keys under which the state and the flow's parameters store one.
    """

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        """Raises `NameError` or `PydanticUserError` if JSON cannot be read into the type."""
        adapter: TypeAdapter[Any] = TypeAdapter(self.annotation)
        adapter.rebuild()
        return adapter

    @cached_property
    def classes(self) -> list[type]:
        """The models, dataclasses and enums in it, at any depth."""
        found = (node.get("cls") for node in _nodes(self.adapter.core_schema))
        return list(dict.fromkeys(each for each in found if isinstance(each, type)))

    @cached_property
    def changes_keys(self) -> bool:
        """Whether a field in it has an alias, is left out or is computed."""
        return any(node.get(name) for node in _nodes(self.adapter.core_schema) for name in _CHANGES_KEYS)

    @cached_property
    def is_strict(self) -> bool:
        """Whether a part of it may take JSON's form of a value only from JSON text, and not from a dict."""
        nodes = _nodes(self.adapter.core_schema)
        return any(node.get("strict") or node.get("config", {}).get("strict") for node in nodes)

    @property
    def has_secret(self) -> bool:
        parts = [*self.classes, *_parts(self.annotation)]
        return any(hasattr(part, "get_secret_value") for part in parts)

    def read(self, stored: Any, *, by_alias: bool = False) -> Any:
        """A new value of this type. Raises `ValidationError`.

        Args:
            by_alias: Whether models were stored as a flow's parameters are, and not as in the state.
        """
        if self.changes_keys:
            # Data that no model wrote may look like this too, so the result must be stored as the same again.
            with suppress(ValueError):
                models = [each for each in self.classes if issubclass(each, BaseModel)]
                layouts = sorted((_layout(model, by_alias) for model in models), key=len, reverse=True)
                text = json.dumps(_by_field_name(stored, layouts))
                value = self.adapter.validate_json(text, by_name=True, by_alias=False)
                again = to_jsonable_python(value) if by_alias else to_json(value, "")
                if _unordered(again) == _unordered(stored):
                    return value
        return self.adapter.validate_json(json.dumps(stored), by_name=True, by_alias=True)

    def reads_back(self, value: object, stored: Any, *, by_alias: bool = False) -> bool:
        """Whether `read` gives the value that was stored."""
        try:
            return is_same_data(value, self.read(stored, by_alias=by_alias))
        except Exception:  # A validator may raise anything.
            return False

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueType, (self.annotation,)  # Another process builds its own validator.


def parameter_type(function: Callable[..., Any], parameter: inspect.Parameter) -> ValueType:
    """It is resolved by itself, since other annotations may be imported only for a type checker."""
    if parameter.annotation is inspect.Parameter.empty:
        return ValueType(Any)
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    names = getattr(function, "__globals__", None) or getattr(type(function).__call__, "__globals__", {})
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    value_type = ValueType(get_type_hints(holder, names, include_extras=True)["value"])
    _ = value_type.adapter
    return value_type


def first_problems(error: ValidationError, root: str) -> str:
    """Which fields are wrong, and how. `root` is what the whole value is called."""
    problems = []
    for problem in error.errors():
        place = root + "".join(f"[{part!r}]" for part in problem["loc"])
        problems.append(shorten(one_line(f"{place}: {problem['msg']}"), _MAX_PROBLEM_CHARS).rstrip("."))
    return first_names(problems, _MAX_PROBLEMS)


def _nodes(schema: object) -> Iterator[Mapping[str, Any]]:
    """The parts of a pydantic core schema."""
    if isinstance(schema, dict):
        is_node = isinstance(schema.get("type"), str)  # Otherwise it holds fields, under any names.
        if is_node:
            yield schema
        for name, part in schema.items():
            if not (is_node and name in ("default", "metadata")):
                yield from _nodes(part)
    elif isinstance(schema, list | tuple):
        for part in schema:
            yield from _nodes(part)


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _layout(model: type[BaseModel], by_alias: bool) -> _Layout:
    uses_aliases = by_alias or model.model_config.get("serialize_by_alias", False)
    layout: _Layout = {}
    for name, field in model.model_fields.items():
        if not field.exclude:
            layout[(uses_aliases and field.serialization_alias) or name] = name
    for name, computed in model.model_computed_fields.items():
        layout[(uses_aliases and computed.alias) or name] = None
    return layout


def _by_field_name(stored: Any, layouts: list[_Layout]) -> Any:
    """A dict is taken for the first model whose keys it has."""
    if isinstance(stored, list):
        return [_by_field_name(item, layouts) for item in stored]
    if not isinstance(stored, dict):
        return stored
    layout = next((each for each in layouts if each.keys() <= stored.keys()), {})
    renamed = ((layout.get(key, key), item) for key, item in stored.items())
    return {name: _by_field_name(item, layouts) for name, item in renamed if name is not None}


def _unordered(stored: Any) -> Any:
    """A set is stored as a list, in an order that differs from one process to the next."""
    if isinstance(stored, list):
        return sorted(map(_unordered, stored), key=repr)
    if isinstance(stored, dict):
        return {key: _unordered(stored[key]) for key in sorted(stored)}
    return stored
