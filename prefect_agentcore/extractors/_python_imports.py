"""The names that import Python files.

A folder with no `__init__.py` may be a namespace package, which is part of the name, or just a folder on
`sys.path`, which is not. The first of these that says which decides:

1. The project's build settings.
2. A `src` folder, or a project's folder below the work folder.
3. How the package is imported, by itself and by the files above it.
4. A project in the work folder itself, unless the folder is named like `backend` or `lib`.
5. The outermost regular package.
"""

import keyword
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.extractors._per_file import Reading, read_source
from prefect_agentcore.extractors._python_projects import declared_roots
from prefect_agentcore.results import is_file

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_APPLICATION_FILES = ("manage.py", "requirements.txt")
_HOLD_PACKAGES = ("backend", "examples", "lib", "libs", "packages", "python", "services", "source", "vendor")
_HOLD_NO_SOURCE = {"node_modules", "__pycache__"}
_MAX_FILES_SEARCHED = 40
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import[\s(]+(\w+)|import[ \t]+([\w.]+))", re.MULTILINE
)

_Folders = tuple[str, ...]


class ImportPaths:
    """Names the files of one work folder, and looks at each folder once."""

    def __init__(self, reading: Reading) -> None:
        self._workdir = reading.workdir
        self._package_of = cache(self._find_package)
        self._declared_in = cache(lambda folders: declared_roots(reading, "/".join(folders)))
        self._name_of_outermost = cache(self._name_outermost)
        self._imports_in = cache(self._read_imports)

    def of(self, path: str) -> str | None:
        """The dotted name of a file, or None if no import statement can spell it."""
        file = PurePosixPath(path)
        if not _is_name(file.stem) or not file.suffix:
            return None
        names = [name.removesuffix("-stubs") for name in self._package_of(file.parts[:-1])]
        if file.stem != "__init__":
            names.append(file.stem)
        return ".".join(reversed(list(takewhile(_is_name, reversed(names))))) or None

    def _find_package(self, folders: _Folders) -> Sequence[str]:
        """The parts of a folder's dotted name."""
        depths = range(len(folders) + 1)
        outermost = next((depth for depth in depths if _is_package(self._at(folders[:depth]))), None)
        declared = {
            root: name for depth in depths for root, name in self._declared_in(folders[:depth]).items()
        }
        for depth in reversed(depths):
            folder = folders[:depth]
            name = declared.get("/".join(folder) or ".")
            if name is not None:
                return [*filter(None, name.split(".")), *folders[depth:]]
            above_packages = outermost is None or depth < outermost
            if folder and above_packages and (folder[-1] == "src" or self._holds(folder, _PROJECT_FILES)):
                return folders[depth:]
        if not folders and outermost is None:
            return ()
        if outermost is None:
            return self._imported_as(folders) or folders
        return [*self._name_of_outermost(folders[:outermost]), *folders[outermost:]]

    def _name_outermost(self, package: _Folders) -> Sequence[str]:
        """The name of the outermost regular package, with the namespace packages that it lies in."""
        above: Sequence[str] = ()
        if not package:  # The work folder is a package, and perhaps not the outermost.
            folder = self._workdir.resolve()
            above = [each.name for each in takewhile(_is_package, [folder, *folder.parents])][::-1]
        if (imported_as := self._imported_as(package)) and len(imported_as) >= len(above):
            return imported_as
        if not package:
            return above
        has_projects = self._holds((), _PROJECT_FILES) or any(self._workdir.glob("*.dist-info"))
        lies_on_path = package[0] in _HOLD_PACKAGES or self._holds(package[:-1], _APPLICATION_FILES)
        if has_projects and not lies_on_path:
            return package
        return package[-1:]

    def _imported_as(self, package: _Folders) -> Sequence[str]:
        """The longest ending of the package's path that an import bears out."""
        parts = (*self._workdir.resolve().parts[1:], *package)
        if len(package) == 1 and self._holds((), _PROJECT_FILES):
            return package
        imports = {name for path in self._files_near(package) for name in self._imports_in(path)}
        for start in range(len(parts)):
            name = parts[start:]
            if any(self._shows(imported, name, package) for imported in imports if imported[0] == name[0]):
                return name
        return ()

    def _shows(self, imported: Sequence[str], name: _Folders, package: _Folders) -> bool:
        """Whether an import that starts as `name` does shows that this is the package's name."""
        starts_inside = 1 < len(name) <= len(package)
        if imported[: len(name)] == name:
            # `import redis` in app/redis means another package, unless it names a module of this one.
            return starts_inside or self._has_module(package, imported[len(name) :])
        # It may be of another package in the same namespace. In `site/site`, only the inner folder is meant.
        top = package[: len(package) - len(name) + 1]
        return starts_inside and self._has_module(top, imported[1:]) and not self._has_module(top, name)

    def _has_module(self, package: _Folders, names: Sequence[str]) -> bool:
        if not names:
            return False
        return self._holds(package, [f"{names[0]}.py", f"{names[0]}.pyi", f"{names[0]}/__init__.py"])

    def _files_near(self, package: _Folders) -> Iterator[str]:
        yield from islice(self._python_files(package, below=True), _MAX_FILES_SEARCHED)
        for depth in range(len(package)):
            yield from islice(self._python_files(package[:depth], below=False), _MAX_FILES_SEARCHED)

    def _python_files(self, folders: _Folders, *, below: bool) -> Iterator[str]:
        for folder, inner, names in os.walk(self._at(folders)):
            inner[:] = sorted(filter(_is_name, set(inner) - _HOLD_NO_SOURCE)) if below else []
            relative = Path(folder).relative_to(self._workdir)
            yield from (
                (relative / name).as_posix() for name in sorted(names) if name.endswith((".py", ".pyi"))
            )

    def _read_imports(self, path: str) -> set[tuple[str, ...]]:
        """The dotted names that a file imports absolutely. It need not be valid Python."""
        source = ""
        if is_file(self._workdir, path):
            with suppress(InvalidInputError):
                source = read_source(self._workdir, path).decode("utf-8-sig", errors="replace")
        return {tuple(".".join(filter(None, names)).split(".")) for names in _IMPORT.findall(source)}

    def _holds(self, folders: _Folders, names: Sequence[str]) -> bool:
        return any(os.path.isfile(self._at(folders) / name) for name in names)

    def _at(self, folders: _Folders) -> Path:
        return self._workdir.joinpath(*folders)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() or (folder / "__init__.pyi").is_file()


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
