"""What the built-in extractors share: which files they read, and what a bad file costs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import InvalidInputError, one_line, read_bytes, shorten
from prefect_agentcore.results import ExtractInput, Extractor, Fact, check_globs, is_file, matches

_MAX_FILE_BYTES = 16 * 2**20
_MAX_VALUE_CHARS = 80
_SECRET_WORDS = ("secret", "password", "passwd", "token", "apikey", "accesskey", "privatekey", "credential")


@dataclass(frozen=True)
class FileType:
    """A kind of file, and how to read facts from one."""

    extractor: str
    """The name of the public function, for messages."""
    default_glob: str
    suffixes: tuple[str, ...]
    """How its names end. An empty suffix stands for any file."""
    read: Callable[[Path, str], Iterable[Fact]]
    """Takes the work folder and a relative path. Facts yielded before an `InvalidInputError` are kept."""

    def extractor_for(self, globs: Sequence[str]) -> Extractor:
        if not all(isinstance(glob, str) for glob in globs):
            raise InvalidInputError(
                f"{self.extractor}() takes each glob as a string of its own, "
                f"as in {self.extractor}({self.default_glob!r})."
            )
        if all(glob.startswith("!") for glob in globs):
            globs = [self.default_glob, *globs]
        check_globs(globs)
        return Extractor(_ReadEach(self, tuple(globs)), tuple(globs), name=self.extractor)


@dataclass(frozen=True)
class _ReadEach:
    type: FileType
    globs: tuple[str, ...]

    def __repr__(self) -> str:
        return f"{self.type.extractor}({', '.join(map(repr, self.globs))})"

    def __call__(self, input: ExtractInput) -> list[Fact]:
        facts: list[Fact] = []
        changed = set(input.changed)
        for path in input.files:
            if not (self._wants(path, changed=path in changed) and is_file(input.workdir, path)):
                continue
            try:
                for fact in self.type.read(input.workdir, path):
                    facts.append(fact)
            except InvalidInputError as error:
                input.warn(one_line(f"{self.type.extractor}: {error}"))
            except RecursionError:
                input.warn(one_line(f"{self.type.extractor}: {path} is nested too deeply to read."))
        return facts

    def _wants(self, path: str, *, changed: bool) -> bool:
        if not path.endswith(self.type.suffixes):
            # "src/**" means the files of this type in src; "*.txt" and "bin/serve" mean what they say.
            ending = PurePosixPath(path).suffix or PurePosixPath(path).name
            return matches(path, [glob for glob in self.globs if glob.endswith(ending) or glob[0] == "!"])
        return matches(path, ("**", *self.globs) if changed else self.globs)


def read_source(workdir: Path, path: str) -> bytes:
    """A file's content. Errors name the relative path, so a warning is the same on every machine."""
    return read_bytes(workdir / path, max_bytes=_MAX_FILE_BYTES, source=path)


def short_line(text: str, limit: int = _MAX_VALUE_CHARS) -> str:
    """One line of at most `limit` characters."""
    return shorten(" ".join(text.split()), limit)


def shown_value(name: str, source: str) -> str:
    """The source of a value, as a fact shows it. Facts reach prompts and the UI, so secrets stay out."""
    secret = any(word in name.lower().replace("_", "") for word in _SECRET_WORDS)
    return "..." if secret and any(quote in source for quote in "'\"`") else short_line(source)


def is_camel_case(name: str) -> bool:
    """Whether a name is spelled as the names of types are."""
    return name[:1].isupper() and not name.isupper()
