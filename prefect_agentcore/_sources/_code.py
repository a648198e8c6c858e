"""The code that a step uses, definition by definition.

A definition's digest notices edits, but not comments, layout or the version of Python. It is of the source
and not of the value, so a clock or a random number at the top of a module changes nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType

from prefect_agentcore._common import digest
from prefect_agentcore._sources._closures import Closure
from prefect_agentcore._sources._definitions import Definition, Definitions, Use
from prefect_agentcore._sources._kept_reads import Read, Site
from prefect_agentcore._sources._named_files import named_files
from prefect_agentcore._sources._objects import Findings, file_of, look_into
from prefect_agentcore._sources._project import portable
from prefect_agentcore._sources._read_sites import (
    caches_of,
    functions_of,
    lines_of,
    loaders_of,
    read_at_import,
    uses_a_pool,
)
from prefect_agentcore._sources._references import Reference
from prefect_agentcore._sources._texts import was_heard

OWN_CODE = "its code"


@dataclass(frozen=True, kw_only=True)
class Code:
    """All that is known of a step's code before it runs. It travels with the step.

    Attributes:
        digests: By what a person would call each part: `prompts.TRIAGE`, or `the model of agents.writer`.
        read_at_import: The files that its definitions read, by their absolute paths.
        imported_later: The lines that will run once a module is imported, as it may be by the step.
        named: The files that it spells out, where a cache may have been filled before anyone listened.
        functions: Where its functions are.
        caches: Those of them that keep what they read.
        loaders: Where it sets up a template library.
        files: Its source files.
        uses_a_pool: Whether it hands work to threads that do not inherit its context.
        is_overridden: Whether one of its agents is under an override.
    """

    digests: Mapping[str, str] = field(default_factory=dict)
    read_at_import: Mapping[str, Read] = field(default_factory=dict)
    imported_later: frozenset[Site] = frozenset()
    named: frozenset[str] = frozenset()
    functions: frozenset[Site] = frozenset()
    caches: frozenset[Site] = frozenset()
    loaders: frozenset[Site] = frozenset()
    files: frozenset[str] = frozenset()
    uses_a_pool: bool = False
    is_overridden: bool = False


def changed_code(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The names whose digests differ.

    A name on one side only says nothing by itself: if the code came to use it, some other digest differs.
    """
    return sorted((name for name in before if now.get(name, before[name]) != before[name]), key=_own_first)


def _own_first(name: str) -> tuple[bool, bool, str]:
    return name != OWN_CODE, " " in name, name


class CodeReader:
    """Reads the project's code as it is at one moment. Steps that share definitions share the work."""

    def __init__(self) -> None:
        self._definitions = Definitions()
        self._bodies: dict[tuple[object, int], list[Definition]] = {}
        self._findings: dict[Definition, Findings] = {}

    def code_of(self, closure: Closure, *, source_only: bool = False) -> Code:
        """The code behind some callables.

        Args:
            source_only: Leave out all that depends on how far the program has run.
        """
        reached, findings = self._reach(closure, source_only)
        own_file = closure.functions[0].__code__.co_filename if closure.functions else ""
        parts: defaultdict[str, set[str]] = defaultdict(set)
        for definition, is_only_called in reached.items():
            for name, part in _digests(definition, _label(definition, own_file), is_only_called):
                parts[name].add(part)
        if not source_only:
            for name, value in closure.values:
                parts[f"the value of {name}"].add(value)
            for prefix, found in findings:
                for setting, model in found.models:
                    parts[setting.replace(" of ", f" of {prefix}", 1)].add(portable(model, closure.home))

        graph = self._definitions
        caches = frozenset(site for definition in reached for site in caches_of(definition, graph))
        loaders = frozenset(site for definition in reached for site in loaders_of(definition, graph))
        has_unheard_cache = any(not was_heard(filename, line) for _, filename, line in caches | loaders)
        not_imported = [each for each in reached if not (each.place.namespace or each.place.outer)]
        return Code(
            digests={name: digest(sorted(parts[name])) for name in sorted(parts)},
            read_at_import={read.path: read for each in reached for read in read_at_import(each, graph)},
            imported_later=frozenset(site for each in not_imported for site in lines_of(each)),
            named=frozenset(named_files(reached) if has_unheard_cache else ()),
            functions=frozenset(site for definition in reached for site in functions_of(definition)),
            caches=caches,
            loaders=loaders,
            files=frozenset(definition.place.filename for definition in reached),
            uses_a_pool=any(map(uses_a_pool, reached)),
            is_overridden=any(found.is_overridden for _, found in findings),
        )

    def files_named_by(self, closure: Closure) -> set[str]:
        """The absolute paths of the files that the code spells out, for work that nobody listened to."""
        reached, _ = self._reach(closure, source_only=False)
        return named_files(reached)

    def _reach(
        self, closure: Closure, source_only: bool
    ) -> tuple[dict[Definition, bool], list[tuple[str, Findings]]]:
        """The definitions that are used, and what their objects hold, each with its module's prefix."""
        starts = [(body, True) for function in closure.functions for body in self._body_of(function)]
        if source_only:
            return self._definitions.reached_from(starts), []

        own_file = closure.functions[0].__code__.co_filename if closure.functions else ""
        findings = [("", look_into(name, value)) for name, value in closure.objects]
        for (_, value), (_, found) in zip(closure.objects, findings, strict=True):
            starts += [*self._held_by_a_module(value), *self._definitions_in(found)]
        reached: dict[Definition, bool] = {}
        while new := self._definitions.reached_from(starts).items() - reached.items():
            for definition, is_only_called in new:
                if definition not in reached and (held := self._look_into(definition)):
                    findings.append((_label(definition, own_file).removesuffix(definition.name), held))
                    starts += self._definitions_in(held)
                reached[definition] = is_only_called
        return reached, findings

    def _body_of(self, function: FunctionType) -> list[Definition]:
        code = function.__code__
        key = code.co_filename, code.co_firstlineno
        if key not in self._bodies:
            places = self._definitions.places
            place = places.of_file(code.co_filename, function.__globals__)
            around, bodies = place.scope.functions_at(code.co_firstlineno)
            for scope in around:
                place = places.inside(place, scope)
            self._bodies[key] = [Definition(place, "", [body], binds=False) for body in bodies]
        return self._bodies[key]

    def _look_into(self, definition: Definition) -> Findings | None:
        if definition.imports or not definition.binds or definition.name not in definition.place.namespace:
            return None
        if definition not in self._findings:
            value = definition.place.namespace[definition.name]
            self._findings[definition] = look_into(definition.name, value)
        return self._findings[definition]

    def _definitions_in(self, found: Findings) -> Iterator[Use]:
        """Of a nested function or a method, it is the top-level definition around it."""
        places = self._definitions.places
        for code in found.code:
            if isinstance(code, FunctionType):
                filename, namespace = code.__code__.co_filename, code.__globals__
                name = code.__code__.co_qualname
            else:
                filename, namespace, name = file_of(code) or "", None, code.__qualname__
            if "<locals>" not in name:
                reference = Reference(name.partition(".")[0], is_called=True)
                yield from self._definitions.resolve(reference, places.of_file(filename, namespace))
        for filename in found.modules:
            yield from ((each, False) for each in self._definitions.whole(places.of_file(filename)))

    def _held_by_a_module(self, value: object) -> list[Use]:
        """As the agent in `make_step(agents.writer)` is."""
        places = self._definitions.places
        return [
            (definition, False)
            for filename, name in self._globals_by_id.get(id(value), ())
            for definition, _ in self._definitions.resolve(Reference(name), places.of_file(filename))
            if not definition.imports
        ]

    @cached_property
    def _globals_by_id(self) -> dict[int, list[tuple[str, str]]]:
        holders = defaultdict(list)
        for filename, namespace in self._definitions.places.imported.items():
            for name, value in namespace.copy().items():
                holders[id(value)].append((filename, name))
        return holders


def _label(definition: Definition, own_file: str) -> str:
    """Names in the step's own file stand alone, so that renaming the file changes nothing."""
    place = definition.place
    if not definition.name:
        return OWN_CODE
    if definition.target:
        who = "its file" if place.filename == own_file else place.module
        return f"what {who} adds to {_label(definition.target, own_file)}"
    if place.filename == own_file or not place.module:
        return definition.name
    return f"{place.module}.{definition.name}"


def _digests(definition: Definition, label: str, is_only_called: bool) -> Iterator[tuple[str, str]]:
    statements = definition.statements
    yield label, digest([each.digest for each in statements], definition.imports)
    # A model is shown the docstring of a tool, but never that of a function which is only called.
    shown = [each for each in statements if each.is_function and (each.is_decorated or not is_only_called)]
    if shown:
        yield f"the docstring of {label}", digest([each.docstring for each in shown])
