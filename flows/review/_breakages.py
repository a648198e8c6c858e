"""Which of griffe's breakages would really break a caller, and how to say so."""

import ast
import builtins
import collections.abc
import enum
import io
import re
import unittest
from dataclasses import dataclass, field

import griffe

from review._library import UNRESOLVED, Library, Member
from review._sources import parse

_Kind = griffe.ParameterKind
_VARIADIC = (_Kind.var_positional, _Kind.var_keyword)
_STANDARD_BASES = {
    f"{prefix}{name}": value
    for prefix, module in [
        ("", builtins),
        ("collections.", collections),
        ("collections.abc.", collections.abc),
        ("typing.", collections.abc),
        ("enum.", enum),
        ("io.", io),
        ("unittest.", unittest),
    ]
    for name, value in vars(module).items()
}
_PLUMBING_NAMES = {"__all__", "__slots__", "__getattr__", "__del__", "__post_init__", "model_config"}
_PLUMBING_VALUE = re.compile(r"[\w.]*\b(TypeVar|ParamSpec|TypeVarTuple|getLogger|get_logger)\(")
_LITERAL = re.compile(r"None|True|False|-?[\d.]+|'.*'|\".*\"")


def is_really_removed(member: Member, old: Library, new: Library) -> bool:
    """False for plumbing that nobody imports, and for a name that may now be provided in another way."""
    if new.find(member.path) or member.name in _PLUMBING_NAMES or hasattr(object, member.name):
        return False
    if not member.runtime or (isinstance(member, griffe.Attribute) and _is_scaffolding(member, old)):
        return False
    parent = new.find(member.parent.path) if member.parent else None
    try:
        parent = parent.final_target if isinstance(parent, griffe.Alias) else parent
    except UNRESOLVED:
        return False
    if parent is None:
        return True
    if any(name.endswith("*") for name in parent.members):
        return False
    if "__getattr__" in parent.members and re.search(rf"""["']{member.name}["']""", new.text(parent)):
        return False
    return not (isinstance(parent, griffe.Class) and _is_inherited(member, parent, old))


def _is_scaffolding(attribute: griffe.Attribute, old: Library) -> bool:
    """A logger, a type variable, or a variable that a module sets in a loop or deletes again."""
    if _PLUMBING_VALUE.match(str(attribute.value)):
        return True
    tree = parse(old.text(attribute)) if attribute.parent is attribute.module else None
    statements = [each for each in (tree.body if tree else []) if isinstance(each, ast.For | ast.Delete)]
    names = [node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)]
    return any(node.id == attribute.name and not isinstance(node.ctx, ast.Load) for node in names)


def _is_inherited(member: Member, cls: griffe.Class, old: Library) -> bool:
    """Whether a base class from outside the repository has this member."""
    if isinstance(member, griffe.Function):
        body = old.text(member).split("\n")[(member.lineno or 1) - 1 : member.endlineno]
        overrides = any("override" in str(decorator.value) for decorator in member.decorators)
        if cls.bases and (overrides or any(f"super().{member.name}(" in line for line in body)):
            return True
    bases = [base for each in (cls, *_ancestors(cls)) for base in each.bases]
    names = [base if isinstance(base, str) else base.canonical_path for base in bases]
    return any(hasattr(_STANDARD_BASES.get(name, object), member.name) for name in names)


@dataclass
class Change:
    """How an object changed."""

    phrases: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Keywords that a call can no longer pass."""
    required: dict[str, int] = field(default_factory=dict)
    """Parameters that a call must now pass, and how many positional arguments come before each."""


def describe(breakages: list[griffe.Breakage], before: Member) -> Change:
    """How `before` differs from the object that the breakages are about."""
    change, after = Change(), breakages[0].obj
    breakages = [breakage for breakage in breakages if _concerns(breakage, before)]
    for breakage in breakages:
        was, now = breakage.old_value, breakage.new_value
        match breakage:
            case griffe.ParameterRemovedBreakage() if not _is_only_renamed(was, before, after):
                change.phrases.append(f"Parameter {_spelled(was)} was removed")
                if not any(parameter.kind is _Kind.var_keyword for parameter in _parameters(after)):
                    change.refused.append(was.name)
            case griffe.ParameterAddedRequiredBreakage() if _is_only_renamed(now, after, before):
                pass
            case griffe.ParameterAddedRequiredBreakage() | griffe.ParameterChangedRequiredBreakage():
                change.phrases.append(f"Parameter `{now.name}` is now required")
                change.required[now.name] = _position(now, after)
            case griffe.ParameterChangedKindBreakage() if was.name not in ("self", "cls"):
                change.phrases.append(f"Parameter `{now.name}` is now {now.kind.value}")
            case griffe.ParameterChangedDefaultBreakage() if _differ_as_literals(was.default, now.default):
                change.phrases.append(
                    f"The default of `{now.name}` went from `{was.default}` to `{now.default}`"
                )
            case griffe.ObjectChangedKindBreakage() if _is_property(before) != _is_property(after):
                change.phrases.append(
                    "It is now a property" if _is_property(after) else "It must now be called"
                )
            case griffe.ClassRemovedBaseBreakage() if lost := _lost_bases(before, after):
                change.phrases.append(f"It no longer inherits from {_listed(lost)}")
    moved = [each.old_value.name for each in breakages if isinstance(each, griffe.ParameterMovedBreakage)]
    if moved := [name for name in dict.fromkeys(moved) if name not in ("self", "cls")]:
        change.phrases.append(f"The position of {_listed(moved)} changed")
    change.phrases = list(dict.fromkeys(change.phrases))
    change.phrases[1:] = [phrase[0].lower() + phrase[1:] for phrase in change.phrases[1:]]
    return change


def _concerns(breakage: griffe.Breakage, before: Member) -> bool:
    if isinstance(breakage, griffe.ParameterAddedRequiredBreakage):
        return isinstance(before, griffe.Function) and breakage.new_value.name not in before.parameters
    was = breakage.old_value
    return not isinstance(was, griffe.Parameter) or any(each is was for each in _parameters(before))


def _spelled(parameter: griffe.Parameter) -> str:
    stars = "*" * (_VARIADIC.index(parameter.kind) + 1) if parameter.kind in _VARIADIC else ""
    return f"`{stars}{parameter.name}`"


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _is_only_renamed(parameter: griffe.Parameter, function: Member, other: Member) -> bool:
    """Whether callers never name this parameter, and the other version has one in its place."""
    if parameter.kind in _VARIADIC:
        return any(each.kind is parameter.kind for each in _parameters(other))
    is_operator = function.is_special and function.name not in ("__init__", "__new__", "__call__")
    unnamed = is_operator or parameter.kind is _Kind.positional_only or parameter.name in ("self", "cls")
    names = [each.name for each in _parameters(function)]
    return unnamed and parameter.name in names[: len(_parameters(other))]


def _position(parameter: griffe.Parameter, function: Member) -> int:
    names = [each.name for each in _parameters(function) if each.name not in ("self", "cls")]
    by_position = parameter.kind is not _Kind.keyword_only and parameter.name in names
    return names.index(parameter.name) if by_position else 255


def _parameters(member: Member) -> list[griffe.Parameter]:
    return list(member.parameters) if isinstance(member, griffe.Function) else []


def _differ_as_literals(was: object, now: object) -> bool:
    """A default that is a name or a call may well have kept its value."""
    return str(was) != str(now) and all(_LITERAL.fullmatch(str(each)) for each in (was, now))


def _is_property(member: Member) -> bool:
    return isinstance(member, griffe.Attribute) and "property" in member.labels


def _lost_bases(before: Member, after: Member) -> list[str]:
    if not (isinstance(before, griffe.Class) and isinstance(after, griffe.Class)):
        return []
    kept = {_base_name(base) for cls in (after, *_ancestors(after)) for base in cls.bases}
    lost = (name for name in map(_base_name, before.bases) if name not in kept)
    return [name for name in lost if name not in ("object", "Generic", "Protocol", "ABC") and name[0] != "_"]


def _base_name(base: str | griffe.Expr) -> str:
    return str(base).partition("[")[0].rpartition(".")[2]


def _ancestors(cls: griffe.Class) -> list[griffe.Class]:
    try:
        return cls.mro()
    except ValueError:  # The bases form a cycle, or have no consistent order.
        return []
