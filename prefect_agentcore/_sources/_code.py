"""The code that a step uses, definition by definition.

A definition's digest notices edits, but not comments, layout or the version of Python. It is of the source
and not of the value, so a clock or a random number at the top of a module changes nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from prefect_agentcore._common import digest
from prefect_agentcore._sources._closures import Closure
from prefect_agentcore._sources._kept_reads import Read, Site
from prefect_agentcore._sources._labels import docstring_label, label_of, model_label, prefix_of, value_label
from prefect_agentcore._sources._named_files import named_files
from prefect_agentcore._sources._objects import is_an_agent_overridden
from prefect_agentcore._sources._project import portable
from prefect_agentcore._sources._reach import Reached, Walker
from prefect_agentcore._sources._read_sites import (
    caches_of,
    functions_of,
    lines_of,
    loaders_of,
    read_at_import,
    uses_a_pool,
)
from prefect_agentcore._sources._texts import was_heard

_CLOCKS_AND_CHANCE = frozenset({"now", "utcnow", "today", "time", "uuid1", "uuid4", "uuid7"})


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
        calls: The last names of all that it calls.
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
    calls: frozenset[str] = frozenset()
    uses_a_pool: bool = False
    is_overridden: bool = False


class CodeReader:
    """Reads the project's code as it is at one moment."""

    def __init__(self) -> None:
        self._walker = Walker()

    def code_of(self, closure: Closure) -> Code:
        """All that can be known of some callables."""
        reached = self._walker.in_full(closure)
        return self._code(
            reached, [*self._source_digests(closure, reached), *_value_digests(closure, reached)]
        )

    def source_of(self, closure: Closure) -> Code:
        """Without the values that they hold, and all else that depends on how far the program has run."""
        reached = self._walker.by_source(closure)
        return self._code(reached, self._source_digests(closure, reached))

    def files_named_by(self, closure: Closure) -> set[str]:
        """The absolute paths of the files that the code spells out, for work that nobody listened to."""
        return named_files(self._walker.in_full(closure).symbols)

    def _code(self, reached: Reached, digests: Iterable[tuple[str, str]]) -> Code:
        graph, symbols = self._walker.graph, reached.symbols
        by_label: defaultdict[str, set[str]] = defaultdict(set)
        for label, part in digests:
            by_label[label].add(part)
        caches = frozenset(site for symbol in symbols for site in caches_of(symbol, graph))
        loaders = frozenset(site for symbol in symbols for site in loaders_of(symbol, graph))
        has_unheard_cache = any(not was_heard(site.filename, site.line) for site in caches | loaders)
        not_imported = [each for each in symbols if not (each.place.namespace or each.place.outer)]
        return Code(
            digests={label: digest(sorted(by_label[label])) for label in sorted(by_label)},
            read_at_import={read.path: read for each in symbols for read in read_at_import(each, graph)},
            imported_later=frozenset(site for each in not_imported for site in lines_of(each)),
            named=frozenset(named_files(symbols) if has_unheard_cache else ()),
            functions=frozenset(site for symbol in symbols for site in functions_of(symbol)),
            caches=caches,
            loaders=loaders,
            files=frozenset(symbol.place.filename for symbol in symbols),
            calls=frozenset(name for symbol in symbols for each in symbol.statements for name in each.called),
            uses_a_pool=any(map(uses_a_pool, symbols)),
            is_overridden=_is_overridden(reached),
        )

    def _source_digests(self, closure: Closure, reached: Reached) -> Iterator[tuple[str, str]]:
        for symbol, is_only_called in reached.symbols.items():
            label, statements = label_of(symbol, closure.filename), symbol.statements
            if statements or symbol.imports:
                additions = len(self._walker.graph.additions_to(symbol))
                yield label, digest([each.digest for each in statements], symbol.imports, additions)
            # A model is shown the docstring of a tool, but never that of a function which is only called.
            functions = (each for each in statements if each.is_function and not symbol.is_argument)
            if shown := [each.docstring for each in functions if each.is_decorated or not is_only_called]:
                yield docstring_label(label), digest(shown)


def _value_digests(closure: Closure, reached: Reached) -> Iterator[tuple[str, str]]:
    statements = (statement for symbol in reached.symbols for statement in symbol.statements)
    reads_a_clock = any(statement.called_once & _CLOCKS_AND_CHANCE for statement in statements)
    for name, value in (*closure.values, *(symbol.value for symbol in reached.symbols if symbol.value)):
        yield value_label(name), value.steady if reads_a_clock else value.digest
    for place, found in reached.findings:
        prefix = prefix_of(place, closure.filename) if place else ""
        for owner, model in found.models:
            yield model_label(prefix + owner), portable(model, closure.home)
        if found.own_model:
            name, model = found.own_model
            yield value_label(prefix + name), portable(model, closure.home)


def _is_overridden(reached: Reached) -> bool:
    if any(found.is_overridden for _, found in reached.findings):
        return True
    # An agent that a function makes and keeps is in no object that a walk can reach.
    imports = (imported for symbol in reached.symbols for imported in symbol.imports)
    return is_an_agent_overridden() and any(imported.path[:1] == ("pydantic_ai",) for imported in imports)
