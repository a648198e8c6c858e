"""Code and documentation that still use API that was removed or changed."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from prefect_agentcore.results import Fact
from review._findings import finding
from review._git import Comparison
from review._references import Scope, prefixes, scopes
from review._sources import module_name, new_code, new_docs, parse

_HISTORY_FILE = re.compile(r"change(s|log)|history|news|release|migrat|upgrad|deprecat", re.IGNORECASE)
_HISTORY_TEXT = re.compile(
    r"\b(removed|renamed|deprecated|replaced|formerly|previously|no longer|versionchanged)\b", re.IGNORECASE
)
_EXPECTS_FAILURE = re.compile(r"\b(Import|ModuleNotFound|Attribute)Error\b|(raises|Raises)\(TypeError")
_DOTTED = re.compile(r"(?<![\w/-])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*(?![\w-])")
_FROM_IMPORT = re.compile(r"\bfrom ([\w.]+) import (\([^)]*\)|[\w, ]*)")

_Use = tuple[int, Fact, str]
"""A line, the broken API that it uses, and what is wrong."""


def stale_uses(comparison: Comparison, broken: Iterable[Fact]) -> list[Fact]:
    """A `use` fact for each line that relies on one of the `api` facts."""
    removed: dict[str, Fact] = {}
    changed: dict[str, Fact] = {}
    for fact in broken:
        for name in fact.members:
            if fact.attrs["change"] == "removed":
                removed[name] = fact
            elif "refused" in fact.attrs or "required" in fact.attrs:
                changed[name.removesuffix(".__init__")] = fact
    words = {name.rpartition(".")[2] for name in [*removed, *changed]}
    if not words:
        return []

    uses: dict[str, Iterable[_Use]] = {}
    for path, text in new_code(comparison).items():
        if not words.isdisjoint(re.findall(r"\w+", text)) and (tree := parse(text)):
            uses[path] = _in_code(tree, text, module_name(path, comparison.paths), removed, changed)
    for path, text in new_docs(comparison).items():
        if not _HISTORY_FILE.search(path):
            uses[path] = _in_docs(text, removed)
    facts = (
        finding("use", fact.attrs["subject"], path, line, message)
        for path in uses
        for line, fact, message in uses[path]
    )
    return list({(fact.path, fact.name): fact for fact in facts}.values())


def _in_code(
    tree: ast.Module, text: str, module: str, removed: Mapping[str, Fact], changed: Mapping[str, Fact]
) -> list[_Use]:
    uses = [use for scope in scopes(tree, module) for use in _in_scope(scope, removed, changed)]
    excused = _lines_that_expect_failure(tree, text.split("\n")) if uses else set()
    return [use for use in uses if use[0] not in excused]


def _in_scope(scope: Scope, removed: Mapping[str, Fact], changed: Mapping[str, Fact]) -> Iterator[_Use]:
    for node in scope.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if fact := _removed_part(scope.imported(node, alias), removed):
                    yield alias.lineno, fact, "Imports it, but it is gone."
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            # A name that an import binds is reported once, at the import.
            is_bound = isinstance(node, ast.Name) and node.id in scope.names
            if not is_bound and (fact := removed.get(scope.resolve(node) or "")):
                yield node.end_lineno or node.lineno, fact, "Uses it, but it is gone."
        elif isinstance(node, ast.Call) and (fact := changed.get(scope.resolve(node.func) or "")):
            yield from _in_call(node, fact)


def _in_call(call: ast.Call, fact: Fact) -> Iterator[_Use]:
    keywords = {keyword.arg: keyword for keyword in call.keywords}
    for name in fact.attrs.get("refused", "").split():
        if name in keywords:
            yield keywords[name].lineno, fact, f"Passes `{name}`, which was removed."
            return
    if None not in keywords and not any(isinstance(argument, ast.Starred) for argument in call.args):
        for name, position in (each.split(":") for each in fact.attrs.get("required", "").split()):
            if name not in keywords and len(call.args) <= int(position):
                yield call.lineno, fact, f"Does not pass `{name}`, which is now required."


def _lines_that_expect_failure(tree: ast.Module, lines: list[str]) -> set[int]:
    """Fallbacks for older versions, and tests that a name is gone."""
    excused: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.With):
            guards = (
                [handler.lineno for handler in node.handlers] if isinstance(node, ast.Try) else [node.lineno]
            )
            if any(_EXPECTS_FAILURE.search(lines[line - 1]) for line in guards):
                excused.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return excused


def _in_docs(text: str, removed: Mapping[str, Fact]) -> Iterator[_Use]:
    short = {fact.attrs["short"]: fact for fact in removed.values() if "short" in fact.attrs}
    first_line = 1
    for paragraph in text.split("\n\n"):
        for offset, fact in [] if _HISTORY_TEXT.search(paragraph) else _mentions(paragraph, removed, short):
            yield first_line + paragraph.count("\n", 0, offset), fact, "Mentions it, but it is gone."
        first_line += paragraph.count("\n") + 2


def _mentions(
    text: str, removed: Mapping[str, Fact], short: Mapping[str, Fact]
) -> Iterator[tuple[int, Fact]]:
    imported = set()
    for statement in _FROM_IMPORT.finditer(text):
        for word in _DOTTED.finditer(text, *statement.span(2)):
            imported.add(word.start())
            if fact := _removed_part(f"{statement[1]}.{word[0]}", removed):
                yield word.start(), fact
    for word in (word for word in _DOTTED.finditer(text) if word.start() not in imported):
        fact = (_removed_part(word[0], removed) if "." in word[0] else None) or _removed_part(word[0], short)
        if fact:
            yield word.start(), fact


def _removed_part(name: str, removed: Mapping[str, Fact]) -> Fact | None:
    """The fact about `name`, or about the module or class that held it."""
    return next((removed[prefix] for prefix in prefixes(name) if prefix in removed), None)
