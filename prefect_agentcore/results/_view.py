"""What a running step is told, and what it records."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prefect_agentcore._common import InvalidInputError, digest_text
from prefect_agentcore.results._budget import Cut, Section
from prefect_agentcore.results._entries import Entry
from prefect_agentcore.results._facts import Fact, distinct
from prefect_agentcore.results._history import History


@dataclass(frozen=True)
class Recorded:
    """What one attempt of a step has recorded."""

    files: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()


class Recorder:
    """Collects what one attempt records, from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: list[str] = []
        self._facts: list[Fact] = []

    def add(self, files: Iterable[str], facts: Iterable[Fact]) -> None:
        with self._lock:
            self._files.extend(files)
            self._facts.extend(facts)

    def position(self) -> tuple[int, int]:
        """Stands for this moment in `in_order`."""
        with self._lock:
            return len(self._files), len(self._facts)

    def in_order(self, since: tuple[int, int] = (0, 0)) -> Recorded:
        """All that was added, as it came."""
        first_file, first_fact = since
        with self._lock:
            return Recorded(tuple(dict.fromkeys(self._files[first_file:])), tuple(self._facts[first_fact:]))

    def recorded(self) -> Recorded:
        """The files and the facts, sorted and without repeats."""
        added = self.in_order()
        return Recorded(tuple(sorted(added.files)), distinct(added.facts))


class ResultsView:
    """What earlier steps produced. It is fixed when the step first starts."""

    def __init__(self, history: History, cut: Cut, recorder: Recorder | None = None) -> None:
        self._history = history
        self._cut = cut
        self._recorder = recorder or Recorder()

    @property
    def prompt(self) -> str:
        """The text to give a model in a user turn. It is empty when there is nothing to tell."""
        return self._cut.prompt

    @property
    def sections(self) -> tuple[Section, ...]:
        """The entries in the prompt, oldest first."""
        return self._cut.sections

    @property
    def omitted(self) -> tuple[str, ...]:
        """The labels of the entries that the budget dropped."""
        return self._cut.omitted

    @property
    def digest(self) -> str:
        """Equal for equal prompts."""
        return digest_text(self.prompt)

    def entries(self) -> tuple[Entry, ...]:
        """Every entry of the seeds and of earlier steps, oldest first, whether the prompt shows it or not."""
        return tuple(self._history.entries.values())

    def facts(self, kind: str | None = None, name: str | None = None, step: str | None = None) -> list[Fact]:
        """The facts of `entries()` that match. `step` is a step's name or label."""
        return [
            fact
            for entry in self._history.entries.values()
            if step in (None, entry.step, entry.label)
            for fact in entry.facts
            if kind in (None, fact.kind) and name in (None, fact.name)
        ]

    def record(self, *, files: str | Path | Iterable[str | Path] = (), facts: Iterable[Fact] = ()) -> None:
        """Add to this step's entry: files for its extractors to read, and facts on its own word."""
        paths = [files] if isinstance(files, str | Path) else list(files)
        if wrong := [path for path in paths if not isinstance(path, str | Path)]:
            raise InvalidInputError(f"record() takes paths as files, not {wrong[0]!r:.60}.")
        checked = distinct([facts] if isinstance(facts, Fact) else facts)
        self._recorder.add(map(str, paths), checked)

    def __repr__(self) -> str:
        return f"<ResultsView of {len(self.sections)} sections, {len(self.omitted)} omitted>"
