"""The exports of TypeScript modules, read with tree-sitter."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

from prefect_agentcore._common import InvalidInputError, MissingExtraError, decode_text
from prefect_agentcore.extractors._per_file import FileType, NoFactsError, Reading, read_source
from prefect_agentcore.extractors._typescript_exports import Block, merged
from prefect_agentcore.extractors._typescript_tree import error_line, parse
from prefect_agentcore.results import Extractor, Fact

_SUFFIXES = (".ts", ".tsx", ".mts", ".cts")
_DECLARATION_FILE = re.compile(r"\.d\.[cm]?ts$", re.IGNORECASE)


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


def _read(reading: Reading, path: str) -> Iterator[Fact]:
    source = decode_text(read_source(reading.workdir, path), path)
    tree = parse(source, jsx=path.lower().endswith("x"))
    file = Block(tree, ambient=_DECLARATION_FILE.search(path) is not None)
    facts = merged(_facts(file, _specifier(path)))
    for fact in facts:
        yield replace(fact, path=path)
    if tree.has_error:
        line = error_line(tree)
        raise InvalidInputError(f"{path}, line {line}: this statement cannot be parsed, and was left out.")
    if not facts and file.hides_definitions():
        raise NoFactsError("only what is declared with `export` is read.")


def _facts(file: Block, specifier: str) -> Iterator[Fact]:
    is_module = file.is_module()
    if is_module:
        yield from (replace(fact, specifier=specifier) for fact in file.exports())
    elif file.ambient:
        yield from (_marked(fact, scope="global") for fact in file.exports())
    for name, block in file.outside_blocks():
        for fact in block.exports():
            if name is None:
                yield _marked(fact, scope="global")
            elif is_module:
                # This adds to a module that is declared elsewhere, so it must not pass for the whole type.
                yield _marked(fact, augments=name)
            else:
                yield replace(fact, specifier=name)


def _marked(fact: Fact, **attrs: str) -> Fact:
    return replace(fact, attrs={**fact.attrs, **attrs})


def _specifier(path: str) -> str:
    specifier = re.sub(r"(/index)?(?i:(\.d)?\.tsx?)$", "", f"./{path}")
    return re.sub(r"(?i)(\.d)?\.([cm])ts$", lambda ending: f".{ending[2].lower()}js", specifier)
