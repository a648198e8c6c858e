"""A repository's files as text, syntax trees and modules."""

import ast
import gc
import io
import json
import re
import threading
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import PurePosixPath

from prefect_agentcore.results import Fact
from review._git import Comparison

_DOC_SUFFIXES = (".md", ".mdx", ".rst")
CODE = "**/{*.py,.gitignore,pyproject.toml}"
"""A glob for the files that decide what the code's review says."""
CODE_AND_DOCS = "**/{*.py,.gitignore,pyproject.toml,*.md,*.mdx,*.rst}"

_TEST = re.compile(r"(^|/)(tests/|conftest\.py$|test_[^/]*$|[^/]*_test\.py$)|^test/")
_lock = threading.RLock()


def changed_files(comparison: Comparison) -> list[Fact]:
    """A `change` fact for each Python file that differs, with a `problem` if it cannot be parsed."""
    old, new = old_code(comparison), new_code(comparison)
    facts = []
    for path in sorted(old.keys() | new.keys()):
        if old.get(path) != new.get(path):
            attrs = {"status": "added" if path not in old else "modified" if path in new else "deleted"}
            if problem := parse_problem(new.get(path, "")):
                attrs["problem"] = problem
            elif problem := parse_problem(old.get(path, "")):
                attrs["problem"] = f"in the old version, {problem}"
            facts.append(Fact(kind="change", name=path, path=path, attrs=attrs))
    return facts


def old_code(comparison: Comparison) -> dict[str, str]:
    return {path: _decode(data) for path, data in comparison.old_files((".py",)).items()}


def new_code(comparison: Comparison) -> dict[str, str]:
    return {path: _decode(data) for path, data in comparison.new_files((".py",)).items()}


def new_docs(comparison: Comparison) -> dict[str, str]:
    return {path: _decode(data) for path, data in comparison.new_files(_DOC_SUFFIXES).items()}


def parse(text: str) -> ast.Module | None:
    """The syntax tree, or None if this Python cannot parse the text."""
    try:
        with parsing():
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=4096)
def parse_problem(text: str) -> str | None:
    """Why the text cannot be parsed, or None if it can."""
    try:
        with parsing():
            ast.parse(text)
    except SyntaxError as error:
        return f"line {error.lineno or 1}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error) or "too complex to parse"
    return None


@contextmanager
def parsing() -> Iterator[None]:
    """Hide the reviewed code's own warnings, and pause the garbage collector.

    Collections while trees are built are slow, and on Python 3.11 they let threads upset each other's parse.
    """
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=SyntaxWarning)
        warnings.filterwarnings("ignore", message="invalid .*(escape|literal)")
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def is_test(path: str) -> bool:
    return _TEST.search(path) is not None


def module_name(path: str, paths: frozenset[str]) -> str:
    """The dotted name of a file. A package's own file ends in `.__init__`."""
    file = PurePosixPath(path)
    root = PurePosixPath()
    for folder in reversed(file.parents[:-1]):
        if f"{folder}/__init__.py" in paths:
            root = root if root.name else folder.parent
            break
        if folder.name == "src" or f"{folder}/pyproject.toml" in paths or f"{folder}/setup.py" in paths:
            root = folder
    return ".".join(file.relative_to(root).with_suffix("").parts)


def _decode(data: bytes) -> str:
    """A file of the repository as text. An odd encoding must not cost the file its review."""
    encoding: str = json.detect_encoding(data)
    try:
        if encoding == "utf-8":  # There is no byte order mark, so the file may declare its encoding.
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError):
        text = data.decode("latin-1")  # It decodes anything, and keeps every line where it is.
    return text.replace("\r\n", "\n").replace("\r", "\n")
