"""The graph of the project's definitions: which ones a name leads to, and which ones each of them uses."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from prefect_agentcore._sources._places import Place, Places
from prefect_agentcore._sources._references import Import, Reference
from prefect_agentcore._sources._scopes import Statement
from prefect_agentcore._sources._texts import text_of

_MAY_CHANGE_SOMETHING = re.compile(r"^(?:@\w+(?:\.\w+)+|\w+(?:\.\w+)*(?=\.\w|\[)[\w.]*)", re.MULTILINE)


@dataclass(eq=False)
class Definition:
    """What one scope does to one name.

    Attributes:
        binds: False if it only changes an object that another scope defines.
        target: That other scope's definition, if it is in another module.
    """

    place: Place
    name: str
    statements: list[Statement]
    imports: list[Import] = field(default_factory=list)
    binds: bool = True
    target: Definition | None = None


Use = tuple[Definition, bool]
"""A definition, and whether it is only called. A function that is handed on may be a model's tool."""


class Definitions:
    """Follows names through the project. It stops at installed packages."""

    def __init__(self) -> None:
        self.places = Places()
        self._own: dict[tuple[Place, str], Definition | None] = {}
        self._uses: dict[Definition, list[Use]] = {}

    def reached_from(self, starts: Iterable[Use]) -> dict[Definition, bool]:
        """All that they use, directly or not, each with whether it is only ever called."""
        reached: dict[Definition, bool] = {}
        pending = list(starts)
        while pending:
            definition, is_called = pending.pop()
            if definition not in reached:
                pending += self.used_by(definition)
            reached[definition] = reached.get(definition, True) and is_called
        return reached

    def used_by(self, definition: Definition) -> list[Use]:
        if definition not in self._uses:
            uses = [(each, False) for each in self._changes_from_elsewhere(definition)]
            for statement in definition.statements:
                for reference in statement.references:
                    uses += self.resolve(reference, _place_of(reference, statement, definition))
            self._uses[definition] = uses
        return self._uses[definition]

    def resolve(self, reference: Reference, place: Place) -> list[Use]:
        """The definitions that a reference means, with the imports that lead to them."""
        if isinstance(reference.root, Import):
            found = self._through(reference.root, reference.attributes, place, set())
        else:
            found = self._named(reference.root, reference.attributes, place, set())
        return [(definition, reference.is_called) for definition in found]

    def imports_of(self, name: str, place: Place) -> list[Import]:
        """The imports that bind a name, as seen from `place`."""
        return [imported for definition in self._in_scope(place, name) for imported in definition.imports]

    def whole(self, module: Place) -> list[Definition]:
        """For a module that is used as a whole, as in `getattr(prompts, name)`."""
        names = [name for name in (*module.scope.bindings, *module.scope.imports) if name != "*"]
        return [definition for name in names for definition in self._in_scope(module, name)]

    def _named(
        self, name: str, attributes: tuple[str, ...], place: Place, seen: set[tuple[Place, str]]
    ) -> Iterator[Definition]:
        if (place, name) in seen:  # Modules may import each other.
            return
        seen = {*seen, (place, name)}
        definitions = self._in_scope(place, name)
        yield from definitions
        for definition in definitions:
            for imported in definition.imports:
                yield from self._through(imported, attributes, definition.place, seen)
        if not any(definition.binds for definition in definitions):
            for around in _outwards(place):
                for star in around.scope.imports.get("*", ()):
                    yield from self._through(star, (name, *attributes), around, seen)

    def _through(
        self, imported: Import, attributes: tuple[str, ...], place: Place, seen: set[tuple[Place, str]]
    ) -> Iterator[Definition]:
        modules, path = self.places.starting_points(imported, place)
        for module in modules:
            yield from self._attribute(module, (*path, *attributes), seen)

    def _attribute(
        self, module: Place, attributes: tuple[str, ...], seen: set[tuple[Place, str]]
    ) -> Iterator[Definition]:
        if not attributes:
            for definition in self.whole(module):
                yield from self._named(definition.name, (), module, seen)
            return
        name, rest = attributes[0], attributes[1:]
        submodule = self.places.submodule(module, name)
        if submodule:
            yield from self._attribute(submodule, rest, seen)
        # In `from .a import a`, the package's own name for it is a step on the way.
        if not (submodule and rest and rest[0] in submodule.scope.bindings):
            yield from self._named(name, rest, module, seen)

    def _in_scope(self, place: Place, name: str) -> list[Definition]:
        """What binds a name, as seen from `place`, and all that changes it on the way."""
        found = []
        for around in _outwards(place):
            if (around, name) not in self._own:
                self._own[around, name] = _definition(around, name)
            if definition := self._own[around, name]:
                found.append(definition)
                if definition.binds:
                    break
        return found

    def _changes_from_elsewhere(self, definition: Definition) -> Iterator[Definition]:
        """As when `tools.py` puts `@agent.tool` on an agent from `agents.py`."""
        if definition.imports or definition.target or not definition.binds:
            return
        for filename in self._changers.get(definition.name, ()):
            module = self.places.of_file(filename)
            statements = [
                statement
                for name in module.scope.imports
                for reference, statement in module.scope.changes.get(name, ())
                if definition.name in (name, *reference.attributes)
                and any(each is definition for each, _ in self.resolve(reference, module))
            ]
            if statements:
                yield Definition(module, definition.name, statements, binds=False, target=definition)

    @cached_property
    def _changers(self) -> dict[str, list[str]]:
        """By name: the imported modules that may change it. Looking at their text spares parsing them all."""
        changers = defaultdict(list)
        for filename in self.places.imported:
            for name in _names_in_changes(text_of(filename)):
                changers[name].append(filename)
        return changers


def _definition(place: Place, name: str) -> Definition | None:
    bindings, imports = place.scope.bindings.get(name, []), place.scope.imports.get(name, [])
    changes = [statement for _, statement in place.scope.changes.get(name, ())]
    if imports and not place.notebook:  # What a module does to an imported name is noted at its source.
        changes = []
    if not (bindings or imports or changes):
        return None
    return Definition(place, name, [*bindings, *changes], imports, binds=bool(bindings or imports))


@lru_cache(maxsize=4096)
def _names_in_changes(text: str) -> set[str]:
    return {name for start in _MAY_CHANGE_SOMETHING.findall(text) for name in start.lstrip("@").split(".")}


def _place_of(reference: Reference, statement: Statement, definition: Definition) -> Place:
    place = definition.place
    if statement.functions:
        return place.when_called
    if place.notebook and place.outer and reference.root == definition.name:
        return place.outer  # `PROMPT = PROMPT + "..."` builds on an earlier cell.
    return place


def _outwards(place: Place | None) -> Iterator[Place]:
    while place:
        yield place
        place = place.outer
