"""A module, a cell or a function's body, as statements by the names that they define."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from prefect_agentcore._sources._mutations import assigned_by, changed_by
from prefect_agentcore._sources._outlines import outline
from prefect_agentcore._sources._references import (
    Function,
    Import,
    NamedFunction,
    Reference,
    imports_in,
    reference_to,
    references_in,
)
from prefect_agentcore._sources._statements import Body, PlainFunction, Statement, first_line, parsed


class Scope:
    """The statements of one block.

    Attributes:
        function: The name of the function whose body it is, if it is one's.
        bindings: By name: the statements that assign or define it.
        changes: By name: the statements that change its object in place, each with what it spells out.
        imports: By name, with star imports under `*`.
    """

    def __init__(
        self, body: Sequence[ast.stmt], function: str = "", plain: Sequence[PlainFunction] = ()
    ) -> None:
        self.function = function
        self.statements = list(_flattened(body, ()))
        self.bindings: defaultdict[str, list[Statement]] = defaultdict(list)
        self.changes: defaultdict[str, list[tuple[Reference, Statement]]] = defaultdict(list)
        self.imports: defaultdict[str, list[Import]] = defaultdict(list)
        self._body = body
        self._at_line: dict[int, tuple[list[Scope], list[Body]]] = {}
        self._bodies: dict[Function, Scope] = {}
        for statement in self.statements:
            self._add(statement)
        for each in plain:
            self.bindings[each.name].append(each)
        self._plain = plain

    def functions_at(self, line: int) -> tuple[list[Scope], list[Body]]:
        """The bodies of the functions around a line, outermost first, and the functions that start on it."""
        if line not in self._at_line:
            functions = [node for node in self._nodes_at(line) if isinstance(node, Function)]
            around = (each for each in functions if isinstance(each, NamedFunction))
            self._at_line[line] = (
                [
                    self.of_body(each)
                    for each in around
                    if first_line(each) < first_line(each.body[0]) <= line
                ],
                [Body(each) for each in functions if first_line(each) == line],
            )
        return self._at_line[line]

    def of_body(self, function: Function) -> Scope:
        if function not in self._bodies:
            if isinstance(function, ast.Lambda):
                self._bodies[function] = Scope([], "lambda")
            else:
                self._bodies[function] = Scope(function.body, function.name)
        return self._bodies[function]

    def call_ending_at(self, line: int | None, column: int | None) -> ast.Call | None:
        calls = (node for node in self._nodes_at(line or 0) if isinstance(node, ast.Call))
        return next(
            (call for call in calls if (call.end_lineno, call.end_col_offset) == (line, column)), None
        )

    def number_of(self, call: ast.Call) -> int:
        """Among this scope's calls of the same function, from 1."""
        called = reference_to(call.func)
        calls = (
            node for statement in self._body for node in ast.walk(statement) if isinstance(node, ast.Call)
        )
        start = call.lineno, call.col_offset
        return 1 + sum(
            reference_to(each.func) == called and (each.lineno, each.col_offset) < start for each in calls
        )

    def _nodes_at(self, line: int) -> Iterator[ast.AST]:
        """Those that span a line, outer ones first."""
        pending: list[ast.AST] = [*self._body, *(each.node for each in self._plain if line in each.lines)]
        while pending:
            node = pending.pop()
            if not hasattr(node, "lineno") or first_line(node) <= line <= vars(node)["end_lineno"]:
                yield node
                pending += ast.iter_child_nodes(node)

    def _add(self, statement: Statement) -> None:
        node = statement.node
        assert isinstance(node, ast.stmt)
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in imports_in(node):
                self.imports[name].append(imported)
        elif isinstance(node, NamedFunction | ast.ClassDef):
            self.bindings[node.name].append(statement)
        for target in assigned_by(node):
            if isinstance(target, ast.Name):
                self.bindings[target.id].append(statement)
        for reference in changed_by(node):
            self.changes[str(reference.root)].append((reference, statement))


@lru_cache(maxsize=4096)
def scope_of(text: str) -> Scope:
    """Of a whole module or cell. Text that does not parse defines nothing."""
    rest, functions = outline(text)
    body = parsed(rest)
    if body is None:
        return Scope(parsed(text) or [])
    return Scope(body, plain=[PlainFunction(function, text) for function in functions])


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
