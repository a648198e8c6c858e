"""Where a Python project's own files say that its packages are."""

import ast
import configparser
import posixpath
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError, decode_text
from prefect_agentcore.extractors._per_file import Reading, read_source
from prefect_agentcore.extractors._python_module import parse_module
from prefect_agentcore.results import is_file

_Root = tuple[object, object]
"""A folder, and the package that it is: empty if it holds top-level packages. Neither is checked yet."""

_NAME_A_FOLDER = (
    "setuptools.packages.find.where",
    "hatch.build.sources",
    "hatch.build.targets.wheel.sources",
    "pdm.build.package-dir",
    "maturin.python-source",
    "uv.build-backend.module-root",
)
_NAME_A_PACKAGE = ("hatch.build.packages", "hatch.build.targets.wheel.packages")


def declared_roots(reading: Reading, project: str) -> dict[str, str]:
    """The folders that the build settings in `project` import from, each with its dotted name or ""."""
    readers = {"setup.py": _in_setup_py, "setup.cfg": _in_setup_cfg, "pyproject.toml": _in_toml}
    found: list[_Root] = []
    for name, read in readers.items():
        path = posixpath.join(project, name)
        try:
            if is_file(reading.workdir, path):
                found += read(reading.workdir, path)
        except (InvalidInputError, ValueError, RecursionError, configparser.Error) as error:
            reading.warn(f"{path} cannot be read, so import paths go by the folders alone. {error}")
    return {
        posixpath.normpath(posixpath.join(project, folder.strip())): package.strip()
        for folder, package in found
        if isinstance(folder, str) and isinstance(package, str)
    }


def _in_toml(workdir: Path, path: str) -> Iterator[_Root]:
    tools = tomllib.loads(decode_text(read_source(workdir, path), path)).get("tool")
    for setting in _NAME_A_FOLDER:
        yield from ((folder, "") for folder in _values(tools, setting))
    for setting in _NAME_A_PACKAGE:
        yield from ((posixpath.dirname(str(each).rstrip("/")), "") for each in _values(tools, setting))
    for package in _values(tools, "poetry.packages"):
        if isinstance(package, dict):
            yield package.get("from", "."), ""
    for folders in _values(tools, "setuptools.package-dir"):
        if isinstance(folders, dict):
            yield from ((folder, package) for package, folder in folders.items())


def _values(table: Any, setting: str) -> list[Any]:
    for key in setting.split("."):
        if not isinstance(table, dict) or key not in table:
            return []
        table = table[key]
    return table if isinstance(table, list) else [table]


def _in_setup_cfg(workdir: Path, path: str) -> Iterator[_Root]:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read_string(decode_text(read_source(workdir, path), path), path)
    for line in settings.get("options", "package_dir", fallback="").splitlines():
        package, equals, folder = line.partition("=")
        if equals:
            yield folder, package


def _in_setup_py(workdir: Path, path: str) -> Iterator[_Root]:
    for node in ast.walk(parse_module(workdir, path)):
        match node:
            case ast.keyword("package_dir", ast.Dict(packages, folders)):
                for package, folder in zip(packages, folders, strict=True):
                    if isinstance(package, ast.Constant) and isinstance(folder, ast.Constant):
                        yield folder.value, package.value
