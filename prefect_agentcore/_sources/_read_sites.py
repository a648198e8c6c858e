"""Where a definition reads files that outlive the reading: at import, in a cache or in a template loader."""

from collections.abc import Iterable, Iterator

from prefect_agentcore._sources._definitions import Definition, Definitions
from prefect_agentcore._sources._kept_reads import Read, Site, kept_at
from prefect_agentcore._sources._mutations import names_a_cache
from prefect_agentcore._sources._named_files import named_files
from prefect_agentcore._sources._origins import TEMPLATE_LIBRARIES
from prefect_agentcore._sources._references import Import
from prefect_agentcore._sources._scopes import first_line
from prefect_agentcore._sources._texts import was_heard

_IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "run_path", "exec_module"})
_USES_A_POOL = frozenset({"ThreadPoolExecutor", "run_in_executor", "submit"})


def lines_of(definition: Definition) -> Iterator[Site]:
    """Those that run when its module is imported."""
    for statement in definition.statements:
        yield from (("line", definition.place.filename, line) for line in statement.lines_run_once)


def functions_of(definition: Definition) -> Iterator[Site]:
    for statement in definition.statements:
        yield from (("function", definition.place.filename, first_line(each)) for each in statement.functions)


def read_at_import(definition: Definition, graph: Definitions) -> list[Read]:
    reads = kept_at(lines_of(definition))
    was_unheard = any(not was_heard(filename, line) for _, filename, line in lines_of(definition))
    if was_unheard and definition.place.namespace:
        reads += map(Read.unheard, named_files(graph.reached_from([(definition, True)])))
    return reads


def caches_of(definition: Definition, graph: Definitions) -> Iterator[Site]:
    """The functions that keep what they read."""
    for statement in definition.statements:
        yield from (("function", definition.place.filename, line) for line in statement.caches)
        if statement.called & _IMPORTS_BY_NAME:  # Python keeps what it has imported.
            yield from functions_of(definition)
        if not statement.is_function and any(map(names_a_cache, statement.called)):
            yield from functions_of(definition)  # As in `load = lru_cache(_load)`.
            for used, _ in graph.used_by(definition):
                yield from functions_of(used)


def loaders_of(definition: Definition, graph: Definitions) -> Iterator[Site]:
    """Its statements that call a template library."""
    place = definition.place
    for statement in definition.statements:
        for root in (reference.root for reference in statement.references if reference.is_called):
            imports = [root] if isinstance(root, Import) else graph.imports_of(root, place.when_called)
            if _is_template_library(imports):
                yield "loader", place.filename, first_line(statement.node)


def uses_a_pool(definition: Definition) -> bool:
    calls = (name for statement in definition.statements for name in statement.called)
    return definition.name == "aiofiles" or not _USES_A_POOL.isdisjoint(calls)


def _is_template_library(imports: Iterable[Import]) -> bool:
    return any(not each.level and each.path[0] in TEMPLATE_LIBRARIES for each in imports)
