"""Digests of immutable values, which are the same in every process and wherever the project lies."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import fractions
import re
import uuid
from pathlib import PurePath
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel

from prefect_agentcore._common import digest
from prefect_agentcore._sources._project import portable

_MAX_DEPTH = 8
_MOMENTS = (datetime.date, datetime.time, uuid.UUID)
_SCALARS = (
    *(bytes, int, float, complex, range, type(None), enum.Enum, decimal.Decimal, fractions.Fraction),
    *(datetime.timedelta, *_MOMENTS),
)
_LEAST_TIMESTAMP = 1e9

PLAIN = (*_SCALARS, str, PurePath, re.Pattern)
"""They hold no other object."""
COLLECTIONS = (tuple, frozenset, MappingProxyType)


@dataclasses.dataclass(frozen=True)
class Value:
    """An immutable value.

    Attributes:
        steady: Its digest without the times and ids in it, for where a clock or chance made those.
        says_all: False if it holds any of those, or anything mutable.
    """

    digest: str
    steady: str
    says_all: bool


def value_of(value: object, home: str) -> Value:
    whole, steady = _Description(home, with_moments=True), _Description(home, with_moments=False)
    return Value(digest(whole.of(value)), digest(steady.of(value)), says_all=steady.is_whole)


def is_immutable(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, (*PLAIN, *COLLECTIONS, type)):
        return True
    if issubclass(kind, BaseModel):
        return bool(kind.model_config.get("frozen"))
    return bool(getattr(getattr(kind, "__dataclass_params__", None), "frozen", False))


def is_bookkeeping(value: Any) -> bool:
    """Whether it is a list, set or dict of at most flags and counts, as one that only collects things is."""
    if not issubclass(type(value), list | set | dict):
        return False
    return all(type(item) in (bool, int) for item in (value.values() if isinstance(value, dict) else value))


def fields_of(value: Any) -> list[tuple[str, object]]:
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


class _Description:
    """Turns a value into JSON. What may change as the program runs is left out."""

    def __init__(self, home: str, *, with_moments: bool) -> None:
        self.is_whole = True
        self._home = home
        self._with_moments = with_moments

    def of(self, value: object, depth: int = 0) -> object:
        if depth > _MAX_DEPTH or not is_immutable(value) or (_is_moment(value) and not self._with_moments):
            self.is_whole = False
            return None
        if isinstance(value, _SCALARS):
            return ascii(value)
        if isinstance(value, str | PurePath):
            return portable(str(value), self._home)
        if isinstance(value, re.Pattern):
            return [ascii(value.pattern), value.flags]
        if isinstance(value, type):
            return value.__qualname__
        parts = [[name, self.of(part, depth + 1)] for name, part in fields_of(value)]
        if isinstance(value, frozenset):
            return sorted(digest(part) for _, part in parts)
        return [type(value).__qualname__, parts]


def _is_moment(value: object) -> bool:
    return isinstance(value, _MOMENTS) or (isinstance(value, float) and value > _LEAST_TIMESTAMP)
