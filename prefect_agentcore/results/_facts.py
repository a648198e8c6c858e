"""Facts, and the extractors that read them from files."""

from __future__ import annotations

import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.results._globs import check_globs
from prefect_agentcore.results._run_info import RunInfo

FactKey = tuple[str, str, str]


@dataclass(frozen=True, kw_only=True)
class Fact:
    """One thing that a step produced.

    Attributes:
        kind: Any word. The built-in extractors use `type`, `symbol`, `endpoint`, `section` and `file`.
        name: The exact name that later steps must use.
        path: The file that holds it, relative to the work folder.
        specifier: Where to import it from.
        signature: How to call it.
        members: Its fields or values.
        ref: Something that it refers to, such as a ticket or a schema.
        attrs: Anything else, as text.
    """

    kind: str
    name: str
    path: str | None = None
    specifier: str | None = None
    signature: str | None = None
    members: Sequence[str] = ()
    ref: str | None = None
    attrs: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.path, Path):
            object.__setattr__(self, "path", self.path.as_posix())
        if isinstance(self.members, str):
            raise InvalidInputError(f"The members of fact {self.name!r} must be a list, not one string.")
        object.__setattr__(self, "members", tuple(self.members))
        optional = [
            text for text in (self.path, self.specifier, self.signature, self.ref) if text is not None
        ]
        for text in (self.kind, self.name, *optional, *self.members, *self.attrs, *self.attrs.values()):
            if not isinstance(text, str):
                raise InvalidInputError(
                    f"Fact {self.name!r} can hold only text, not {text!r:.60}. Use str()."
                )
        if not (self.kind.strip() and self.name.strip()):
            raise InvalidInputError("A fact needs a kind and a name.")
        object.__setattr__(self, "attrs", _Attributes(self.attrs))
        if self.path is not None:
            object.__setattr__(self, "path", normal_path(self.path) or None)


class _Attributes(Mapping[str, str]):
    """Read-only like a mapping proxy, but it pickles and hashes."""

    def __init__(self, attrs: Mapping[str, str]) -> None:
        self._attrs = dict(sorted(attrs.items()))

    def __getitem__(self, name: str) -> str:
        return self._attrs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attrs)

    def __len__(self) -> int:
        return len(self._attrs)

    def __hash__(self) -> int:
        return hash(tuple(self._attrs.items()))

    def __repr__(self) -> str:
        return repr(self._attrs)


def key_of(fact: Fact) -> FactKey:
    """Two facts with one key speak of the same thing."""
    return fact.kind, fact.name, fact.specifier or fact.path or ""


def distinct(*groups: Iterable[Fact]) -> tuple[Fact, ...]:
    """One fact for each key, sorted. An earlier group wins; the order inside a group never counts."""
    chosen: dict[FactKey, Fact] = {}
    for group in groups:
        best: dict[FactKey, Fact] = {}
        for fact in group:
            if not isinstance(fact, Fact):
                raise InvalidInputError(f"Expected a Fact, not {fact!r:.60}.")
            rival = best.setdefault(key_of(fact), fact)
            if rival is not fact and repr(fact) < repr(rival):
                best[key_of(fact)] = fact
        chosen = best | chosen
    return tuple(chosen[key] for key in sorted(chosen, key=lambda key: (key[0] == "file", key)))


def normal_path(path: str) -> str:
    return re.sub(r"^(\./)+", "", re.sub("/{2,}", "/", path.strip().replace("\\", "/")))


def _ignore_dependency(path: str, other: str) -> None:
    """Outside a run, there is no entry to refresh."""


@dataclass(frozen=True, kw_only=True)
class ExtractInput(RunInfo):
    """What an extractor reads facts from.

    Attributes:
        workdir: The work folder.
        files: Every file that the entry answers for, relative to `workdir`. Empty for a scope function.
        changed: The files that the step recorded or, on a refresh, the ones that have changed.
        state: The pipeline's state, or a plain task's parameters.
        step: The step's label.
        warn: Reports a problem, such as one unreadable file, without losing the other facts.
        depends_on: `depends_on(path, other)` says that the facts of `path` also come from the file `other`,
            so they are read again when that changes or appears. Call it before reading `other`.
        run_id: The id of the pipeline's run or, for a plain task, of the outermost flow run.
        pipeline: The name of the step's pipeline, or of a plain task's flow.
        deps: What the pipeline's `deps` factory makes, as in `ctx.deps`. None for a plain task.
    """

    workdir: Path
    files: Sequence[str] = ()
    changed: Sequence[str] = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    step: str = ""
    warn: Callable[[str], None] = logging.getLogger("prefect_agentcore").warning
    depends_on: Callable[[str, str], None] = field(default=_ignore_dependency, repr=False, compare=False)


ExtractFunction = Callable[[ExtractInput], Iterable[Fact] | Awaitable[Iterable[Fact]]]


@dataclass(frozen=True)
class Extractor:
    """A function that reads facts, and the files that it answers for.

    Attributes:
        extract: Gives the same facts for the same files, and calls no model.
        scope: Globs relative to the work folder, or a function that lists paths.
        name: What warnings call it. By default, the name of `extract`.
    """

    extract: ExtractFunction
    scope: str | Sequence[str] | Callable[[ExtractInput], Iterable[str | Path]] = ()
    _: KW_ONLY
    name: str = ""

    def __post_init__(self) -> None:
        if not callable(self.extract):
            raise InvalidInputError(f"An extractor must be a function or an Extractor, not {self.extract!r}.")
        if not callable(self.scope):
            globs = (self.scope,) if isinstance(self.scope, str) else tuple(self.scope)
            check_globs(globs)
            object.__setattr__(self, "scope", globs)
        if not self.name:
            function = getattr(self.extract, "func", self.extract)
            object.__setattr__(self, "name", getattr(function, "__name__", type(function).__name__))


Extractors = Extractor | ExtractFunction | Iterable[Extractor | ExtractFunction]


def as_extractors(declared: Extractors) -> tuple[Extractor, ...]:
    """What a user may write for `extract=`, in one shape."""
    items = declared if isinstance(declared, Iterable) and not isinstance(declared, str) else [declared]
    return tuple(item if isinstance(item, Extractor) else Extractor(item) for item in items)
