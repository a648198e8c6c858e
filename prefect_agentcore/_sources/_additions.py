"""Statements that add to an object from afar, as `@agent.tool` does to an agent of another module."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from prefect_agentcore._sources._mutations import (
    calls_for_effect,
    changes_a_parameter,
    globals_filled_by,
    root_reference,
)
from prefect_agentcore._sources._places import Place, Places, Symbol
from prefect_agentcore._sources._references import Function, Reference, reference_to
from prefect_agentcore._sources._statements import Statement
from prefect_agentcore._sources._texts import text_of

Resolve = Callable[[Reference, Place], list[Symbol]]

_IMPORT = re.compile(r"(?:from [\w.]+ )?import (?:\([^)]*|.*)")
_MAY_BE_MUTABLE = ast.Call | ast.Dict | ast.List | ast.Set | ast.DictComp | ast.ListComp | ast.SetComp


class Additions:
    """Finds them among the modules that have been imported."""

    def __init__(self, places: Places, resolve: Resolve) -> None:
        self._places = places
        self._resolve = resolve
        self._mentioning: dict[str, list[str]] = {}
        self._targets: dict[Place, list[tuple[Statement, list[Symbol]]]] = {}

    def to(self, symbol: Symbol) -> list[Symbol]:
        """One for each scope that adds to `symbol`, beyond what the symbol's own statements say."""
        found = []
        for place in self._suspects(symbol):
            changes = (statement for statement, targets in self._changes_in(place) if symbol in targets)
            if statements := [statement for statement in changes if statement not in symbol.statements]:
                found.append(Symbol(place, symbol.name, statements, binds=False, target=symbol))
        return found

    def _suspects(self, symbol: Symbol) -> Iterator[Place]:
        """A look at their text spares parsing every module."""
        place, name = symbol.place, symbol.name
        if symbol.imports or not symbol.binds or not symbol.statements:
            return
        yield place
        if place.outer or not place.module:
            return
        first = symbol.statements[0].node
        if isinstance(first, Function | ast.ClassDef):
            signs = [f"{name}."]
        elif isinstance(getattr(first, "value", None), _MAY_BE_MUTABLE):
            signs = [name, *_fillers(place, name)]
        else:
            signs = [f".{name} =", *_fillers(place, name)]
        for filename in self._that_mention(place.module):
            if filename != place.filename and any(sign in text_of(filename) for sign in signs):
                yield self._places.of_file(filename)

    def _that_mention(self, module: str) -> list[str]:
        if module not in self._mentioning:
            parts, files = module.split("."), self._places.imported
            self._mentioning[module] = [each for each in files if not _words(text_of(each)).isdisjoint(parts)]
        return self._mentioning[module]

    def _changes_in(self, place: Place) -> list[tuple[Statement, list[Symbol]]]:
        if place not in self._targets:
            direct = [
                (statement, self._resolve(reference, place))
                for name in place.scope.imports
                for reference, statement in place.scope.changes.get(name, ())
            ]
            through_calls = [
                (each, list(self._changed_by_calls(each, place))) for each in place.scope.statements
            ]
            self._targets[place] = [each for each in direct + through_calls if each[1]]
        return self._targets[place]

    def _changed_by_calls(self, statement: Statement, place: Place) -> Iterator[Symbol]:
        """As by `register("a", A)`, `@register` or `add_tools(agent)`."""
        for call in calls_for_effect(statement.node):
            called = root_reference(call)
            for callee in self._resolve(called, place) if called else ():
                for function in (each.node for each in callee.statements):
                    if not isinstance(function, Function):
                        continue
                    for name in globals_filled_by(function):
                        yield from self._resolve(Reference(name), callee.place)
                    if isinstance(call, ast.Call) and changes_a_parameter(function):
                        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
                        for argument in filter(None, map(reference_to, arguments)):
                            yield from self._resolve(argument, place)


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    """Those of its imports."""
    return frozenset(re.findall(r"\w+", " ".join(_IMPORT.findall(text))))


def _fillers(place: Place, name: str) -> list[str]:
    """The functions that fill a global. Only those whose text may do so are looked into."""
    text = text_of(place.filename)
    signs = (f"{name}[", f"{name}.", "global ")
    if not any(sign in text for sign in signs):
        return []
    lines = [number for number, line in enumerate(text.split("\n"), 1) if any(sign in line for sign in signs)]
    return [
        function
        for function, statements in place.scope.bindings.items()
        for each in statements
        if each.is_function and any(line in each.lines for line in lines)
        if isinstance(each.node, Function) and name in globals_filled_by(each.node)
    ]
