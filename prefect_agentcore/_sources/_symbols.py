"""The graph of the project's symbols: which ones a name leads to, and which ones each of them uses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from prefect_agentcore._sources._additions import Additions
from prefect_agentcore._sources._places import Place, Places, Symbol
from prefect_agentcore._sources._references import Import, Reference
from prefect_agentcore._sources._statements import Statement

Use = tuple[Symbol, bool]
"""A definition, and whether it is only called. A function that is handed on may be a model's tool."""
_Seen = set[tuple[Place, str, tuple[str, ...]]]

_MAX_ATTRIBUTES = 20
"""A cycle of imports can make a dotted name longer each time round."""


class Symbols:
    """Follows names through the project. It stops at installed packages."""

    def __init__(self) -> None:
        self.places = Places()
        self._own: dict[tuple[Place, str], Symbol | None] = {}
        self._additions = Additions(self.places, lambda *where: [each for each, _ in self.resolve(*where)])
        self._added: dict[Symbol, list[Symbol]] = {}
        self._uses: dict[Symbol, list[Use]] = {}

    def reached_from(self, starts: Iterable[Use]) -> dict[Symbol, bool]:
        """All that they use, directly or not, each with whether it is only ever called."""
        reached: dict[Symbol, bool] = {}
        pending = list(starts)
        while pending:
            symbol, is_called = pending.pop()
            if symbol not in reached:
                pending += self.used_by(symbol)
            reached[symbol] = reached.get(symbol, True) and is_called
        return reached

    def used_by(self, symbol: Symbol) -> list[Use]:
        if symbol not in self._uses:
            uses = [(each, False) for each in self.additions_to(symbol)]
            for statement in symbol.statements:
                for reference in statement.references:
                    uses += self.resolve(reference, _place_of(reference, statement, symbol))
            self._uses[symbol] = uses
        return self._uses[symbol]

    def additions_to(self, symbol: Symbol) -> list[Symbol]:
        if symbol not in self._added:
            self._added[symbol] = [] if symbol.is_argument else self._additions.to(symbol)
        return self._added[symbol]

    def resolve(self, reference: Reference, place: Place) -> list[Use]:
        """The definitions that a reference means, with the imports that lead to them."""
        if isinstance(reference.root, Import):
            found = self._through(reference.root, reference.attributes, place, set())
        else:
            found = self._named(reference.root, reference.attributes, place, set())
        return [(symbol, reference.is_called) for symbol in found]

    def imports_of(self, name: str, place: Place) -> list[Import]:
        """The imports that bind a name, as seen from `place`."""
        return [imported for symbol in self._in_scope(place, name) for imported in symbol.imports]

    def whole(self, module: Place) -> list[Symbol]:
        """For a module that is used as a whole, as in `getattr(prompts, name)`."""
        names = [name for name in (*module.scope.bindings, *module.scope.imports) if name != "*"]
        return [symbol for name in names for symbol in self._in_scope(module, name)]

    def _named(self, name: str, attributes: tuple[str, ...], place: Place, seen: _Seen) -> Iterator[Symbol]:
        # Modules may import each other, and star imports reach one module by very many ways.
        if (place, name, attributes) in seen or len(attributes) > _MAX_ATTRIBUTES:
            return
        seen.add((place, name, attributes))
        symbols = self._in_scope(place, name)
        yield from symbols
        for symbol in symbols:
            for imported in symbol.imports:
                yield from self._through(imported, attributes, symbol.place, seen)
        if not any(symbol.binds for symbol in symbols):
            for around in _outwards(place):
                for star in around.scope.imports.get("*", ()):
                    yield from self._through(star, (name, *attributes), around, seen)

    def _through(
        self, imported: Import, attributes: tuple[str, ...], place: Place, seen: _Seen
    ) -> Iterator[Symbol]:
        modules, path = self.places.starting_points(imported, place)
        for module in modules:
            yield from self._attribute(module, (*path, *attributes), seen)

    def _attribute(self, module: Place, attributes: tuple[str, ...], seen: _Seen) -> Iterator[Symbol]:
        if not attributes:
            for symbol in self.whole(module):
                yield from self._named(symbol.name, (), module, seen)
            return
        name, rest = attributes[0], attributes[1:]
        submodule = self.places.submodule(module, name)
        if submodule:
            yield from self._attribute(submodule, rest, seen)
        # In `from .a import a`, the package's own name for it is a step on the way.
        if not (submodule and rest and rest[0] in submodule.scope.bindings):
            yield from self._named(name, rest, module, seen)

    def _in_scope(self, place: Place, name: str) -> list[Symbol]:
        """What binds a name, as seen from `place`, and all that changes it on the way."""
        found = []
        for around in _outwards(place):
            if (around, name) not in self._own:
                self._own[around, name] = _symbol(around, name)
            if symbol := self._own[around, name]:
                found.append(symbol)
                if name in around.arguments:  # A parameter that is assigned to has been given something too.
                    return [*dict.fromkeys([*found, around.arguments[name]])]
                if symbol.binds:
                    break
        return found


def _symbol(place: Place, name: str) -> Symbol | None:
    bindings, imports = place.scope.bindings.get(name, []), place.scope.imports.get(name, [])
    changes = [statement for _, statement in place.scope.changes.get(name, ())]
    if imports and not place.notebook:  # What a module does to an imported name is noted at its source.
        changes = []
    if not (bindings or imports or changes):
        return place.arguments.get(name)
    return Symbol(place, name, [*bindings, *changes], imports, binds=bool(bindings or imports))


def _place_of(reference: Reference, statement: Statement, symbol: Symbol) -> Place:
    place = symbol.place
    if statement.functions:
        return place.when_called
    if place.notebook and place.outer and not symbol.is_argument and reference.root == symbol.name:
        return place.outer  # `PROMPT = PROMPT + "..."` builds on an earlier cell.
    return place


def _outwards(place: Place | None) -> Iterator[Place]:
    while place:
        yield place
        place = place.outer
