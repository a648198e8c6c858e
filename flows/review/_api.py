"""Public API that was removed or changed. Griffe finds the candidates."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import griffe

from prefect_agentcore.results import Fact
from review._breakages import describe, is_really_removed
from review._findings import finding
from review._git import Comparison
from review._library import UNRESOLVED, Library, Member, is_library
from review._references import prefixes
from review._sources import module_name, new_code, old_code, parse_problem

_DISTINCTIVE = re.compile(r"[A-Za-z0-9]_[A-Za-z]|^[A-Z].*[a-z][A-Z]")


def api_changes(comparison: Comparison, changes: Iterable[Fact]) -> list[Fact]:
    """An `api` fact for each broken object. Its members are the dotted names that callers know it by."""
    if all(change.attrs["status"] == "added" for change in changes):
        return []
    old, new = _libraries(comparison)
    removed: defaultdict[str, list[Member]] = defaultdict(list)
    changed: defaultdict[str, list[griffe.Breakage]] = defaultdict(list)
    for breakage in _breakages(old, new):
        if not isinstance(breakage, griffe.ObjectRemovedBreakage):
            changed[breakage.obj.path].append(breakage)
        elif is_really_removed(breakage.obj, old, new):
            removed[_definition(breakage.obj).path].append(breakage.obj)

    in_use = {name for member in new.members for name in _short_names(member)}
    facts = [_removal(members, old, new, in_use) for members in removed.values()]
    return facts + [fact for breakages in changed.values() for fact in _changes(breakages, old, new)]


def _libraries(comparison: Comparison) -> tuple[Library, Library]:
    old, new = old_code(comparison), new_code(comparison)
    modules = {path: module_name(path, comparison.paths) for path in sorted(old | new)}
    for path, module in modules.items():
        if not is_library(path, module):
            old.pop(path, None)
            new.pop(path, None)
            continue
        # A file that cannot be parsed is taken to be unchanged, or all its names would count as removed.
        versions = dict.fromkeys(side[path] for side in (old, new) if path in side)
        readable = [text for text in versions if not parse_problem(text)]
        for side in (side for side in (old, new) if path in side and side[path] not in readable):
            side[path] = readable[0] if readable else ""
    return Library(old, modules), Library(new, modules)


def _breakages(old: Library, new: Library) -> Iterator[griffe.Breakage]:
    for name, package in old.packages.items():
        if name.startswith("_"):
            continue
        if name in new.packages:
            yield from griffe.find_breaking_changes(package, new.packages[name])
        else:
            yield griffe.ObjectRemovedBreakage(package, package, None)
    # Griffe does not look inside a definition that is now imported or inherited.
    for member in old.members:
        if (
            isinstance(member, griffe.Class | griffe.Function)
            and member.is_public
            and "._" not in member.path
        ):
            now = new.find(member.path)
            if isinstance(now, griffe.Alias):
                yield from griffe.find_breaking_changes(_holding(member), _holding(_definition(now)))


def _holding(member: Member) -> griffe.Module:
    holder = griffe.Module("holder")
    holder.members["member"] = member
    return holder


def _removal(members: list[Member], old: Library, new: Library, in_use: set[str]) -> Fact:
    definition = _definition(members[0])
    known_as = {name for member in (definition, *members) for name in _spellings(member)}
    names = _best_first((name for name in known_as if new.find(name) is None), old)
    # If the definition is still there, what went is the import or the base class that offered it.
    path, line = old.place(members[0] if new.find(definition.path) else definition)
    short = [name for name in _endings(names[0]) if name not in in_use]
    kind = "name" if isinstance(definition, griffe.Alias) else definition.kind.value
    if definition.parent is not None and definition.parent.is_class and kind == "function":
        kind = "method"
    message = f"The {kind} was removed."
    if home := _new_home(definition, old, new):
        message = f"The {kind} is now `{home}`."
    return finding("api", names[0], path, line, message, names, change="removed", short=next(iter(short), ""))


def _changes(breakages: list[griffe.Breakage], old: Library, new: Library) -> Iterator[Fact]:
    # One method may stand in for several old ones, as when a subclass drops its override.
    after = breakages[0].obj
    befores: defaultdict[Member, list[str]] = defaultdict(list)
    for name in _best_first(_spellings(after), old):
        if found := old.find(name):
            befores[_definition(found)].append(name)
    for before, names in befores.items():
        change = describe(breakages, before)
        if change.phrases:
            yield finding(
                "api",
                names[0],
                *new.place(after),
                f"{'; '.join(change.phrases)}.",
                names,
                change="changed",
                refused=" ".join(change.refused),
                required=" ".join(f"{name}:{position}" for name, position in change.required.items()),
            )


def _definition(member: Member) -> Member:
    try:
        return member.final_target if isinstance(member, griffe.Alias) else member
    except UNRESOLVED:
        return member


def _spellings(member: Member) -> set[str]:
    """The dotted names that lead to a member: its own, and those made by imports of it or of its parents."""
    names = {member.path}
    if isinstance(member, griffe.Object):
        names |= set(member.aliases)
    if member.parent is not None and not member.parent.is_module:
        names |= {f"{parent}.{member.name}" for parent in _spellings(member.parent)}
    return names


def _best_first(names: Iterable[str], old: Library) -> list[str]:
    """Public names first, then those of the class that defines the member, then short ones."""

    def rank(name: str) -> tuple[bool, bool, int, str]:
        member = old.find(name)
        return not _is_public(name, old), bool(member and member.inherited), name.count("."), name

    return sorted(names, key=rank)


def _is_public(name: str, library: Library) -> bool:
    return all(link and link.is_public for link in map(library.find, prefixes(name)))


def _new_home(definition: Member, old: Library, new: Library) -> str | None:
    """Where a module's member went, if just one new public member has its name."""
    if definition.parent is None or not definition.parent.is_module or isinstance(definition, griffe.Alias):
        return None
    homes = [
        member.path
        for member in new.members
        if member.name == definition.name
        and isinstance(member, type(definition))
        and member.parent is not None
        and member.parent.is_module
        and "._" not in member.path
        and (member.path == definition.path or old.find(member.path) is None)
    ]
    return homes[0] if len(homes) == 1 else None


def _endings(name: str) -> list[str]:
    """The endings of a dotted name that prose might use for it, and would not use by chance."""
    parts = name.split(".")
    return [
        *([parts[-1]] if _DISTINCTIVE.search(parts[-1]) else []),
        *([".".join(parts[-2:])] if parts[2:] else []),
    ]


def _short_names(member: Member) -> list[str]:
    parameters = list(member.parameters) if isinstance(member, griffe.Function) else []
    return [*_endings(member.path), *(parameter.name for parameter in parameters)]
