"""All the symbols that some callables use: by their source, and by what their objects turn out to hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType

from prefect_agentcore._sources._closures import Closure
from prefect_agentcore._sources._declarations import Declaration
from prefect_agentcore._sources._objects import Findings, file_of, look_into
from prefect_agentcore._sources._places import Place, Symbol
from prefect_agentcore._sources._references import Reference
from prefect_agentcore._sources._symbols import Symbols, Use


@dataclass
class Reached:
    """What a walk has found.

    Attributes:
        symbols: Each with whether it is only ever called.
        findings: What the objects hold, each with the place of its name. A closure's has none.
    """

    symbols: dict[Symbol, bool]
    findings: list[tuple[Place | None, Findings]] = field(default_factory=list)


class Walker:
    """Walks the project as it is at one moment. Callables that share symbols share the work."""

    def __init__(self) -> None:
        self.graph = Symbols()
        self._places = self.graph.places
        self._findings: dict[Symbol, Findings] = {}
        self._bodies: dict[tuple[Place, int], list[Symbol]] = {}

    def by_source(self, closure: Closure) -> Reached:
        """Its functions and the classes of its objects. It does not depend on how far the program has run."""
        starts = [use for function in closure.functions for use in self._body_of(function, None)]
        for name, value in closure.objects:
            if "." not in name:  # An attribute may be set only later.
                starts += self._definition_of(value if isinstance(value, type) else type(value))
        return Reached(self.graph.reached_from(starts))

    def in_full(self, closure: Closure) -> Reached:
        """Also how it was declared, and the code within its objects and within the globals that it uses."""
        namespace = closure.functions[0].__globals__ if closure.functions else {}
        declaration = Declaration(closure.callers, self._places, namespace)
        starts = [use for function in closure.functions for use in self._body_of(function, declaration)]
        if declaration.body:
            starts.append((declaration.body, True))
        reached = Reached({})
        for name, value in closure.objects:
            found = look_into(name, value)
            reached.findings.append((None, found))
            starts += [*self._held_by_a_module(value), *self._symbols_in(found)]

        while new := self.graph.reached_from(starts).items() - reached.symbols.items():
            for symbol, is_only_called in new:
                if symbol not in reached.symbols and (held := self._look_into(symbol)):
                    reached.findings.append((symbol.place, held))
                    starts += self._symbols_in(held)
                reached.symbols[symbol] = is_only_called
        return reached

    def _body_of(self, function: FunctionType, declaration: Declaration | None) -> list[Use]:
        line = function.__code__.co_firstlineno
        place = self._places.of_file(function.__code__.co_filename, function.__globals__)
        around, bodies = place.scope.functions_at(line)
        for scope in around:
            place = (declaration and declaration.places.get(scope)) or self._places.inside(place, scope)
        if (place, line) not in self._bodies:
            self._bodies[place, line] = [Symbol(place, "", [body], binds=False) for body in bodies]
        return [(body, True) for body in self._bodies[place, line]]

    def _look_into(self, symbol: Symbol) -> Findings | None:
        if (
            symbol.imports
            or symbol.is_argument
            or not symbol.binds
            or symbol.name not in symbol.place.namespace
        ):
            return None
        if symbol not in self._findings:
            self._findings[symbol] = look_into(symbol.name, symbol.place.namespace[symbol.name])
        return self._findings[symbol]

    def _symbols_in(self, found: Findings) -> Iterator[Use]:
        for code in found.code:
            yield from self._definition_of(code)
        for filename in found.modules:
            yield from ((each, False) for each in self.graph.whole(self._places.of_file(filename)))

    def _definition_of(self, code: FunctionType | type) -> list[Use]:
        """Of a method it is the class. What is not the project's, or lies within a function, has none."""
        if isinstance(code, FunctionType):
            filename, namespace, name = code.__code__.co_filename, code.__globals__, code.__code__.co_qualname
        else:
            filename, namespace, name = file_of(code) or "", None, code.__qualname__
        if not filename or "<locals>" in name:
            return []
        reference = Reference(name.partition(".")[0], is_called=True)
        return self.graph.resolve(reference, self._places.of_file(filename, namespace))

    def _held_by_a_module(self, value: object) -> list[Use]:
        """As the agent in `make_step(agents.writer)` is."""
        return [
            (symbol, False)
            for filename, name in self._globals_by_id.get(id(value), ())
            for symbol, _ in self.graph.resolve(Reference(name), self._places.of_file(filename))
            if not symbol.imports
        ]

    @cached_property
    def _globals_by_id(self) -> dict[int, list[tuple[str, str]]]:
        holders = defaultdict(list)
        for filename, namespace in self._places.imported.items():
            for name, value in namespace.copy().items():
                holders[id(value)].append((filename, name))
        return holders
