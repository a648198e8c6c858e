"""A module, a cell or a function's body, as statements by the names that they define."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from prefect_agentcore._common import digest
from prefect_agentcore._sources._mutations import (
    assigned_by,
    changed_by,
    functions_called_for_effect,
    globals_filled_by,
    keeps_results,
)
from prefect_agentcore._sources._references import (
    Function,
    Import,
    Reference,
    imports_in,
    references_in,
    references_of,
)
from prefect_agentcore._sources._syntax import spelled

_NamedFunction = ast.FunctionDef | ast.AsyncFunctionDef


class Statement:
    """A statement, with the headers of the `if`, `for` and `with` blocks that it stands in."""

    def __init__(self, node: ast.stmt | Function, headers: Sequence[ast.expr] = ()) -> None:
        self.node = node
        self.parts = (*headers, node)
        self.is_function = isinstance(node, Function)

    @cached_property
    def digest(self) -> str:
        """Without a function's docstring."""
        *headers, node = self.parts
        if self.docstring:
            node = copy.copy(node)
            vars(node)["body"] = vars(node)["body"][1:]
        return digest([spelled(part) for part in (*headers, node)])

    @property
    def docstring(self) -> str | None:
        return ast.get_docstring(self.node) if isinstance(self.node, _NamedFunction) else None

    @property
    def is_decorated(self) -> bool:
        return bool(getattr(self.node, "decorator_list", ()))

    @cached_property
    def references(self) -> set[Reference]:
        inside = (node for header in self.parts[:-1] for node in ast.walk(header))
        own = {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return {reference for reference in references_in(self.parts) if reference.root not in own}

    @cached_property
    def lines_run_once(self) -> set[int]:
        """The lines that run when it does, which those of a function's body do not."""
        lines: set[int] = set()
        pending: list[ast.AST] = list(self.parts)
        while pending:
            node = pending.pop()
            if isinstance(node, Function):
                pending += [node.args, *getattr(node, "decorator_list", ())]
                continue
            if isinstance(node, ast.Call):
                lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
            pending += ast.iter_child_nodes(node)
        return lines

    @cached_property
    def functions(self) -> list[Function]:
        """Itself if it is one, and all within it."""
        return [node for node in ast.walk(self.node) if isinstance(node, Function)]

    @cached_property
    def caches(self) -> list[int]:
        """The first lines of those of its functions that keep their results."""
        return [first_line(function) for function in self.functions if keeps_results(function)]

    @cached_property
    def texts(self) -> set[str]:
        nodes = (node for part in self.parts for node in ast.walk(part))
        return {
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }

    @cached_property
    def called(self) -> set[str]:
        """The last names of all that it calls."""
        calls = (node.func for part in self.parts for node in ast.walk(part) if isinstance(node, ast.Call))
        return {getattr(call, "attr", None) or getattr(call, "id", "") for call in calls}


class Body(Statement):
    """A step's own function. Its decorators hold its options, which do not change its work."""

    def __init__(self, function: Function) -> None:
        bare = copy.copy(function)
        vars(bare).update(decorator_list=[], name="", returns=None, lineno=first_line(function))
        super().__init__(bare)
        self._function = function

    @cached_property
    def references(self) -> set[Reference]:
        return references_of(self._function)

    @cached_property
    def caches(self) -> list[int]:
        functions = (node for node in ast.walk(self._function) if isinstance(node, Function))
        return [first_line(function) for function in functions if keeps_results(function)]


class Scope:
    """The statements of one block.

    Attributes:
        bindings: By name: the statements that assign or define it.
        changes: By name: the statements that change its object in place, each with what it spells out.
        imports: By name, with star imports under `*`.
    """

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.bindings: defaultdict[str, list[Statement]] = defaultdict(list)
        self.changes: defaultdict[str, list[tuple[Reference, Statement]]] = defaultdict(list)
        self.imports: defaultdict[str, list[Import]] = defaultdict(list)
        self._body = body
        self._inner: dict[int, tuple[list[Scope], list[Body]]] = {}
        statements = list(_flattened(body, ()))
        for statement in statements:
            self._add(statement)
        for statement in statements:
            self._add_filling(statement)

    def functions_at(self, line: int) -> tuple[list[Scope], list[Body]]:
        """The bodies of the functions around a line, outermost first, and the functions that start on it."""
        if line not in self._inner:
            around: list[Scope] = []
            found: list[Body] = []
            pending: list[ast.AST] = list(self._body)
            while pending:
                node = pending.pop()
                if hasattr(node, "lineno") and not first_line(node) <= line <= vars(node)["end_lineno"]:
                    continue
                if isinstance(node, Function) and first_line(node) == line:
                    found.append(Body(node))
                elif isinstance(node, _NamedFunction) and line >= first_line(node.body[0]):
                    around.append(_scope_of_body(node))
                pending += ast.iter_child_nodes(node)
            self._inner[line] = around, found
        return self._inner[line]

    def _add(self, statement: Statement) -> None:
        node = statement.node
        assert isinstance(node, ast.stmt)
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in imports_in(node):
                self.imports[name].append(imported)
        elif isinstance(node, _NamedFunction | ast.ClassDef):
            self.bindings[node.name].append(statement)
        for target in assigned_by(node):
            if isinstance(target, ast.Name):
                self.bindings[target.id].append(statement)
        for reference in changed_by(node):
            self.changes[str(reference.root)].append((reference, statement))

    def _add_filling(self, statement: Statement) -> None:
        assert isinstance(statement.node, ast.stmt)
        for called in functions_called_for_effect(statement.node):
            for definition in self.bindings.get(called, ()):
                if isinstance(definition.node, _NamedFunction):
                    for name in _filled_by(definition.node):
                        self.changes[name].append((Reference(name), statement))


@lru_cache(maxsize=4096)
def scope_of(text: str) -> Scope:
    """Of a whole module or cell. Text that does not parse defines nothing."""
    try:
        return Scope(ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError):
        return Scope([])


def first_line(node: ast.AST) -> int:
    """As a code object's `co_firstlineno`, which is that of the first decorator."""
    line: int = vars(next(iter(getattr(node, "decorator_list", ())), node))["lineno"]
    return line


_filled_by = lru_cache(maxsize=256)(globals_filled_by)


@lru_cache(maxsize=256)
def _scope_of_body(function: _NamedFunction) -> Scope:
    return Scope(function.body)


def _flattened(nodes: Iterable[ast.AST], headers: tuple[ast.expr, ...]) -> Iterator[Statement]:
    for node in nodes:
        if isinstance(node, ast.If) and "__name__" in {each.root for each in references_in([node.test])}:
            yield from _flattened(node.orelse, headers)  # What only a script does is no part of the module.
        elif isinstance(node, ast.If | ast.While):
            yield from _flattened([*node.body, *node.orelse], (*headers, node.test))
        elif isinstance(node, ast.For | ast.AsyncFor):
            yield from _flattened([*node.body, *node.orelse], (*headers, node.target, node.iter))
        elif isinstance(node, ast.With | ast.AsyncWith):
            parts = (part for item in node.items for part in (item.context_expr, item.optional_vars))
            yield from _flattened(node.body, (*headers, *filter(None, parts)))
        elif isinstance(node, ast.Match):
            yield from _flattened(node.cases, (*headers, node.subject))
        elif isinstance(node, ast.Try | ast.TryStar | ast.ExceptHandler | ast.match_case):
            yield from _flattened(ast.iter_child_nodes(node), headers)
        elif isinstance(node, ast.stmt):
            yield Statement(node, headers)
