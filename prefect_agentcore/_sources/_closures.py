"""What a callable holds when it is declared: functions, immutable values, and other objects."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, MethodType

from prefect_agentcore._sources._declarations import Caller, callers
from prefect_agentcore._sources._origins import is_project_code
from prefect_agentcore._sources._project import home_of
from prefect_agentcore._sources._values import COLLECTIONS, PLAIN, Value, fields_of, is_immutable, value_of

_MAX_DEPTH = 8


class Closure:
    """The callables of one declaration, taken apart. It is made at once, since running may change them.

    Attributes:
        functions: The project's functions among them and within them.
        values: The immutable values, by the variable that holds each.
        objects: The classes and the instances, which may lead to more code. By the variable too.
        callers: The calls that led to its declaration.
    """

    def __init__(self, *callables: object) -> None:
        self.functions: list[FunctionType] = []
        self.values: list[tuple[str, Value]] = []
        self.objects: list[tuple[str, object]] = []
        self._seen: dict[int, object] = {}
        self._immutable: list[tuple[str, object]] = []
        for each in filter(None, callables):
            self._take_apart("", each, 0)
        self.filename = self.functions[0].__code__.co_filename if self.functions else ""
        self.home = home_of(self.filename)
        for name, value in self._immutable:
            self.values.append((name, value_of(value, self.home)))
        del self._seen, self._immutable
        self.callers: list[Caller] = []

    def note_callers(self) -> None:
        """While a step is being declared. Their source says what the closure's values cannot."""
        if self.objects or not all(value.says_all for _, value in self.values):
            self.callers = callers(self.home)

    def _take_apart(self, name: str, thing: object, depth: int) -> None:
        if depth and is_immutable(thing):
            self._immutable.append((name, thing))
        if depth and not (_is_made_of_code(thing) or issubclass(type(thing), (*PLAIN, *COLLECTIONS))):
            self.objects.append((name, thing))
        if depth > _MAX_DEPTH or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and is_project_code(thing.__code__.co_filename):
            self.functions.append(thing)
        for part_name, part in _parts(name, thing, is_declared=depth == 0):
            self._take_apart(part_name, part, depth + 1)


def _is_made_of_code(thing: object) -> bool:
    return issubclass(type(thing), FunctionType | MethodType | functools.partial)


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
    elif is_immutable(thing):
        for _, part in fields_of(thing):
            if not isinstance(part, PLAIN):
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
