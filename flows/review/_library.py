"""One version of a repository's importable code, as griffe models it."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import griffe

from review._sources import is_test, parsing

Member = griffe.Object | griffe.Alias
UNRESOLVED = (griffe.AliasResolutionError, griffe.CyclicAliasError)

_NOT_LIBRARY = re.compile(
    r"^(docs?|examples?|samples?|demos?|scripts?|tools|benchmarks?|\.[^/]*)/"
    r"|/migrations/|(^|/)(setup|noxfile|manage|__main__)\.py$"
)

# Griffe warns about the style of what it reads, which is no part of this review.
logging.getLogger("griffe").setLevel(logging.CRITICAL)


def is_library(path: str, module: str) -> bool:
    """Whether other people's code is likely to import this file."""
    return (
        not is_test(path) and not _NOT_LIBRARY.search(path) and all(map(str.isidentifier, module.split(".")))
    )


class Library:
    def __init__(self, code: Mapping[str, str], modules: Mapping[str, str]) -> None:
        """Takes the text and the module name of each path."""
        self._code = code
        self._paths = {modules[path].removesuffix(".__init__"): path for path in code}
        # Griffe reads UTF-8 from disk, so it gets a clean copy. With inspection off, it imports nothing.
        with TemporaryDirectory() as folder, parsing():
            self._write(Path(folder))
            loader = griffe.GriffeLoader(search_paths=[folder], allow_inspection=False, store_source=False)
            for name in sorted({module.partition(".")[0] for module in self._paths}):
                loader.load(name, try_relative_path=False)
            loader.resolve_aliases(implicit=True, external=False)
        self._collection = loader.modules_collection
        self.packages: dict[str, griffe.Module] = dict(self._collection.members)
        aliases = [member for member in self._walk() if isinstance(member, griffe.Alias)]
        for alias in filter(_is_reexport, aliases):
            alias.public = True
        for alias in list(filter(_derails_comparison, aliases)):
            assert alias.parent is not None
            del alias.parent.members[alias.name]
        self.members = list(self._walk())

    def find(self, name: str) -> Member | None:
        try:
            member: Member = self._collection[name]
        except (KeyError, *UNRESOLVED):
            return None
        return member

    def place(self, member: Member) -> tuple[str, int]:
        """The file and line where a member is defined or imported."""
        if isinstance(member, griffe.Alias):
            assert member.parent is not None
            path, line = self.place(member.parent)
            return path, member.alias_lineno or line
        module = member.module.path
        # A namespace package has no file, so its first module stands for it.
        path = self._paths.get(module) or min(p for m, p in self._paths.items() if m.startswith(f"{module}."))
        if member.lineno is None or member.lineno < 1:
            return (path, 1) if member.parent is None or member.is_module else self.place(member.parent)
        lines = self.text(member).split("\n")
        # Griffe counts from the first decorator.
        starts = (n for n, text in enumerate(lines, 1) if re.search(rf"\b(def|class) {member.name}\b", text))
        return path, next((n for n in starts if member.lineno <= n <= (member.endlineno or 0)), member.lineno)

    def text(self, member: griffe.Object) -> str:
        """The source of the module that holds a member."""
        return self._code.get(self._paths.get(member.module.path, ""), "")

    def _walk(self) -> Iterator[Member]:
        """Everything that is defined or imported, at any depth."""
        pending: list[Member] = list(self.packages.values())
        while pending:
            yield (member := pending.pop())
            if isinstance(member, griffe.Object):
                pending.extend(member.members.values())

    def _write(self, folder: Path) -> None:
        for module, path in self._paths.items():
            parts = [*module.split("."), *(["__init__"] if Path(path).stem == "__init__" else [])]
            file = folder.joinpath(*parts).with_suffix(".py")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self._code[path], encoding="utf-8")
            for depth in range(1, len(parts)):
                folder.joinpath(*parts[:depth], "__init__.py").touch()


def _derails_comparison(alias: griffe.Alias) -> bool:
    """Griffe raises on imports that form a cycle, and on a class that imports from another project."""
    try:
        return alias.final_target is None
    except griffe.CyclicAliasError:
        return True
    except griffe.AliasResolutionError:
        return isinstance(alias.parent, griffe.Class)


def _is_reexport(alias: griffe.Alias) -> bool:
    """Without `__all__`, what a package imports from its own modules is meant for its users."""
    package = alias.parent
    return (
        isinstance(package, griffe.Module)
        and package.is_init_module
        and package.exports is None
        and alias.runtime
        and not alias.name.startswith("_")
        and alias.target_path.startswith(f"{package.path}.")
    )
