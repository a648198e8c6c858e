"""Code that changes an object which other code defines: `RULES.append(...)`, `@agent.tool`, or a cache."""

import ast
from collections.abc import Iterator

from prefect_agentcore._sources._references import Function, Reference, local_names, reference_to

_LEAVES_IT_AS_IT_IS = frozenset(
    {"debug", "info", "warning", "error", "exception", "setLevel", "addHandler", "mkdir", "serve", "deploy"}
)
_ADDS = frozenset({"add", "append", "extend", "insert", "setdefault", "update"})


def changed_by(statement: ast.stmt) -> Iterator[Reference]:
    """What a statement changes in place, with the attribute or method that it does so through."""
    for node in _calls_for_effect(statement):
        reference = _root_reference(node)
        if reference and reference.attributes and reference.attributes[-1] not in _LEAVES_IT_AS_IT_IS:
            yield reference
    for target in assigned_by(statement):
        if isinstance(target, ast.Attribute | ast.Subscript) and (reference := _root_reference(target)):
            yield reference


def functions_called_for_effect(statement: ast.stmt) -> Iterator[str]:
    """As in `register("a", A)` or `@register`."""
    for reference in map(_root_reference, _calls_for_effect(statement)):
        if reference and not reference.attributes:
            yield str(reference.root)


def globals_filled_by(function: Function) -> set[str]:
    """The names outside a function that it assigns, or adds to."""
    filled = set()
    for node in ast.walk(function):
        targets = list(assigned_by(node))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _ADDS:
            targets.append(node.func)
        for target in targets:
            if not isinstance(target, ast.Name) and (reference := _root_reference(target)):
                filled.add(str(reference.root))
        if isinstance(node, ast.Global):
            filled.update(node.names)
    return filled - local_names(function)


def keeps_results(function: Function) -> bool:
    """Whether a function is a cache: it is decorated as one, or it looks where it has stored something."""
    decorators = map(ast.unparse, getattr(function, "decorator_list", ()))
    if any(names_a_cache(decorator.partition("(")[0]) for decorator in decorators):
        return True
    if getattr(function, "name", "") == "__init__":
        return False
    stores: list[ast.expr] = []
    loads: list[Reference | None] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            stores += assigned_by(node)
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            loads.append(reference_to(node))
    local = local_names(function) - {"self", "cls"} if stores else set()
    stored = [_root_reference(target) for target in stores]
    # Storing under a key loads the container too, which is no look at what it holds.
    by_key = [_root_reference(target) for target in stores if isinstance(target, ast.Subscript)]
    return any(
        place and place.root not in local and loads.count(place) > by_key.count(place) for place in stored
    )


def names_a_cache(name: str) -> bool:
    return "cache" in name.lower() or "memoi" in name.lower()


def assigned_by(node: ast.AST) -> Iterator[ast.expr]:
    """The names, attributes and items on the left of an assignment."""
    pending: list[ast.expr] = []
    if isinstance(node, ast.Assign):
        pending += node.targets
    elif isinstance(node, ast.AnnAssign | ast.AugAssign):
        pending.append(node.target)
    elif type(node).__name__ == "TypeAlias":  # From Python 3.12.
        pending.append(vars(node)["name"])
    while pending:
        target = pending.pop()
        if isinstance(target, ast.Tuple | ast.List):
            pending += target.elts
        elif isinstance(target, ast.Starred):
            pending.append(target.value)
        else:
            yield target


def _calls_for_effect(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.Expr):
        return [statement.value] if isinstance(statement.value, ast.Call) else []
    return list(getattr(statement, "decorator_list", ()))


def _root_reference(node: ast.AST) -> Reference | None:
    """The name and attributes that an expression starts with: `a.b` of `a.b[0].c()`."""
    while True:
        if reference := reference_to(node):
            return reference
        if isinstance(node, ast.Call):
            node = node.func
        elif isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        else:
            return None
