"""The public names of Python modules, read from their syntax trees."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from prefect_agentcore.extractors._per_file import (
    FileType,
    NoFactsError,
    Reading,
    is_camel_case,
    short_line,
    shown_value,
)
from prefect_agentcore.extractors._python_imports import ImportPaths
from prefect_agentcore.extractors._python_module import parse_module
from prefect_agentcore.results import Extractor, Fact

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_MAX_ALIAS_CHARS = 400
_TYPE_FACTORIES = {"NewType", "NamedTuple", "namedtuple", "TypedDict", "Enum", "IntEnum", "StrEnum"}
_NEVER_TRUE_ON_IMPORT = {"TYPE_CHECKING", "__name__ == '__main__'"}
_CALLED_BY_USERS = {"__init__", "__new__", "__call__"}
_CHANGE_THE_CALL = {"property", "cached_property", "classmethod", "staticmethod"}


def python_symbols(*globs: str) -> Extractor:
    """Extract the public classes, type aliases, functions and constants of Python files.

    A name is public if `__all__` lists it or, where there is no `__all__`, if it has no leading
    underscore. Each fact's `specifier` is the module to import it from.

    Args:
        *globs: The files to read, relative to the work folder. By default, `**/*.py`.
    """
    return FileType("python_symbols", "**/*.py", (".py", ".pyi"), _read).extractor_for(globs)


def _read(reading: Reading, path: str) -> list[Fact]:
    body = parse_module(reading.workdir, path).body
    specifier = reading.shared(ImportPaths).of(path)
    is_package = Path(path).stem == "__init__"
    package = (specifier or "") if is_package else (specifier or "").rpartition(".")[0]

    definitions = _definitions(body)
    listed, complete = _dunder_all(body)
    names = list(listed)
    if not complete:
        names += [
            name
            for name, nodes in definitions.items()
            if not name.startswith("_") and _is_offered(name, nodes[0], package if is_package else None)
        ]
    if not names and not complete and set(_public_definitions(body)) - definitions.keys():
        raise NoFactsError("classes and functions count only where importing the module surely defines them.")
    facts = [_fact(name, definitions.get(name, []), package) for name in dict.fromkeys(names)]
    return [replace(fact, path=path, specifier=specifier) for fact in facts]


def _public_definitions(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The classes and functions with no leading underscore that stand anywhere at the module's level."""
    for node in nodes:
        if isinstance(node, _Function | ast.ClassDef):
            if not node.name.startswith("_"):
                yield node.name
        elif not isinstance(node, ast.expr):
            yield from _public_definitions(ast.iter_child_nodes(node))


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """What importing could run. Fallback branches come first, so that the main branch's names win."""
    for node in body:
        if isinstance(node, ast.If):
            yield from _statements(node.orelse)
            if _last_name(node.test) not in _NEVER_TRUE_ON_IMPORT:
                yield from _statements(node.body)
        elif isinstance(node, ast.Try | ast.TryStar):
            fallbacks = [statement for handler in node.handlers for statement in handler.body]
            yield from _statements([*fallbacks, *node.body, *node.orelse, *node.finalbody])
        elif isinstance(node, ast.With):
            yield from _statements(node.body)
        else:
            yield node


def _definitions(body: Sequence[ast.stmt]) -> dict[str, list[ast.stmt]]:
    """The statement that gives each name its last value, or all the overloads of a function."""
    found: dict[str, list[ast.stmt]] = {}
    for node in _statements(body):
        if isinstance(node, ast.Delete):
            for target in node.targets:
                found.pop(ast.unparse(target), None)
        for name in _bound_names(node):
            overloads = [earlier for earlier in found.get(name, []) if "overload" in _decorators(earlier)]
            if "overload" in _decorators(node):
                found[name] = [*overloads, node]
            elif not overloads and {"setter", "deleter"}.isdisjoint(_decorators(node)):
                found[name] = [node]
    return found


def _bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, _Function | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names if alias.name != "*"]
    return [name.id for name in _targets(node) if isinstance(name, ast.Name)]


def _targets(node: ast.AST) -> list[ast.Name | ast.Attribute]:
    if not isinstance(node, ast.Assign | ast.AnnAssign) and not _is_type_statement(node):
        return []
    stores = (part for part in ast.iter_child_nodes(node) if _is_store(part))
    parts = (part for store in stores for part in ast.walk(store))
    return [part for part in parts if isinstance(part, ast.Name | ast.Attribute) and _is_store(part)]


def _is_store(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _is_type_statement(node: ast.AST) -> bool:
    return type(node).__name__ == "TypeAlias"  # The class is new in Python 3.12.


def _dunder_all(body: Sequence[ast.stmt]) -> tuple[list[str], bool]:
    """The names that `__all__` spells out, and whether those are known to be all of it."""
    values: list[ast.expr] = []
    for node in _statements(body):
        match node:
            case (
                ast.Assign(targets=[ast.Name("__all__")], value=value)
                | ast.AnnAssign(target=ast.Name("__all__"), value=ast.expr() as value)
                | ast.AugAssign(target=ast.Name("__all__"), value=value)
                | ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__"), "extend" | "append"), [value]))
            ):
                values.append(value)
    items = [item for value in values for item in _items(value)]
    names = [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]
    return names, bool(values) and len(names) == len(items)


def _items(value: ast.expr) -> list[ast.expr]:
    if isinstance(value, ast.BinOp):
        return [*_items(value.left), *_items(value.right)]
    return value.elts if isinstance(value, ast.List | ast.Tuple | ast.Set) else [value]


def _is_offered(name: str, node: ast.stmt, package: str | None) -> bool:
    """An import counts if it is written `x as x`, or if a package takes it from its own modules."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return True
    if any(alias.name == alias.asname == name for alias in node.names):
        return True
    if package is None or isinstance(node, ast.Import):
        return False
    return node.level > 0 or f"{node.module}.".startswith(f"{package}.")


def _fact(name: str, nodes: list[ast.stmt], package: str) -> Fact:
    node = nodes[0] if nodes else None
    if isinstance(node, ast.ClassDef):
        attrs = {
            "bases": ", ".join(map(ast.unparse, [*node.bases, *node.keywords])),
            "decorators": ", ".join(short_line(ast.unparse(each)) for each in node.decorator_list),
            "parameters": _type_parameters(node),
        }
        attrs = {key: text for key, text in attrs.items() if text}
        return Fact(kind="type", name=name, members=_members(node), attrs=attrs)
    if isinstance(node, _Function):
        signatures = [_signature("", each) for each in nodes if isinstance(each, _Function)]
        return Fact(kind="symbol", name=name, signature="; ".join(signatures))
    if node is None or isinstance(node, ast.Import | ast.ImportFrom):
        # The definition is in another file, so the naming convention is all there is to go by.
        kind = "type" if is_camel_case(name) else "symbol"
        return Fact(kind=kind, name=name, ref=_origin(name, node, package) if node else None)
    if aliased := _aliased_type(name, node):
        signature = f"{_type_parameters(node)} = {short_line(ast.unparse(aliased), _MAX_ALIAS_CHARS)}"
        return Fact(kind="type", name=name, signature=signature.strip())
    return Fact(kind="symbol", name=name, signature=_annotation_and_value(name, node).strip() or None)


def _origin(name: str, node: ast.Import | ast.ImportFrom, package: str) -> str:
    original = next((alias.name for alias in node.names if alias.asname == name), name)
    if isinstance(node, ast.Import):
        return original
    parents = package.split(".")
    start = parents[: max(len(parents) - node.level + 1, 0)] if node.level else []
    return ".".join(filter(None, [*start, node.module, original]))


def _aliased_type(name: str, node: ast.stmt) -> ast.expr | None:
    value: ast.expr | None = getattr(node, "value", None)
    match node:
        case ast.AnnAssign(annotation=annotation):
            is_type = _last_name(annotation) == "TypeAlias"
        case ast.Assign(value=ast.Call(func=function)):
            is_type = _last_name(function) in _TYPE_FACTORIES
        case ast.Assign(value=ast.Subscript() | ast.BinOp(op=ast.BitOr()) | ast.Name() | ast.Attribute()):
            is_type = is_camel_case(name)
        case _:
            is_type = _is_type_statement(node)
    return value if is_type else None


def _members(cls: ast.ClassDef) -> tuple[str, ...]:
    """Fields in the order of their declaration, then methods."""
    definitions = _definitions(cls.body)
    for name, node in _instance_attributes(definitions.get("__init__", [])):
        definitions.setdefault(name, [node])
    fields, methods = [], []
    for name, nodes in definitions.items():
        for node in nodes if name in _CALLED_BY_USERS or not name.startswith("_") else []:
            if isinstance(node, _Function):
                marks = [f"@{each} " for each in _decorators(node) if each in _CHANGE_THE_CALL]
                methods.append("".join(marks) + _signature(name, node))
            elif isinstance(node, ast.ClassDef):
                fields.append(f"class {name}")
            else:
                fields.append(name + _annotation_and_value(name, node))
    return (*fields, *methods)


def _instance_attributes(initializers: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    for initializer in initializers:
        for node in _statements(initializer.body if isinstance(initializer, _Function) else []):
            for target in _targets(node):
                if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                    yield target.attr, node


def _signature(name: str, function: _Function) -> str:
    prefix = "async " if isinstance(function, ast.AsyncFunctionDef) else ""
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{prefix}{name}{_type_parameters(function)}({_parameters(function.args)}){returns}"


def _parameters(arguments: ast.arguments) -> str:
    def shown(parameter: ast.arg, default: ast.expr) -> ast.expr:
        return ast.Name(shown_value(parameter.arg, ast.unparse(default)))

    positional = [*arguments.posonlyargs, *arguments.args]
    with_defaults = positional[len(positional) - len(arguments.defaults) :]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    copied = copy(arguments)
    copied.defaults = list(map(shown, with_defaults, arguments.defaults))
    copied.kw_defaults = [default and shown(parameter, default) for parameter, default in keywords]
    return ast.unparse(copied)


def _annotation_and_value(name: str, node: ast.stmt) -> str:
    annotation = f": {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else ""
    match node:
        case (
            ast.AnnAssign(target=ast.Name(), value=ast.expr() as value)
            | ast.Assign(targets=[ast.Name(), *_], value=value)
        ):
            return f"{annotation} = {shown_value(name, ast.unparse(value))}"
    return annotation


def _type_parameters(node: ast.stmt) -> str:
    parameters = getattr(node, "type_params", [])
    return f"[{', '.join(map(ast.unparse, parameters))}]" if parameters else ""


def _decorators(node: ast.stmt) -> list[str]:
    return [_last_name(decorator) for decorator in getattr(node, "decorator_list", [])]


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ast.unparse(node)
