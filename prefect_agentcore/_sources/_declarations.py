"""The calls that led to a step's declaration. Only they show the prompt in `make(Agent(PROMPT))`."""

from __future__ import annotations

import ast
import inspect
import itertools
import sys
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

from prefect_agentcore._sources._origins import Origin, origin_of
from prefect_agentcore._sources._places import Place, Places, Symbol
from prefect_agentcore._sources._references import Function, parameters_of
from prefect_agentcore._sources._scopes import Scope
from prefect_agentcore._sources._statements import Statement
from prefect_agentcore._sources._values import Value, is_bookkeeping, is_immutable, value_of

_MAX_FRAMES = 8
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass(frozen=True)
class Caller:
    """One frame of the project's code.

    Attributes:
        first_line: Of its function, or 0 at the top of a module.
        call_end: The line and the column where the call that it is making ends.
        values: Of its immutable parameters.
        followed: The parameters that a value says too little of, so that their source counts.
    """

    filename: str
    first_line: int
    call_end: tuple[int | None, int | None]
    values: dict[str, Value] = field(default_factory=dict)
    followed: frozenset[str] = frozenset()


def callers(home: str) -> list[Caller]:
    """Of the function that asks, innermost first, as far as a library or the top of a module."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame and origin_of(frame.f_code.co_filename) in (Origin.ENGINE, Origin.STANDARD):
        frame = frame.f_back
    found: list[Caller] = []
    call_end = None
    while frame and len(found) < _MAX_FRAMES and origin_of(frame.f_code.co_filename) is Origin.PROJECT:
        call_end = call_end or _end_of_call(frame)
        if not frame.f_code.co_flags & inspect.CO_NEWLOCALS:
            return [*found, Caller(frame.f_code.co_filename, 0, call_end)]
        if frame.f_code.co_name not in _COMPREHENSIONS:  # Before Python 3.12, each has a frame of its own.
            found.append(_caller(frame, call_end, home))
            call_end = None
        frame = frame.f_back
    return found


class Declaration:
    """The scopes of the functions that declared a step, each with its arguments.

    Attributes:
        places: By the scope of each function.
        body: The expression that `step` was given, unless that was a function written on the spot.
    """

    def __init__(self, chain: list[Caller], places: Places, namespace: dict[str, Any]) -> None:
        self.places: dict[Scope, Place] = {}
        self.body: Symbol | None = None
        site: _CallSite | None = None
        for caller in reversed(chain):
            place = module = places.of_caller(caller.filename, namespace)
            around, bodies = module.scope.functions_at(caller.first_line)
            for scope in around:
                place = self.places.get(scope) or places.inside(place, scope)
            if bodies:
                function = bodies[0].function
                scope = module.scope.of_body(function)
                arguments = {
                    name: _argument(name, function, caller, site, place) for name in parameters_of(function)
                }
                place = self.places[scope] = replace(places.inside(place, scope), arguments=arguments)
            call = module.scope.call_ending_at(*caller.call_end)
            site = _CallSite(place, call) if call else None
        if site and site.call.args and not isinstance(site.call.args[0], ast.Lambda):
            self.body = site.symbol("body", site.call.args[:1])


@dataclass(frozen=True)
class _CallSite:
    place: Place
    call: ast.Call

    def symbol(self, parameter: str, expressions: list[ast.expr]) -> Symbol:
        """A function may build one pipeline in several ways, so each of its calls has a name of its own."""
        scope = self.place.scope
        number = f" (call {scope.number_of(self.call)})" if scope.function else ""
        return Symbol(self.place, parameter + number, [*map(Statement, expressions)], is_argument=True)


def _argument(name: str, function: Function, caller: Caller, site: _CallSite | None, place: Place) -> Symbol:
    symbol = Symbol(place, name, [], is_argument=True)
    if site and name in caller.followed:
        symbol = site.symbol(name, _given(name, function, site.call))
    if name in caller.values:
        symbol.value = name, caller.values[name]
    return symbol


def _given(name: str, function: Function, call: ast.Call) -> list[ast.expr]:
    """The expressions that may be this parameter's value."""
    if by_keyword := [keyword.value for keyword in call.keywords if keyword.arg == name]:
        return by_keyword
    parameters = function.args
    positional = [
        each.arg for each in (*parameters.posonlyargs, *parameters.args) if each.arg not in ("self", "cls")
    ]
    is_unpacked = any(isinstance(each, ast.Starred) for each in call.args) or not all(
        k.arg for k in call.keywords
    )
    if is_unpacked or name in (each.arg for each in (parameters.vararg, parameters.kwarg) if each):
        return [*call.args, *(keyword.value for keyword in call.keywords)]
    if name in ("self", "cls"):
        return [call.func]
    return [argument for parameter, argument in zip(positional, call.args, strict=False) if parameter == name]


def _caller(frame: FrameType, call_end: tuple[int | None, int | None], home: str) -> Caller:
    arguments = inspect.getargvalues(frame)
    names = [
        name for name in (*arguments.args, arguments.varargs, arguments.keywords) if name in arguments.locals
    ]
    given = {str(name): arguments.locals[str(name)] for name in names}
    values = {name: value_of(value, home) for name, value in given.items() if is_immutable(value)}
    followed = (
        name
        for name, value in given.items()
        if not (values[name].says_all if name in values else is_bookkeeping(value))
    )
    return Caller(
        frame.f_code.co_filename, frame.f_code.co_firstlineno, call_end, values, frozenset(followed)
    )


def _end_of_call(frame: FrameType) -> tuple[int | None, int | None]:
    _, line, _, column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return line, column
