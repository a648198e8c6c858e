"""What a callable holds when it is declared: functions, immutable values, and other objects."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from types import FunctionType, MappingProxyType, MethodType
from typing import Any

from pydantic import BaseModel

from prefect_agentcore._common import digest
from prefect_agentcore._sources._origins import is_project_code
from prefect_agentcore._sources._project import home_of, portable

_MAX_DEPTH = 8
_PLAIN = (
    *(bytes, int, float, complex, range, type(None), enum.Enum, decimal.Decimal, fractions.Fraction),
    *(datetime.date, datetime.time, datetime.timedelta, uuid.UUID),
)
_WITHOUT_CODE = (*_PLAIN, str, PurePath, re.Pattern, tuple, frozenset, MappingProxyType)


class Closure:
    """The callables of one declaration, taken apart. It is made at once, since running may change them.

    Attributes:
        functions: The project's functions among them and within them.
        values: The digests of the immutable values, by the variable that holds each.
        objects: The classes and the instances, which may lead to more code. By the variable too.
    """

    def __init__(self, *callables: object) -> None:
        self.functions: list[FunctionType] = []
        self.values: list[tuple[str, str]] = []
        self.objects: list[tuple[str, object]] = []
        self._seen: dict[int, object] = {}
        self._immutable: list[tuple[str, object]] = []
        for each in filter(None, callables):
            self._take_apart("", each, 0)
        self.home = home_of(self.functions[0].__code__.co_filename if self.functions else "")
        for name, value in self._immutable:
            self.values.append((name, digest(self._described(value, 0))))
        del self._seen, self._immutable

    def _take_apart(self, name: str, thing: object, depth: int) -> None:
        if depth and _is_immutable(thing):
            self._immutable.append((name, thing))
        if depth and not (_is_made_of_code(thing) or issubclass(type(thing), _WITHOUT_CODE)):
            self.objects.append((name, thing))
        if depth > _MAX_DEPTH or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and is_project_code(thing.__code__.co_filename):
            self.functions.append(thing)
        for part_name, part in _parts(name, thing, is_declared=depth == 0):
            self._take_apart(part_name, part, depth + 1)

    def _described(self, value: object, depth: int) -> object:
        """JSON that differs where the values do. What may change as the program runs is left out."""
        if isinstance(value, _PLAIN):
            return ascii(value)
        if isinstance(value, str | PurePath):
            return portable(str(value), self.home)
        if isinstance(value, re.Pattern):
            return [ascii(value.pattern), value.flags]
        if isinstance(value, type):
            return value.__qualname__
        if depth > _MAX_DEPTH or not (depth == 0 or _is_immutable(value)):
            return None
        parts = [[name, self._described(part, depth + 1)] for name, part in _fields(value)]
        if isinstance(value, frozenset):
            return sorted(digest(part) for _, part in parts)
        return [type(value).__qualname__, parts]


def _is_immutable(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, (*_WITHOUT_CODE, type)):
        return True
    if issubclass(kind, BaseModel):
        return bool(kind.model_config.get("frozen"))
    return bool(getattr(getattr(kind, "__dataclass_params__", None), "frozen", False))


def _is_made_of_code(thing: object) -> bool:
    return issubclass(type(thing), FunctionType | MethodType | functools.partial)


def _fields(value: Any) -> list[tuple[str, object]]:
    """The parts of an immutable value."""
    if isinstance(value, tuple | frozenset):
        return [("", item) for item in value]
    if isinstance(value, MappingProxyType):
        return [(ascii(key), item) for key, item in value.items()]
    if isinstance(value, BaseModel):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return []


def _parts(name: str, thing: object, *, is_declared: bool) -> Iterator[tuple[str, object]]:
    """What a callable holds, and what is mutable or callable within an immutable value."""
    if isinstance(thing, functools.partial):
        yield from [(name, thing.func), *(("its arguments", each) for each in thing.args)]
        yield from thing.keywords.items()
    elif isinstance(thing, MethodType):
        yield from [(name, thing.__func__), ("self", thing.__self__), *_attributes(thing.__self__)]
    elif isinstance(thing, FunctionType):
        variables = _variables(thing)
        if is_project_code(thing.__code__.co_filename):
            yield from variables
        else:  # A library's wrapper matters for the function that it wraps.
            yield from ((name, value) for _, value in variables if _is_made_of_code(value))
    elif is_declared:
        yield from [(name, type(thing).__call__), ("self", thing), *_attributes(thing)]
    elif _is_immutable(thing):
        for _, part in _fields(thing):
            if not isinstance(part, (*_PLAIN, str)):
                yield name, part


def _variables(function: FunctionType) -> list[tuple[str, object]]:
    """Defaults are left out, since the function's source says where they come from."""
    variables = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A name that is not bound yet.
            variables.append((name, cell.cell_contents))
    return variables


def _attributes(owner: object) -> list[tuple[str, object]]:
    if isinstance(owner, type):
        return []
    return [(f"self.{name}", value) for name, value in getattr(owner, "__dict__", {}).items()]
