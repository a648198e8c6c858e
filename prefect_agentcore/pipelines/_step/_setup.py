"""What every step of a run shares. It is pickled to reach another process, so it holds no live client."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect_agentcore._common import PerProcess, Secrets, settled
from prefect_agentcore.artifacts import ArtifactBox, Shelf, Ticket
from prefect_agentcore.pipelines._step._faults import outside_cause
from prefect_agentcore.pipelines._step._loops import loop_advice
from prefect_agentcore.pipelines._step._points import Slot
from prefect_agentcore.pipelines._step._reporter import Reporter
from prefect_agentcore.pipelines._step._stopping import StopSignal
from prefect_agentcore.results import Extraction, Extractor, Ledger, Summarizer
from prefect_agentcore.runs import Answers, Journal, Manifest

_MAX_REASON_CHARS = 2000


class Deps:
    """The result of the `deps` factory, made on first use and once in each process."""

    def __init__(self, factory: Callable[[], Any] | None, token: str | None = None) -> None:
        self._factory = factory
        self._token = token or uuid.uuid4().hex
        self._lock = threading.Lock()
        self._made: list[Any] = []

    def get(self) -> Any:
        with self._lock:
            if not self._made:
                self._made.append(settled(self._factory()) if self._factory else None)
            return self._made[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _deps_of_this_process, (self._factory, self._token)


_unpickled_deps: PerProcess[Deps] = PerProcess()


def _deps_of_this_process(factory: Callable[[], Any] | None, token: str) -> Deps:
    return _unpickled_deps.first(token, Deps(factory, token))


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A turn's settings and stores."""

    manifest: Manifest
    journal: Journal
    workdir: Path
    shelf: Shelf
    ledger: Ledger | None
    recipes: Mapping[str, tuple[Extractor, ...]]
    """Each step's extractors, by its path."""
    watch_lists: frozenset[tuple[str, ...]]
    """Each step's `watch` globs."""
    answers: Answers
    secrets: Secrets
    deps: Mapping[str, Deps]
    summarizers: Mapping[str, Summarizer | None]
    """Both are by pipeline: see `Slot.pipeline`."""
    stop: StopSignal
    reporter: Reporter

    def box(self, run_id: str | None = None, on_put: Callable[[Ticket], object] | None = None) -> ArtifactBox:
        """This run's artifacts, or those of another run in the same scope."""
        run_id = run_id or self.manifest.id
        return self.shelf.scope(
            tenant=self.manifest.tenant,
            principal=self.manifest.principal,
            conversation=run_id,
            run_id=run_id,
            on_put=on_put,
        )

    def extraction(self, slot: Slot, state: Mapping[str, Any] | None = None) -> Extraction | None:
        """None if the ledger is switched off."""
        if self.ledger is None:
            return None
        return Extraction(
            workdir=self.workdir,
            state=slot.reader() if state is None else state,
            settings=self.ledger.settings,
            warn=self.reporter.warn,
            recipes=self.recipes,
            summarize=self.summarizers[slot.pipeline],
            secrets=self.secrets,
        )

    def outside_cause(self, error: BaseException) -> BaseException | None:
        """What led to `error`, if that is no fault of the step which met it."""
        return outside_cause(error, self.reporter.is_server_fault)

    def describe(self, error: BaseException) -> str:
        """An error's text as it may be stored and shown."""
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        reason, advice = self.secrets.mask(text)[:_MAX_REASON_CHARS], loop_advice(error)
        return f"{reason}\n{advice}" if advice else reason
