"""A Python file as a module: its syntax tree, and the name that imports it."""

import ast
import json
import threading
import warnings
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import InvalidInputError, decode_text
from prefect_agentcore.extractors._per_file import read_source

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_FILENAME = "<agentcore>"
_parsing = threading.Lock()


def parse_module(workdir: Path, path: str) -> ast.Module:
    """Parse a file, honouring its byte order mark or declared encoding."""
    data = read_source(workdir, path)
    # Only from bytes does the parser honour a declared encoding, but it knows neither UTF-16 nor UTF-32.
    is_wide = not json.detect_encoding(data).startswith("utf-8")
    source = decode_text(data, path) if is_wide else data
    try:
        return _parse(source)
    except SyntaxError as error:
        where = f"{path}, line {error.lineno}" if error.lineno else path
        raise InvalidInputError(f"{where}: {error.msg}.") from None
    except (ValueError, MemoryError) as error:
        raise InvalidInputError(f"{path} cannot be parsed: {str(error) or 'it is too complex'}.") from None


def _parse(source: str | bytes) -> ast.Module:
    # The lock is for catch_warnings, which swaps state that all threads share.
    with _parsing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=_FILENAME)
        # Python 3.11.5 to 3.11.7 raise this when another thread parses at the same moment.
        with suppress(SystemError):
            return ast.parse(source, _FILENAME)
        return ast.parse(source, _FILENAME)


def import_path(workdir: Path, path: str) -> str | None:
    """The dotted name of a file, or None if no import statement can spell it."""
    file = PurePosixPath(path)
    if not file.stem.isidentifier() or not file.suffix:
        return None
    folders = file.parts[:-1]
    root = _import_root(workdir, folders)
    names = [*folders[root:], *([] if file.stem == "__init__" else [file.stem])]
    if root == 0:
        names[:0] = reversed([folder.name for folder in _enclosing_packages(workdir)])
    return ".".join(reversed(list(takewhile(str.isidentifier, reversed(names))))) or None


def _import_root(workdir: Path, folders: tuple[str, ...]) -> int:
    """How many of the leading folders lie above the top-level package."""
    chain = [workdir.joinpath(*folders[:depth]) for depth in range(len(folders) + 1)]
    packages = [depth for depth, folder in enumerate(chain) if _is_package(folder)]
    above_packages = range(packages[0] if packages else len(chain))
    for depth in reversed(above_packages[1:]):
        if chain[depth].name == "src" or any((chain[depth] / name).is_file() for name in _PROJECT_FILES):
            return depth
    return max(packages[0] - 1, 0) if packages else 0


def _enclosing_packages(workdir: Path) -> list[Path]:
    """The packages that the work folder is, or lies in, innermost first."""
    folder = workdir.resolve()
    return list(takewhile(_is_package, [folder, *folder.parents]))


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() or (folder / "__init__.pyi").is_file()
