"""The files that code names, for code that ran before anyone listened to what it opened."""

import ast
import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath

from prefect_agentcore._sources._places import Symbol
from prefect_agentcore._sources._project import home_of, root_of

_OPENS = re.compile(r"open|read(_\w+)?|\w*load\w*|from_(file|path)|\w+_templates?")
_LISTS = frozenset({"glob", "rglob", "iglob", "iterdir", "listdir", "scandir", "walk"})
_WRITE_MODE = re.compile(r"[wax][bt+]*")
_MAX_NAME_CHARS = 300
_MAX_FOLDERS = 200


def named_files(symbols: Collection[Symbol]) -> set[str]:
    """The absolute paths of the files that some definitions spell out, in their text or their values.

    A file is named by its path, by its name in a folder that is named, by its name and its extension
    apart, by a glob, or by its folder where the code lists one.
    """
    statements = [statement for symbol in symbols for statement in symbol.statements]
    called = {name for statement in statements for name in statement.called}
    if not any(map(_OPENS.fullmatch, called)):
        return set()
    nodes = [node for statement in statements for node in statement.nodes]
    outputs: list[ast.AST] = [output for output in map(_written_by, nodes) if output]
    output_names = {output.id for output in outputs if isinstance(output, ast.Name)}
    values = [each.place.namespace.get(each.name) for each in symbols if each.name not in output_names]
    outputs += [each.node for symbol in symbols if symbol.name in output_names for each in symbol.statements]
    only_written = {node for output in outputs for node in ast.walk(output)}
    texts = {str(value) for value in values if issubclass(type(value), str | PurePath)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in only_written)
    texts.update(text for text in constants if isinstance(text, str))
    texts = {text for text in texts if 0 < len(text) < _MAX_NAME_CHARS and text.isprintable()}

    homes = {home_of(each.place.filename) for each in symbols}
    bases = {os.getcwd(), *homes, *map(root_of, homes), *map(os.path.dirname, homes)}
    folders = _folders(bases, texts)
    names = texts | {stem + end for end in texts if end.startswith(".") for stem in texts}
    found = {os.path.join(folder, name) for folder in bases | folders for name in names}
    if called & _LISTS:
        globs = [os.path.basename(text) for text in texts if "*" in text] or ["*"]
        innermost = folders - bases - set(map(os.path.dirname, folders))
        for folder in innermost or (homes if globs != ["*"] else ()):
            found.update(_listed(folder, globs, deep=bool(called & {"rglob", "walk"})))
    return {os.path.normpath(path) for path in found if os.path.isfile(path)}


def _written_by(node: ast.AST) -> ast.expr | None:
    """The path in a call that opens it for writing."""
    if not isinstance(node, ast.Call):
        return None
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    has_write_mode = any(
        isinstance(each, ast.Constant) and _WRITE_MODE.fullmatch(str(each.value)) for each in arguments
    )
    if isinstance(node.func, ast.Attribute):
        method = node.func.attr
        writes = method in ("write_text", "write_bytes") or (method == "open" and has_write_mode)
        return node.func.value if writes else None
    return node.args[0] if has_write_mode and node.args and getattr(node.func, "id", "") == "open" else None


def _folders(bases: Iterable[str], texts: Collection[str]) -> set[str]:
    """The folders that the texts lead to, one after another, as in `ROOT / "prompts" / "en"`."""
    steps = {*texts, *map(os.path.dirname, texts)} - {"", os.sep, os.pardir}
    found: set[str] = set()
    pending = list(bases)
    while pending and len(found) < _MAX_FOLDERS:
        base = pending.pop()
        for path in {os.path.normpath(os.path.join(base, step)) for step in steps} - found:
            if os.path.isdir(path):
                found.add(path)
                pending.append(path)
    return found


def _listed(folder: str, globs: list[str], *, deep: bool) -> Iterator[str]:
    with suppress(OSError):
        for inner, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if deep and not name.startswith(".")]
            for name in files:
                if any(fnmatch.fnmatch(name, glob) for glob in globs):
                    yield os.path.join(inner, name)
