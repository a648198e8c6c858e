"""What a TypeScript file, namespace or `declare module` block offers to other code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from tree_sitter import Node

from prefect_agentcore.extractors._typescript_declarations import by_name, declared
from prefect_agentcore.extractors._typescript_tree import child_of, field_text, text_of
from prefect_agentcore.results import Fact

_NAMESPACES = ("internal_module", "module")
_WRAPPERS = ("export_statement", "ambient_declaration", "expression_statement")
_COMMON_JS = ("module.exports", "exports.")
_NAMES = ("identifier", "member_expression")


class Block:
    """A list of statements. It is `ambient` in a `.d.ts` file and under `declare`."""

    def __init__(self, node: Node, *, ambient: bool) -> None:
        self.ambient = ambient
        self._node = node
        # What the grammar does understand of a file is kept.
        self._statements = [each for each in node.named_children if not each.has_error or _has_body(each)]

    def is_module(self) -> bool:
        return any(each.type in ("import_statement", "export_statement") for each in self._node.children)

    def exports(self) -> Iterator[Fact]:
        exports_all = self.ambient and not any(map(_lists_exports, self._statements))
        for statement in self._statements:
            if statement.type == "export_statement":
                yield from self._exported_by(statement)
            elif exports_all:
                yield from self._declared(statement)

    def outside_blocks(self) -> Iterator[tuple[str | None, Block]]:
        """The body of each `declare module "name"` with that name, and of `declare global` with None."""
        for statement in self._statements:
            inner = _unwrapped(statement)
            body = inner.child_by_field_name("body")
            if inner.type == "statement_block" and statement.type == "ambient_declaration":
                yield None, Block(inner, ambient=True)
            elif body and (name := _module_name(inner)):
                block = Block(body, ambient=True)
                yield name, block
                yield from ((None, each) for inner_name, each in block.outside_blocks() if inner_name is None)

    def hides_definitions(self) -> bool:
        """Whether it defines types or functions, or exports as CommonJS does, and has no `export` at all."""
        if any(statement.type == "export_statement" for statement in self._statements):
            return False
        for statement in self._statements:
            if statement.type == "expression_statement" and text_of(statement).startswith(_COMMON_JS):
                return True
        facts = [fact for facts in self._local.values() for fact in facts]
        return any(not (fact.kind == "symbol" and _is_plain_value(fact)) for fact in facts)

    @cached_property
    def _local(self) -> dict[str, list[Fact]]:
        local = defaultdict(list)
        for statement in self._statements:
            for fact in self._declared(statement):
                local[fact.name].append(fact)
        return dict(local)

    def _declared(self, statement: Node) -> Iterator[Fact]:
        if namespace := self._namespace(statement):
            name, block = namespace
            members = dict.fromkeys(fact.name for fact in block.exports())
            yield Fact(kind="symbol", name=name, members=tuple(members))
        elif not statement.has_error:
            yield from declared(statement)

    def _namespace(self, statement: Node) -> tuple[str, Block] | None:
        inner = _unwrapped(statement)
        body = inner.child_by_field_name("body")
        if inner.type not in _NAMESPACES or body is None or _module_name(inner) is not None:
            return None
        is_declared = inner.parent is not None and inner.parent.type == "ambient_declaration"
        return field_text(inner, "name"), Block(body, ambient=self.ambient or is_declared)

    def _exported_by(self, statement: Node) -> Iterator[Fact]:
        source = field_text(statement, "source")[1:-1]
        if child_of(statement, "default"):
            value = statement.child_by_field_name("declaration") or statement.child_by_field_name("value")
            for fact in self._local.get(text_of(value)) or [*declared(value)] or [by_name("default")]:
                yield replace(fact, attrs={**fact.attrs, "export": "default"})
        elif child_of(statement, "="):
            yield from self._assigned(_parts(statement)[0])
        elif clause := child_of(statement, "export_clause"):
            for export in (export for export in clause.named_children if export.type == "export_specifier"):
                name = field_text(export, "name")
                alias = field_text(export, "alias") or name
                known = [] if source else self._local.get(name)
                yield from (replace(fact, name=alias) for fact in known or [by_name(alias, source)])
        elif namespace := child_of(statement, "namespace_export"):
            yield Fact(kind="symbol", name=text_of(namespace.named_children[-1]), ref=source)
        else:
            yield from self._declared(statement)

    def _assigned(self, value: Node) -> Iterator[Fact]:
        """`export = value` makes the module that value, and its members the module's named exports."""
        name = text_of(value)
        facts = self._local.get(name) or [*declared(value)]
        if not facts:
            facts = [by_name(name.rpartition(".")[2] if value.type in _NAMES else "default")]
        for fact in facts:
            yield replace(fact, attrs={**fact.attrs, "export": "module.exports"})
        for namespace_name, block in filter(None, map(self._namespace, self._statements)):
            if namespace_name == name:
                yield from block.exports()
        if value.type == "object":
            yield from self._properties(value)

    def _properties(self, value: Node) -> Iterator[Fact]:
        for part in _parts(value):
            key = part.child_by_field_name("key") or part.child_by_field_name("name") or part
            if key.type in ("property_identifier", "shorthand_property_identifier"):
                name = text_of(key)
                known = self._local.get(field_text(part, "value") or text_of(part))
                yield from (replace(fact, name=name) for fact in known or [by_name(name)])


def merged(facts: Iterable[Fact]) -> list[Fact]:
    """Join the overloads of a function, and the declarations of an interface or a namespace."""
    groups: defaultdict[object, list[Fact]] = defaultdict(list)
    for fact in facts:
        place = fact.specifier, fact.attrs.get("augments")
        groups[fact.kind, fact.name, place].append(fact)
    return [_joined(group) for group in groups.values()]


def _joined(facts: list[Fact]) -> Fact:
    signatures = dict.fromkeys(fact.signature for fact in facts if fact.signature)
    members = dict.fromkeys(member for fact in facts for member in fact.members)
    attrs = {name: text for fact in reversed(facts) for name, text in fact.attrs.items()}
    if attrs.get("export") == "default" and any("export" not in fact.attrs for fact in facts):
        del attrs["export"]  # It can be imported by its name too.
    return replace(facts[0], signature="; ".join(signatures) or None, members=tuple(members), attrs=attrs)


def _parts(node: Node) -> list[Node]:
    return [part for part in node.named_children if part.type not in ("comment", "decorator")]


def _unwrapped(statement: Node) -> Node:
    """What stands after `export` and `declare`."""
    while statement.type in _WRAPPERS and (parts := _parts(statement)):
        statement = parts[0]
    return statement


def _has_body(statement: Node) -> bool:
    """Whether it holds statements of its own, so that an error in one need not cost the others."""
    return statement.type in _WRAPPERS and _unwrapped(statement).type in (*_NAMESPACES, "statement_block")


def _module_name(node: Node) -> str | None:
    name = node.child_by_field_name("name")
    if node.type == "module" and name is not None and name.type == "string":
        return text_of(name)[1:-1]
    return None


def _lists_exports(statement: Node) -> bool:
    """Without such a statement, an ambient block exports all that it declares."""
    if statement.type != "export_statement" or statement.child_by_field_name("declaration"):
        return False
    return child_of(statement, "namespace") is None  # `export as namespace X` only names a global.


def _is_plain_value(fact: Fact) -> bool:
    return not fact.members and (fact.signature or "=").startswith(("=", ":"))
