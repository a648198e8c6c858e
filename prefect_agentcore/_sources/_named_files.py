"""The files that code names, for code that ran before anyone listened to what it opened."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath

from prefect_agentcore._sources._definitions import Definition
from prefect_agentcore._sources._project import home_of, root_of

_OPENS = re.compile(r"open|read(_\w+)?|\w*load\w*|from_(file|path)|\w+_templates?")
_LISTS = frozenset({"glob", "rglob", "iglob", "iterdir", "listdir", "scandir", "walk"})
_MAX_NAME_CHARS = 300
_MAX_FOLDERS = 200


def named_files(definitions: Collection[Definition]) -> set[str]:
    """The absolute paths of the files that some definitions spell out, in their text or their values.

    A file is named by its path, by its name in a folder that is named, by its name and its extension
    apart, by a glob, or by its folder where the code lists one.
    """
    statements = [statement for definition in definitions for statement in definition.statements]
    called = {name for statement in statements for name in statement.called}
    if not any(map(_OPENS.fullmatch, called)):
        return set()
    values = [each.place.namespace.get(each.name) for each in definitions]
    texts = {str(value) for value in values if issubclass(type(value), str | PurePath)}
    texts.update(text for statement in statements for text in statement.texts)
    texts = {text for text in texts if 0 < len(text) < _MAX_NAME_CHARS and text.isprintable()}

    homes = {home_of(each.place.filename) for each in definitions}
    bases = {os.getcwd(), *homes, *map(root_of, homes), *map(os.path.dirname, homes)}
    folders = _folders(bases, texts)
    names = texts | {stem + end for end in texts if end.startswith(".") for stem in texts}
    found = {os.path.join(folder, name) for folder in bases | folders for name in names}
    if called & _LISTS:
        globs = [os.path.basename(text) for text in texts if "*" in text] or ["*"]
        for folder in folders - bases or (homes if globs != ["*"] else ()):
            found.update(_listed(folder, globs, deep=bool(called & {"rglob", "walk"})))
    return {os.path.normpath(path) for path in found if os.path.isfile(path)}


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
