"""One statement of the project's code, and what can be read from its syntax."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from functools import cached_property

from prefect_agentcore._common import digest
from prefect_agentcore._sources._mutations import keeps_results, may_keep_something
from prefect_agentcore._sources._outlines import FunctionText
from prefect_agentcore._sources._references import (
    Function,
    NamedFunction,
    Reference,
    references_in,
    references_of,
)
from prefect_agentcore._sources._syntax import spelled


class Statement:
    """A statement, with the headers of the `if`, `for` and `with` blocks that it stands in."""

    def __init__(self, node: ast.stmt | ast.expr, headers: Sequence[ast.expr] = ()) -> None:
        self.is_function = isinstance(node, Function)
        self.is_decorated = bool(getattr(node, "decorator_list", ()))
        self.lines = range(first_line(node), (node.end_lineno or 0) + 1)
        self._node = node
        self._headers = headers

    @property
    def node(self) -> ast.stmt | ast.expr:
        return self._node

    @property
    def parts(self) -> tuple[ast.stmt | ast.expr, ...]:
        return (*self._headers, self.node)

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
        return ast.get_docstring(self.node) if isinstance(self.node, NamedFunction) else None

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
    def nodes(self) -> list[ast.AST]:
        return [node for part in self.parts for node in ast.walk(part)]

    @cached_property
    def functions(self) -> list[Function]:
        """Itself if it is one, and all within it."""
        return [node for node in self.nodes if isinstance(node, Function)]

    @cached_property
    def caches(self) -> list[int]:
        """The first lines of those of its functions that keep their results."""
        if not any(map(may_keep_something, self.nodes)):
            return []
        return [first_line(function) for function in self.functions if keeps_results(function)]

    @cached_property
    def called_once(self) -> set[str]:
        """As `called`, without what its functions call."""
        return set() if self.is_function or isinstance(self.node, ast.ClassDef) else self.called

    @cached_property
    def called(self) -> set[str]:
        """The last names of all that it calls."""
        calls = (node.func for node in self.nodes if isinstance(node, ast.Call))
        return {getattr(call, "attr", None) or getattr(call, "id", "") for call in calls}


class PlainFunction(Statement):
    """A top-level function that is parsed only if it is used."""

    def __init__(self, function: FunctionText, module: str) -> None:
        self.name = function.name
        self.is_function, self.is_decorated, self.lines, self._headers = True, False, function.lines, ()
        self._text, self._module = function.text, module

    @cached_property
    def node(self) -> ast.stmt | ast.expr:
        try:
            return ast.parse("\n" * (self.lines.start - 1) + self._text).body[0]
        except (SyntaxError, ValueError, RecursionError):  # The outline has cut it short.
            found = (node for node in parsed(self._module) or () if node.lineno == self.lines.start)
            return next(found, ast.Pass(lineno=self.lines.start, end_lineno=self.lines.start))


class Body(Statement):
    """A step's own function. Its decorators hold its options, which do not change its work."""

    def __init__(self, function: Function) -> None:
        bare = copy.copy(function)
        vars(bare).update(decorator_list=[], name="", returns=None, lineno=first_line(function))
        super().__init__(bare)
        self.function = function

    @cached_property
    def references(self) -> set[Reference]:
        return references_of(self.function)

    @cached_property
    def caches(self) -> list[int]:
        functions = (node for node in ast.walk(self.function) if isinstance(node, Function))
        return [first_line(function) for function in functions if keeps_results(function)]


def parsed(text: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return None


def first_line(node: ast.AST) -> int:
    """As a code object's `co_firstlineno`, which is that of the first decorator."""
    line: int = vars(next(iter(getattr(node, "decorator_list", ())), node))["lineno"]
    return line
