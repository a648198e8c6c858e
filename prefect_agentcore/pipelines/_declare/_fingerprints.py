"""A fingerprint of a step's code, which notices edits but not comments, layout, the module's name or
the version of Python.

It covers the function's source, the top-level definitions of its own file that it uses, directly or
not, and the immutable values that it closes over. It is taken at import, so it describes what runs.

Records and reuse pointers of every format hold it, so it must never change. `_sources` sees the rest.
"""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CodeType

from prefect_agentcore._common import digest
from prefect_agentcore._sources import portable, spelled

_MAX_DEPTH = 8
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def fingerprint(*things: object, home: str | None = None) -> str:
    """With the folder of the code as `home`, paths within the project count from there."""
    return digest([_describe(thing, 0, home) for thing in things])


def _describe(thing: object, depth: int, home: str | None = None) -> object:
    """What identifies a callable or an immutable value. Anything that may change as it runs gives None."""
    if home and isinstance(thing, str | PurePath) and (moved := portable(str(thing), home)) != str(thing):
        return ascii(moved)
    if isinstance(thing, str | bytes | int | float | PurePath | enum.Enum):
        return ascii(thing)  # What `repr` escapes depends on the version of Unicode.
    if depth > _MAX_DEPTH:
        return None
    deeper = functools.partial(_describe, depth=depth + 1, home=home)
    if isinstance(thing, tuple):
        return [*map(deeper, thing)]
    if isinstance(thing, functools.partial):
        return [deeper(thing.func), deeper(thing.args), deeper(tuple(thing.keywords.items()))]
    if inspect.ismethod(thing):
        return [deeper(thing.__func__), deeper(_attributes(thing.__self__))]
    if inspect.isfunction(thing):
        defaults = (thing.__defaults__, tuple((thing.__kwdefaults__ or {}).items()))
        return [_source_digest(thing.__code__), deeper(defaults), deeper(_closure(thing))]
    if depth == 0 and callable(thing):
        return [deeper(type(thing).__call__), deeper(_attributes(thing))]
    return None


def _attributes(owner: object) -> tuple[object, ...]:
    return tuple(getattr(owner, "__dict__", {}).items())


def _closure(function: object) -> tuple[object, ...]:
    values = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # A name that is not bound yet.
            values.append(cell.cell_contents)
    return tuple(value for value in values if value is not function)


def _source_digest(code: CodeType) -> str:
    linecache.checkcache(code.co_filename)
    source = _parsed("".join(linecache.getlines(code.co_filename)))
    return source.digest_at(code.co_firstlineno) or digest(_compiled(code))


def _compiled(code: CodeType) -> object:
    """For code without a source file, as in a REPL."""
    constants = [
        _compiled(value) if isinstance(value, CodeType) else _describe(value, 1) for value in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


class _SourceFile:
    """One file's functions by their first line, and its top-level statements by the names that they bind."""

    def __init__(self, module: ast.Module) -> None:
        self._functions: defaultdict[int, list[_Function]] = defaultdict(list)
        self._bindings: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        self._digests: dict[int, str] = {}
        for node in ast.walk(module):
            if isinstance(node, _Function):
                first = next(iter(getattr(node, "decorator_list", ())), node)
                self._functions[first.lineno].append(node)
        statements = list(_top_level(module.body))
        defined = {name for statement in statements for name in _bound_by(statement)}
        for statement in statements:
            for name in _bound_by(statement) | (_changed_by(statement) & defined):
                self._bindings[name].append(statement)

    def digest_at(self, line: int) -> str | None:
        if line not in self._digests and line in self._functions:
            # More retries or a better docstring do not make a step's work stale. What it uses keeps
            # both, since a model may be shown a tool's or a class's docstring.
            parts: list[ast.AST] = []
            used: set[str] = set()
            for function in self._functions[line]:
                parts += [function.args, *_without_docstring(function)]
                used |= _free_in_scope(function) | _free_names([function.args])
            self._digests[line] = digest([*map(spelled, parts)], self._definitions(used))
        return self._digests.get(line)

    def _definitions(self, names: set[str]) -> list[str]:
        pending = list(names)
        texts = set()
        while pending:
            for statement in self._bindings.get(pending.pop(), ()):
                texts.add(spelled(statement))
                new = _free_names([statement]) - names
                names |= new
                pending += new
        return sorted(texts)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> _SourceFile:
    try:
        return _SourceFile(ast.parse(text))
    except (SyntaxError, ValueError):
        return _SourceFile(ast.parse(""))


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


def _changed_by(statement: ast.stmt) -> set[str]:
    """`RULES.append(...)` changes `RULES`, and a function under `@agent.tool` changes `agent`."""
    calls = [statement.value] if isinstance(statement, ast.Expr) else getattr(statement, "decorator_list", [])
    names = set()
    for node in calls:
        through_attribute = False
        while isinstance(node, ast.Call | ast.Attribute):
            through_attribute |= isinstance(node, ast.Attribute)
            node = node.func if isinstance(node, ast.Call) else node.value
        if through_attribute and isinstance(node, ast.Name):
            names.add(node.id)
    return names


def _top_level(statements: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Those that run on import, under `if`, `try`, `with` and `for` too."""
    for node in statements:
        if isinstance(node, ast.If) and "__name__" in _free_names([node.test]):
            continue
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With | ast.For):
            yield from _top_level(ast.iter_child_nodes(node))
        elif isinstance(node, ast.stmt):
            yield node


def _without_docstring(function: _Function) -> list[ast.stmt] | list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return function.body if ast.get_docstring(function) is None else function.body[1:]


def _free_in_scope(function: _Function) -> set[str]:
    parameters = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    loaded, stored = _names(_without_docstring(function))
    return loaded - stored - parameters


def _free_names(roots: Iterable[ast.AST]) -> set[str]:
    return _names(roots)[0]


def _names(roots: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """The names that one scope loads, with those that its inner functions take from outside, and its own."""
    loaded: set[str] = set()
    stored: set[str] = set()
    declared_global: set[str] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if isinstance(node, _Function):
            loaded |= _free_in_scope(node)
            pending += [node.args, *getattr(node, "decorator_list", ())]
        elif isinstance(node, ast.Name):
            (loaded if isinstance(node.ctx, ast.Load) else stored).add(node.id)
        elif isinstance(node, ast.Global):
            declared_global.update(node.names)
        else:
            pending += ast.iter_child_nodes(node)
    return loaded, stored - declared_global
