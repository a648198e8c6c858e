"""What the built-in extractors share: which files they read, and what a bad file costs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar, cast

from prefect_agentcore._common import InvalidInputError, one_line, read_bytes, shorten
from prefect_agentcore.results import (
    ExtractInput,
    Extractor,
    Fact,
    check_globs,
    is_file,
    matches,
    with_any_case,
)

_MAX_FILE_BYTES = 16 * 2**20
_MAX_VALUE_CHARS = 80
_MAX_LISTED = 5
_SECRET_WORDS = ("secret", "password", "passwd", "token", "apikey", "accesskey", "privatekey", "credential")

_Shared = TypeVar("_Shared")


class NoFactsError(Exception):
    """A file plainly defines things, and none is a fact. The text says why, and fits any number of files."""


class Reading:
    """One call of an extractor: what it was given, and what its files have in common."""

    def __init__(self, extractor: str, input: ExtractInput) -> None:
        self.workdir = input.workdir
        self.depends_on = input.depends_on
        self._extractor = extractor
        self._warn = input.warn
        self._shared: dict[object, Any] = {}

    def warn(self, problem: str) -> None:
        self._warn(one_line(f"{self._extractor}: {problem}"))

    def shared(self, make: Callable[["Reading"], _Shared]) -> _Shared:
        """What `make` gives for this reading. It is called once for all the files."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(_Shared, self._shared[make])


@dataclass(frozen=True)
class FileType:
    """A kind of file, and how to read facts from one."""

    extractor: str
    """The name of the public function, for messages."""
    default_glob: str
    suffixes: tuple[str, ...]
    """How its names end, in lower case. An empty suffix stands for any file."""
    read: Callable[[Reading, str], Iterable[Fact]]
    """Takes a relative path. Facts yielded before an `InvalidInputError` are kept."""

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
        reading = Reading(self.type.extractor, input)
        facts: list[Fact] = []
        without_facts: defaultdict[str, list[str]] = defaultdict(list)
        changed = set(input.changed)
        for path in input.files:
            if not (self._wants(path, changed=path in changed) and is_file(input.workdir, path)):
                continue
            try:
                for fact in self.type.read(reading, path):
                    facts.append(fact)
            except NoFactsError as reason:
                without_facts[str(reason)].append(path)
            except InvalidInputError as error:
                reading.warn(str(error))
            except RecursionError:
                reading.warn(f"{path} is nested too deeply to read.")
        for why, paths in without_facts.items():
            reading.warn(f"no facts from {first_few(paths)}: {why}")
        return facts

    def _wants(self, path: str, *, changed: bool) -> bool:
        globs = self.globs
        if not path.lower().endswith(self.type.suffixes):
            # "src/**" means the files of this type in src; "*.txt" and "bin/serve" mean what they say.
            ending = (PurePosixPath(path).suffix or PurePosixPath(path).name).lower()
            globs = tuple(glob for glob in globs if glob.lower().endswith(ending) or glob[0] == "!")
        elif changed:
            globs = ("**", *globs)
        return matches(path, with_any_case(globs))


def first_few(texts: Sequence[str]) -> str:
    """A list for a warning, which stays one short line."""
    listed = ", ".join(texts[:_MAX_LISTED])
    if len(texts) > _MAX_LISTED:
        return f"{listed} and {len(texts) - _MAX_LISTED:,} more"
    return listed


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
