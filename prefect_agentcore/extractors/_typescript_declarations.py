"""The facts of single TypeScript declarations."""

from collections.abc import Iterator

from tree_sitter import Node

from prefect_agentcore.extractors._per_file import is_camel_case, short_line, shown_value
from prefect_agentcore.extractors._typescript_tree import child_of, field_text, text_of
from prefect_agentcore.results import Fact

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
_VARIABLES = {"lexical_declaration", "variable_declaration"}


def declared(node: Node | None) -> Iterator[Fact]:
    """The facts of a statement, or of a function or a class that is a value. Namespaces are left out."""
    if node is None:
        return
    name = field_text(node, "name") or "default"
    if node.type == "export_statement":
        yield from declared(node.child_by_field_name("declaration"))
    elif node.type in ("ambient_declaration", "expression_statement", *_VARIABLES):
        yield from (fact for child in node.named_children for fact in declared(child))
    elif node.type == "variable_declarator":
        yield from _variables(node)
    elif node.type in _FUNCTIONS and not _implements_overloads(node):
        yield Fact(kind="symbol", name=name, signature=_signature(node))
    elif node.type in _TYPES_WITH_MEMBERS:
        heritage = child_of(node, "class_heritage") or child_of(node, "extends_type_clause")
        attrs = {"bases": text_of(heritage), "parameters": field_text(node, "type_parameters")}
        attrs = {key: text for key, text in attrs.items() if text}
        yield Fact(kind="type", name=name, members=_members(node), attrs=attrs)
    elif node.type == "type_alias_declaration":
        aliased = short_line(field_text(node, "value").removeprefix("| "), _MAX_TYPE_CHARS)
        yield Fact(
            kind="type", name=name, signature=f"{field_text(node, 'type_parameters')} = {aliased}".strip()
        )
    elif node.type == "import_alias" and node.parent is not None and node.parent.type == "export_statement":
        yield by_name(text_of(node.named_children[0]))


def by_name(name: str, source: str = "") -> Fact:
    """The definition is in another file, so the naming convention is all there is to go by."""
    return Fact(kind="type" if is_camel_case(name) else "symbol", name=name, ref=source or None)


def _variables(declarator: Node) -> Iterator[Fact]:
    target, value = declarator.child_by_field_name("name"), declarator.child_by_field_name("value")
    name, annotation = text_of(target), field_text(declarator, "type")
    if target is not None and target.type != "identifier":
        yield from (Fact(kind="symbol", name=name) for name in _bound_names(target))
    elif value is not None and value.type in _FUNCTIONS:
        yield Fact(kind="symbol", name=name, signature=annotation or _signature(value))
    else:
        shown = f" = {shown_value(name, text_of(value))}" if value else ""
        yield Fact(kind="symbol", name=name, signature=f"{annotation}{shown}".strip() or None)


def _bound_names(pattern: Node) -> Iterator[str]:
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        yield text_of(pattern)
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
        and field_text(before, "name") == field_text(function, "name")
    )


def _signature(function: Node) -> str:
    parameters = field_text(function, "parameters") or f"({field_text(function, 'parameter')})"
    prefix = "async " if child_of(function, "async") else ""
    return (
        f"{prefix}{field_text(function, 'type_parameters')}{parameters}{field_text(function, 'return_type')}"
    )


def _members(declaration: Node) -> tuple[str, ...]:
    body = declaration.child_by_field_name("body")
    members = []
    for member in body.named_children if body else []:
        name, value = field_text(member, "name"), member.child_by_field_name("value")
        hidden = name.startswith("#") or text_of(child_of(member, "accessibility_modifier")) == "private"
        if hidden or member.type in ("comment", "decorator", "class_static_block"):
            continue
        if member.type == "enum_assignment":
            members.append(f"{name} = {shown_value(name, text_of(value))}")
        elif not _implements_overloads(member):
            head = text_of(member, before=member.child_by_field_name("body") or child_of(member, "="))
            signature = f": {_signature(value)}" if value and value.type in _FUNCTIONS else ""
            members.append(
                short_line(head + ("" if field_text(member, "type") else signature), _MAX_TYPE_CHARS)
            )
    return tuple(members)
