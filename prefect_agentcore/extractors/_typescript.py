"""The exports of TypeScript modules, read with tree-sitter."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tree_sitter import Language, Node, Parser

from prefect_agentcore._common import InvalidInputError, MissingExtraError, decode_text
from prefect_agentcore.extractors._per_file import (
    FileType,
    is_camel_case,
    read_source,
    short_line,
    shown_value,
)
from prefect_agentcore.results import Extractor, Fact

_SUFFIXES = (".ts", ".tsx", ".mts", ".cts")
_MAX_TYPE_CHARS = 400
_CLASSES = {"class_declaration", "abstract_class_declaration", "class"}
_TYPES_WITH_MEMBERS = {*_CLASSES, "interface_declaration", "enum_declaration"}
_FUNCTIONS = {
    "function_declaration",
    "function_signature",
    "function_expression",
    "generator_function_declaration",
    "generator_function",
    "arrow_function",
}
_NAMESPACES = {"internal_module", "module"}
_VARIABLES = {"lexical_declaration", "variable_declaration"}


def typescript_symbols(*globs: str) -> Extractor:
    """Extract the exported classes, interfaces, types, enums, functions and constants of TypeScript files.

    Each fact's `specifier` is the module's path from the work folder, as in "./src/models".

    Args:
        *globs: The files to read, relative to the work folder. By default, `**/*.{ts,tsx,mts,cts}`.

    Raises:
        MissingExtraError: The `typescript` extra is not installed.
    """
    if find_spec("tree_sitter_typescript") is None:
        raise MissingExtraError("typescript_symbols", "typescript")
    return FileType("typescript_symbols", "**/*.{ts,tsx,mts,cts}", _SUFFIXES, _read).extractor_for(globs)


@cache
def _language(*, jsx: bool) -> Language:
    import tree_sitter_typescript as grammar

    return Language(grammar.language_tsx() if jsx else grammar.language_typescript())


def _read(workdir: Path, path: str) -> Iterator[Fact]:
    source = decode_text(read_source(workdir, path), path).encode()
    module = Parser(_language(jsx=path.endswith("x"))).parse(source).root_node
    specifier = re.sub(r"(/index)?(\.d)?\.tsx?$", "", f"./{path}")
    specifier = re.sub(r"(\.d)?\.([cm])ts$", r".\2js", specifier)
    # The grammar lags behind the language, so what it does understand of a file is kept.
    statements = [statement for statement in module.named_children if not statement.has_error]
    for fact in _merged(_exports(statements)).values():
        yield replace(fact, path=path, specifier=specifier)
    if module.has_error:
        line = source.count(b"\n", 0, _first_error(module).start_byte) + 1
        raise InvalidInputError(f"{path}, line {line}: this statement cannot be parsed, and was left out.")


def _first_error(node: Node) -> Node:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node


def _exports(statements: list[Node]) -> Iterator[Fact]:
    local: dict[str, list[Fact]] = {}
    for fact in (fact for statement in statements for fact in _declared(statement)):
        local.setdefault(fact.name, []).append(fact)

    for statement in (statement for statement in statements if statement.type == "export_statement"):
        source = _field(statement, "source")[1:-1]
        if _child(statement, "default"):
            value = statement.child_by_field_name("declaration") or statement.child_by_field_name("value")
            for fact in local.get(_text(value)) or [*_declared(value)] or [_by_name("default")]:
                yield replace(fact, attrs={**fact.attrs, "export": "default"})
        elif clause := _child(statement, "export_clause"):
            for export in (export for export in clause.named_children if export.type == "export_specifier"):
                name = _field(export, "name")
                alias = _field(export, "alias") or name
                known = [] if source else local.get(name)
                yield from (replace(fact, name=alias) for fact in known or [_by_name(alias, source)])
        elif namespace := _child(statement, "namespace_export"):
            yield Fact(kind="symbol", name=_text(namespace.named_children[-1]), ref=source)
        else:
            yield from _declared(statement)


def _by_name(name: str, source: str = "") -> Fact:
    """The definition is in another file, so the naming convention is all there is to go by."""
    return Fact(kind="type" if is_camel_case(name) else "symbol", name=name, ref=source or None)


def _merged(facts: Iterator[Fact]) -> dict[tuple[str, str], Fact]:
    """Join the overloads of a function, and the declarations of an interface."""
    merged: dict[tuple[str, str], Fact] = {}
    for fact in facts:
        if (earlier := merged.get((fact.kind, fact.name))) and earlier != fact:
            signature = "; ".join(filter(None, [earlier.signature, fact.signature])) or None
            fact = replace(earlier, signature=signature, members=(*earlier.members, *fact.members))
        merged[fact.kind, fact.name] = fact
    return merged


def _declared(node: Node | None) -> Iterator[Fact]:
    if node is None:
        return
    name = _field(node, "name") or "default"
    if node.type == "export_statement":
        yield from _declared(node.child_by_field_name("declaration"))
    elif node.type in ("ambient_declaration", "expression_statement", *_VARIABLES):
        yield from (fact for child in node.named_children for fact in _declared(child))
    elif node.type == "variable_declarator":
        yield from _variables(node)
    elif node.type in _FUNCTIONS and not _implements_overloads(node):
        yield Fact(kind="symbol", name=name, signature=_signature(node))
    elif node.type in _TYPES_WITH_MEMBERS:
        heritage = _child(node, "class_heritage") or _child(node, "extends_type_clause")
        attrs = {"bases": _text(heritage), "parameters": _field(node, "type_parameters")}
        attrs = {key: text for key, text in attrs.items() if text}
        yield Fact(kind="type", name=name, members=_members(node), attrs=attrs)
    elif node.type == "type_alias_declaration":
        aliased = short_line(_field(node, "value").removeprefix("| "), _MAX_TYPE_CHARS)
        yield Fact(kind="type", name=name, signature=f"{_field(node, 'type_parameters')} = {aliased}".strip())
    elif node.type in _NAMESPACES and (body := node.child_by_field_name("body")):
        inner = _exports(body.named_children)
        yield Fact(kind="symbol", name=name, members=tuple(dict.fromkeys(fact.name for fact in inner)))


def _variables(declarator: Node) -> Iterator[Fact]:
    target, value = declarator.child_by_field_name("name"), declarator.child_by_field_name("value")
    name, annotation = _text(target), _field(declarator, "type")
    if target is not None and target.type != "identifier":
        yield from (Fact(kind="symbol", name=name) for name in _bound_names(target))
    elif value is not None and value.type in _FUNCTIONS:
        yield Fact(kind="symbol", name=name, signature=annotation or _signature(value))
    else:
        shown = f" = {shown_value(name, _text(value))}" if value else ""
        yield Fact(kind="symbol", name=name, signature=f"{annotation}{shown}".strip() or None)


def _bound_names(pattern: Node) -> Iterator[str]:
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        yield _text(pattern)
    inner = pattern.child_by_field_name("value") or pattern.child_by_field_name("left")
    for child in [inner] if inner else pattern.named_children:
        yield from _bound_names(child)


def _implements_overloads(function: Node) -> bool:
    """Callers cannot use the signature of the body that follows a list of overloads."""
    exported = function.parent is not None and function.parent.type == "export_statement"
    before = (function.parent if exported and function.parent else function).prev_named_sibling
    while before is not None and before.type == "comment":
        before = before.prev_named_sibling
    before = before and (before.child_by_field_name("declaration") or before)
    return (
        before is not None
        and before.type in ("function_signature", "method_signature")
        and function.child_by_field_name("body") is not None
        and _field(before, "name") == _field(function, "name")
    )


def _signature(function: Node) -> str:
    parameters = _field(function, "parameters") or f"({_field(function, 'parameter')})"
    prefix = "async " if _child(function, "async") else ""
    return f"{prefix}{_field(function, 'type_parameters')}{parameters}{_field(function, 'return_type')}"


def _members(declaration: Node) -> tuple[str, ...]:
    body = declaration.child_by_field_name("body")
    members = []
    for member in body.named_children if body else []:
        name, value = _field(member, "name"), member.child_by_field_name("value")
        hidden = name.startswith("#") or _text(_child(member, "accessibility_modifier")) == "private"
        if hidden or member.type in ("comment", "decorator", "class_static_block"):
            continue
        if member.type == "enum_assignment":
            members.append(f"{name} = {shown_value(name, _text(value))}")
        elif not _implements_overloads(member):
            head = _text(member, before=member.child_by_field_name("body") or _child(member, "="))
            signature = f": {_signature(value)}" if value and value.type in _FUNCTIONS else ""
            members.append(short_line(head + ("" if _field(member, "type") else signature), _MAX_TYPE_CHARS))
    return tuple(members)


def _child(node: Node, type: str) -> Node | None:
    return next((child for child in node.children if child.type == type), None)


def _field(node: Node, name: str) -> str:
    return _text(node.child_by_field_name(name))


def _text(node: Node | None, *, before: Node | None = None) -> str:
    """A node's source on one line, without the comments and decorators in it."""
    if node is None or node.text is None:
        return ""
    source, kept, position = node.text, [], 0
    pending = [node]
    while pending:
        part = pending.pop()
        if before is not None and part.start_byte >= before.start_byte:
            break
        if part.type in ("comment", "decorator"):
            kept.append(source[position : part.start_byte - node.start_byte])
            position = part.end_byte - node.start_byte
        elif b"/" in (text := part.text or b"") or b"@" in text:
            pending.extend(reversed(part.children))
    kept.append(source[position : before.start_byte - node.start_byte if before else None])
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(b"".join(kept).decode().split()))
