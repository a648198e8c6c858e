"""What the names in a module refer to, as far as its own text says."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NOT_ENTERED = (ast.Name, ast.Constant, *_SCOPES)

_Names = Mapping[str, str | None]


@dataclass(frozen=True)
class Scope:
    """A module, class or function, without the classes and functions in it."""

    name: str
    nodes: list[ast.AST]
    module: str
    names: _Names
    """The dotted name that each variable stands for, or None where that is not certain."""

    def resolve(self, node: ast.AST | None) -> str | None:
        """The dotted name of an expression. An instance goes by the name of its class."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        start = None
        if isinstance(node, ast.Name):
            own = (
                node.id
                if hasattr(builtins, node.id)
                else f"{self.module.removesuffix('.__init__')}.{node.id}"
            )
            start = self.names.get(node.id, own)
        elif isinstance(node, ast.Call) and attributes:
            start = self.instance(node)
        return ".".join([start, *attributes]) if start else None

    def instance(self, node: ast.AST | None) -> str | None:
        """The class that an expression calls, if it is named as classes are."""
        name = self.resolve(node.func) if isinstance(node, ast.Call) else None
        return name if name and name.rpartition(".")[2][0].isupper() else None

    def imported(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
        if isinstance(node, ast.Import):
            return alias.name
        package = self.module.split(".")[: -node.level] if node.level else []
        return ".".join(filter(None, [*package, node.module, alias.name]))


def scopes(tree: ast.Module, module: str) -> Iterator[Scope]:
    """Every scope of a module. `module` is its dotted name, which for a package ends in `.__init__`."""
    pending: list[tuple[ast.AST, str, _Names, bool]] = [(tree, module.removesuffix(".__init__"), {}, False)]
    while pending:
        node, name, outer, is_method = pending.pop()
        names = dict(outer)
        scope = Scope(name, _own_nodes(node), module, names)
        _bind(scope, names, receiver=name.rpartition(".")[0] if is_method else None)
        yield scope
        is_class = isinstance(node, ast.ClassDef)
        for inner in scope.nodes:
            if isinstance(inner, _SCOPES):
                inner_name = f"{name}.{getattr(inner, 'name', '<lambda>')}"
                # Methods do not see the variables of their class.
                pending.append((inner, inner_name, outer if is_class else names, is_class))


def prefixes(name: str) -> Iterator[str]:
    """For "a.b.c": "a", "a.b" and "a.b.c"."""
    return accumulate(name.split("."), lambda prefix, part: f"{prefix}.{part}")


def _own_nodes(scope: ast.AST) -> list[ast.AST]:
    nodes, pending = [], list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        nodes.append(node := pending.pop())
        if not isinstance(node, _NOT_ENTERED):
            pending.extend(list(ast.iter_child_nodes(node))[::-1])
    return nodes


def _bind(scope: Scope, names: dict[str, str | None], receiver: str | None) -> None:
    meanings: defaultdict[str, set[str | None]] = defaultdict(set)
    assigned: dict[ast.AST | None, str | None] = {}

    def bind(name: str, meaning: str | None) -> None:
        meanings[name].add(meaning)
        names[name] = meaning if len(meanings[name]) == 1 else None

    for node in scope.nodes:
        match node:
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    bind(alias.asname or top, alias.name if alias.asname else top)
            case ast.ImportFrom():
                for alias in node.names:
                    bind(alias.asname or alias.name, scope.imported(node, alias))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                bind(node.name, f"{scope.name}.{node.name}")
            case ast.arg(arg="self" | "cls") if receiver:
                bind(node.arg, receiver)
            case ast.arg():
                bind(node.arg, scope.resolve(node.annotation))
            case ast.Assign(targets=[target], value=value) | ast.withitem(value, ast.Name() as target):
                assigned[target] = scope.instance(value)
            case ast.AnnAssign():
                assigned[node.target] = scope.resolve(node.annotation)
            case ast.Name(ctx=ast.Store()):
                bind(node.id, assigned.get(node))
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                bind(name, None)
