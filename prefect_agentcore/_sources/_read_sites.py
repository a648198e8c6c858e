"""Where a definition reads files that outlive the reading: at import, in a cache or in a template loader."""

from collections.abc import Iterable, Iterator

from prefect_agentcore._sources._kept_reads import Read, Site, kept_at
from prefect_agentcore._sources._mutations import names_a_cache
from prefect_agentcore._sources._named_files import named_files
from prefect_agentcore._sources._origins import TEMPLATE_LIBRARIES
from prefect_agentcore._sources._places import Symbol
from prefect_agentcore._sources._references import Import
from prefect_agentcore._sources._statements import first_line
from prefect_agentcore._sources._symbols import Symbols
from prefect_agentcore._sources._texts import was_heard

_IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "run_path", "exec_module"})
_USES_A_POOL = frozenset({"ThreadPoolExecutor", "run_in_executor", "submit"})


def lines_of(symbol: Symbol) -> Iterator[Site]:
    """Those that run when its module is imported."""
    for statement in symbol.statements:
        yield from (Site("line", symbol.place.filename, line) for line in statement.lines_run_once)


def functions_of(symbol: Symbol) -> Iterator[Site]:
    for statement in symbol.statements:
        yield from (Site("function", symbol.place.filename, first_line(each)) for each in statement.functions)


def read_at_import(symbol: Symbol, graph: Symbols) -> list[Read]:
    reads = kept_at(lines_of(symbol))
    was_unheard = any(not was_heard(filename, line) for _, filename, line in lines_of(symbol))
    if was_unheard and symbol.place.namespace:
        reads += map(Read.unheard, named_files(graph.reached_from([(symbol, True)])))
    return reads


def caches_of(symbol: Symbol, graph: Symbols) -> Iterator[Site]:
    """The functions that keep what they read."""
    for statement in symbol.statements:
        yield from (Site("function", symbol.place.filename, line) for line in statement.caches)
        if statement.called & _IMPORTS_BY_NAME:  # Python keeps what it has imported.
            yield from functions_of(symbol)
        if not statement.is_function and any(map(names_a_cache, statement.called)):
            yield from functions_of(symbol)  # As in `load = lru_cache(_load)`.
            for used, _ in graph.used_by(symbol):
                yield from functions_of(used)


def loaders_of(symbol: Symbol, graph: Symbols) -> Iterator[Site]:
    """Its statements that call a template library."""
    place = symbol.place
    for statement in symbol.statements:
        for root in (reference.root for reference in statement.references if reference.is_called):
            imports = [root] if isinstance(root, Import) else graph.imports_of(root, place.when_called)
            if _is_template_library(imports):
                yield Site("loader", place.filename, first_line(statement.node))


def uses_a_pool(symbol: Symbol) -> bool:
    calls = (name for statement in symbol.statements for name in statement.called)
    return symbol.name == "aiofiles" or not _USES_A_POOL.isdisjoint(calls)


def _is_template_library(imports: Iterable[Import]) -> bool:
    return any(not each.level and each.path[0] in TEMPLATE_LIBRARIES for each in imports)
