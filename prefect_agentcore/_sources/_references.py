"""The names that a piece of code takes from outside itself."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True)
class Import:
    """What an import gives a name to: `from ..a.b import c` has level 2 and the path a, b, c."""

    level: int
    path: tuple[str, ...]


@dataclass(frozen=True)
class Reference:
    """A name and the attributes that are taken from it, as in `prompts.TRIAGE.format`."""

    root: str | Import
    """An `Import` if the function itself imports the name."""
    attributes: tuple[str, ...] = ()
    is_called: bool = False


def references_in(nodes: Iterable[ast.AST]) -> set[Reference]:
    """Of statements or expressions. What the functions among them bind for themselves is left out."""
    return _Names(nodes).references


def references_of(function: Function) -> set[Reference]:
    """Of a function's parameters and body, without its decorators."""
    return _Names([function.args]).references | _from_outside(function)


def reference_to(node: ast.AST) -> Reference | None:
    """None unless it is a name, or an attribute of one."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return Reference(node.id, tuple(attributes)) if isinstance(node, ast.Name) else None


def imports_in(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Import]]:
    """Each name that it binds, or `*`, with what that stands for."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            package = tuple(node.module.split(".")) if node.module else ()
            path = package if alias.name == "*" else (*package, alias.name)
            yield alias.asname or alias.name, Import(node.level, path)
        else:
            path = tuple(alias.name.split("."))
            yield alias.asname or path[0], Import(0, path if alias.asname else path[:1])


def parameters_of(function: Function) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def local_names(function: Function) -> set[str]:
    return _Names(_body(function)).own | parameters_of(function)


def _body(function: Function) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else [*function.body]


def _from_outside(function: Function) -> set[Reference]:
    return _Names(_body(function)).without_own(parameters_of(function))


class _Names:
    """The names that one scope loads, those that its inner scopes take from it, and those it binds."""

    def __init__(self, nodes: Iterable[ast.AST]) -> None:
        self.references: set[Reference] = set()
        self._bound: set[str] = set()
        self._declared_outer: set[str] = set()
        self._imports: defaultdict[str, list[Import]] = defaultdict(list)
        pending = list(nodes)
        while pending:
            pending += self._visit(pending.pop())

    @property
    def own(self) -> set[str]:
        return self._bound - self._declared_outer

    def without_own(self, parameters: Iterable[str] = ()) -> set[Reference]:
        own = self.own.union(parameters)
        found: set[Reference] = set()
        for reference in self.references:
            if isinstance(reference.root, str) and reference.root in self._imports:
                found.update(replace(reference, root=each) for each in self._imports[reference.root])
            elif reference.root not in own:
                found.add(reference)
        return found

    def _visit(self, node: ast.AST) -> Iterable[ast.AST]:
        """Gives the parts of `node` that are left to look at."""
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self._bound.add(node.id)
        elif reference := reference_to(node):
            self.references.add(reference)
        elif isinstance(node, ast.Call) and (called := reference_to(node.func)):
            self.references.add(replace(called, is_called=True))
            return [*node.args, *node.keywords]
        elif isinstance(node, Function):
            self._bound.add(getattr(node, "name", ""))
            self.references |= _from_outside(node)
            outside = [node.args, *getattr(node, "decorator_list", ()), getattr(node, "returns", None)]
            return filter(None, outside)
        elif isinstance(node, ast.ClassDef):
            self._bound.add(node.name)
            self.references |= references_in(node.body)
            return [*node.bases, *node.keywords, *node.decorator_list]
        elif isinstance(node, _Comprehension):
            self.references |= _Names(ast.iter_child_nodes(node)).without_own()
            return [node.generators[0].iter]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in imports_in(node):
                self._imports[name].append(imported)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._declared_outer.update(node.names)
        else:
            return ast.iter_child_nodes(node)
        return ()
