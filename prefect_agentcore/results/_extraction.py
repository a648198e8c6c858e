"""Turning a finished step into a contribution. A failing extractor, seed or summariser only warns."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from prefect_agentcore._common import Secrets, digest, settled
from prefect_agentcore.results._dependencies import Dependencies, touched_files
from prefect_agentcore.results._entries import Contribution, Entry, Source, own_files
from prefect_agentcore.results._extensions import with_any_case
from prefect_agentcore.results._facts import ExtractInput, Extractor, Fact, distinct, key_of, normal_path
from prefect_agentcore.results._file_digests import MISSING, file_digest
from prefect_agentcore.results._globs import find_files
from prefect_agentcore.results._history import History
from prefect_agentcore.results._options import Display, EntryOptions, Settings, summary_options
from prefect_agentcore.results._run_info import RunInfo, arguments_of
from prefect_agentcore.results._state_reads import NotedState
from prefect_agentcore.results._summaries import DEFAULT_SCHEMA, Summarizer, SummaryRequest, summary_text
from prefect_agentcore.results._view import Recorded


@dataclass(frozen=True, kw_only=True)
class Producer:
    """A step, as the ledger knows it."""

    id: str
    step: str
    label: str
    order: tuple[int, ...]
    extractors: tuple[Extractor, ...] = ()
    recipe: str = ""
    options: EntryOptions = field(default_factory=EntryOptions)


@dataclass(frozen=True, kw_only=True)
class Extraction:
    """Reads entries from the work folder as it is now."""

    workdir: Path
    state: Mapping[str, Any]
    settings: Settings
    warn: Callable[[str], None]
    recipes: Mapping[str, Sequence[Extractor]]
    """The extractors of earlier entries, as far as this process knows them."""
    summarize: Summarizer | None = None
    secrets: Secrets = field(default_factory=Secrets)
    run_info: Callable[[str], RunInfo] = lambda recipe: RunInfo()
    """The run and the pipeline of a recipe's step. An earlier entry's may be another than this step's."""

    def contribute(
        self,
        producer: Producer,
        history: History,
        recorded: Recorded,
        *,
        source: Source = "extracted",
        partial: bool = False,
    ) -> Contribution:
        """Refresh the ancestors whose files have changed, then read what is the step's own."""
        revised = self.refresh(history.entries.values())
        needs_an_entry = partial or producer.options.summary
        if not (needs_an_entry or producer.extractors or recorded.files or recorded.facts):
            return Contribution(revised=revised)
        entry = self._read(producer, recorded, source, partial)
        if not (needs_an_entry or entry.facts or entry.file_digests):
            return Contribution(revised=revised)
        entry = history.absorb([*revised, entry]).entries[entry.id]
        if source == "extracted" and not partial:
            entry = self._summarized(entry, producer)
        return Contribution(entry=entry, revised=revised)

    def refresh(self, entries: Iterable[Entry]) -> tuple[Entry, ...]:
        """New revisions of the entries whose files no longer hold what they held."""
        folder = os.path.join(self.workdir, "")
        now: dict[str, str] = {}
        stale: dict[str, tuple[Entry, list[str]]] = {}
        for entry in entries:
            if entry.display.refresh:
                for path, seen in entry.file_digests:
                    if path not in now:
                        now[path] = file_digest(folder + path)
                    if now[path] != seen:
                        stale.setdefault(entry.id, (entry, []))[1].append(path)
        return tuple(self._revise(entry, changed, now) for entry, changed in stale.values())

    def seed(self, producer: Producer) -> Entry:
        return self._read(producer, Recorded(), "seeded", partial=False)

    def _read(self, producer: Producer, recorded: Recorded, source: Source, partial: bool) -> Entry:
        observed_ns = time.time_ns()
        changed = self._relative(recorded.files)
        state = NotedState(self.state)
        request = self._input(producer.label, state, self.run_info(producer.recipe))
        # Digests come before facts, so that an edit in between shows as a change later.
        digests = self._digests([*self._scope(producer.extractors, request), *changed], {})
        dependencies = Dependencies(self.workdir)
        found = self._extract(producer.extractors, request, sorted(digests), changed, dependencies)
        own = [self._cleaned(fact) for fact in recorded.facts]
        facts = distinct(own, found)
        file_digests, referred_only = self._files_of(facts, digests, dependencies)
        return Entry(
            id=producer.id,
            step=producer.step,
            label=producer.label,
            order=producer.order,
            tiebreak=digest([key_of(fact) for fact in facts], [path for path, _ in file_digests])[:8],
            display=Display.of(producer.options, self.settings),
            recipe=producer.recipe if producer.extractors else "",
            pipeline=request.pipeline if producer.extractors else "",
            inputs=state.kept(self.secrets),
            source=source,
            partial=partial,
            facts=facts,
            file_digests=file_digests,
            dependencies=dependencies.by_path(),
            referred_only=referred_only,
            reported=tuple(sorted({*map(key_of, own)} - {*map(key_of, found)})),
            observed_ns=observed_ns,
        )

    def _revise(self, entry: Entry, changed: list[str], now: Mapping[str, str]) -> Entry:
        observed_ns = max(time.time_ns(), entry.observed_ns + 1)
        extractors = self.recipes.get(entry.recipe) if entry.recipe else ()
        if extractors is None:
            self.warn(f"The files of {entry.label!r} changed, and its extractors are not in this process.")
            extractors = ()
        info = self.run_info(entry.recipe)
        if entry.pipeline:
            info = RunInfo(**{**arguments_of(info), "pipeline": entry.pipeline})
        request = self._input(entry.label, {**self.state, **entry.inputs}, info)
        digests = {path: now[path] for path in own_files(entry)}
        if any(now[path] == MISSING for path in changed):  # It may have been moved within the scope.
            digests = self._digests(self._scope(extractors, request), digests)
        touched = touched_files(entry, changed)
        dependencies = Dependencies(self.workdir)
        dependencies.carry_over(entry, touched, now)
        found = self._extract(extractors, request, sorted(digests), sorted(touched), dependencies)
        reported = set(entry.reported)
        untouched = [fact for fact in entry.facts if fact.path and fact.path not in touched]
        # No extractor can find a reported fact again, so it stands until its file is deleted.
        claims = [
            fact
            for fact in entry.facts
            if key_of(fact) in reported and (fact.path not in touched or now.get(fact.path) != MISSING)
        ]
        facts = distinct(_still_there(untouched, found), found, claims)
        file_digests, referred_only = self._files_of(facts, digests, dependencies)
        return replace(
            entry,
            revision=entry.revision + (facts != entry.facts or entry.summary is not None),
            source="extracted" if entry.source == "summarized" else entry.source,
            facts=facts,
            summary=None,
            file_digests=file_digests,
            dependencies=dependencies.by_path(),
            referred_only=referred_only,
            reported=tuple(sorted({*map(key_of, claims)} - {*map(key_of, found)})),
            observed_ns=observed_ns,
        )

    def _scope(self, extractors: Sequence[Extractor], request: ExtractInput) -> list[str]:
        files: list[str] = []
        for extractor in extractors:
            with self._warning(f"The scope of extractor {extractor.name!r} failed for {request.step!r}"):
                if callable(extractor.scope):
                    files += self._relative(settled(extractor.scope(request)))
                elif extractor.scope:
                    files += find_files(self.workdir, with_any_case(extractor.scope))
        return files

    def _extract(
        self,
        extractors: Sequence[Extractor],
        request: ExtractInput,
        files: Sequence[str],
        changed: Sequence[str],
        dependencies: Dependencies,
    ) -> tuple[Fact, ...]:
        def depends_on(path: str, other: str) -> None:
            dependencies.add(*self._relative([path]), *self._relative([other]))

        request = replace(
            request,
            files=tuple(files),
            changed=tuple(changed),
            depends_on=depends_on,
            **arguments_of(request),
        )
        groups = []
        for extractor in extractors:
            with self._warning(f"Extractor {extractor.name!r} failed for {request.step!r}"):
                facts = distinct(settled(extractor.extract(request)) or ())
                groups.append([self._cleaned(fact) for fact in facts])
        return distinct(*groups)

    def _summarized(self, entry: Entry, producer: Producer) -> Entry:
        if (options := summary_options(producer.options)) is None:
            return entry
        if self.summarize is None:
            self.warn(f"{producer.label!r} asks for a summary, but summarize= was not given.")
            return entry
        request = SummaryRequest(
            step=entry.label,
            instructions=options.instructions,
            facts=entry.facts,
            files=entry.files,
            state=self.state,
            max_chars=options.max_chars,
            schema=options.schema or DEFAULT_SCHEMA,
            **arguments_of(self.run_info(producer.recipe)),
        )
        with self._warning(f"The summary of {entry.label!r} failed"):
            if text := summary_text(settled(self.summarize(request)), options.max_chars):
                return replace(
                    entry,
                    summary=self.secrets.mask(text),
                    source="extracted" if entry.facts else "summarized",
                )
        return entry

    def _input(self, label: str, state: Mapping[str, Any], info: RunInfo) -> ExtractInput:
        """What a scope function is given. It lists no files yet."""
        return ExtractInput(
            workdir=self.workdir, state=state, step=label, warn=self.warn, **arguments_of(info)
        )

    def _relative(self, paths: Iterable[str | Path]) -> list[str]:
        relative = set()
        for path in [paths] if isinstance(paths, str | Path) else paths:
            if os.path.isabs(path) and (real := Path(path).resolve()).is_relative_to(self.workdir.resolve()):
                path = real.relative_to(self.workdir.resolve())
            relative.add(normal_path(str(path)))
        return sorted(relative - {""})

    def _digests(self, paths: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
        folder = os.path.join(self.workdir, "")
        return {**{path: file_digest(folder + path) for path in {*paths} - known.keys()}, **known}

    def _files_of(
        self, facts: Sequence[Fact], known: Mapping[str, str], dependencies: Dependencies
    ) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...]]:
        """An entry's `file_digests` and `referred_only`."""
        own = self._digests((fact.path for fact in facts if fact.path), known)
        referred_only = dependencies.digests.keys() - own.keys()
        return tuple(sorted({**dependencies.digests, **own}.items())), tuple(sorted(referred_only))

    def _cleaned(self, fact: Fact) -> Fact:
        """With its path relative to the work folder, and no secret."""
        if fact.path and os.path.isabs(fact.path):
            fact = replace(fact, path=self._relative([fact.path])[0])
        if not self.secrets.values:
            return fact
        texts = {name: self.secrets.mask(text) for name, text in vars(fact).items() if isinstance(text, str)}
        attrs = {self.secrets.mask(name): self.secrets.mask(text) for name, text in fact.attrs.items()}
        return Fact(**texts, members=[*map(self.secrets.mask, fact.members)], attrs=attrs)

    @contextmanager
    def _warning(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.warn(self.secrets.mask(f"{what}: {type(error).__name__}: {error}"))


def _still_there(facts: Sequence[Fact], found: Sequence[Fact]) -> list[Fact]:
    """Without those that are now imported from elsewhere, as when a folder has become a package."""
    found_keys = {key_of(fact) for fact in found}
    found_in_file = {(fact.kind, fact.name, fact.path) for fact in found}
    return [
        fact
        for fact in facts
        if key_of(fact) in found_keys or (fact.kind, fact.name, fact.path) not in found_in_file
    ]
