"""What every step of a run shares. It is pickled to reach another process, so it holds no live client."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from prefect_agentcore._common import Secrets
from prefect_agentcore.agents import Playback
from prefect_agentcore.artifacts import ArtifactBox, Shelf, Ticket
from prefect_agentcore.pipelines._state import Transaction
from prefect_agentcore.pipelines._step._deps import Deps
from prefect_agentcore.pipelines._step._faults import outside_cause
from prefect_agentcore.pipelines._step._loops import loop_advice
from prefect_agentcore.pipelines._step._points import Slot
from prefect_agentcore.pipelines._step._reporter import Reporter
from prefect_agentcore.pipelines._step._run_files import RunFiles
from prefect_agentcore.pipelines._step._step_folder import LentFolder
from prefect_agentcore.pipelines._step._stopping import StopSignal
from prefect_agentcore.pipelines._step._tool_codes import ToolCodes
from prefect_agentcore.results import Extraction, Extractor, LazyDeps, Ledger, RunInfo, Summarizer
from prefect_agentcore.runs import Answers, Journal, Manifest, StepId
from prefect_agentcore.storage import Bucket, LocalBucket

_MAX_REASON_CHARS = 2000


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A turn's settings and stores."""

    manifest: Manifest
    journal: Journal
    workdir: Path
    lent: LentFolder | None = None
    """With `track_files`, the folder of the one step that this setup is for."""
    shelf: Shelf
    ledger: Ledger | None
    recipes: Mapping[str, tuple[Extractor, ...]]
    """Each step's extractors, by its path."""
    files: RunFiles
    answers: Answers
    secrets: Secrets
    deps: Mapping[str, Deps]
    summarizers: Mapping[str, Summarizer | None]
    pipeline_names: Mapping[str, str]
    """All three are by pipeline: see `Slot.pipeline`."""
    stop: StopSignal
    reporter: Reporter
    playback: Callable[[StepId], Playback] | None = None
    """In a test that replays a recorded run, each step's calls in that run."""
    tools: ToolCodes = field(default_factory=ToolCodes)
    warned: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        """In this process, as for all the items of a fan-out."""
        if message not in self.warned:
            self.warned.add(message)
            self.reporter.warn(message)

    @property
    def local_stores(self) -> list[Path]:
        return local_roots(self.journal.folder.bucket, self.shelf.bucket)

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

    def transaction(self, slot: Slot, reads: Mapping[str, str]) -> Transaction:
        """For the writes that fill a slot."""
        inside = (
            path.removeprefix(slot.pipeline) for path in self.pipeline_names if path.startswith(slot.pipeline)
        )
        nested = {path.partition("/")[0] for path in inside if path}
        return Transaction(slot.start.snapshot, slot.namespace, self.secrets, reads, nested=nested)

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
            run_info=self._run_info,
        )

    def _run_info(self, recipe: str) -> RunInfo:
        """A recipe is named by its step's path, which starts with that of the innermost pipeline."""
        path = max((path for path in self.deps if recipe.startswith(path)), key=len)
        deps = LazyDeps(partial(self.deps[path].get, self.files.project))
        return RunInfo(run_id=self.manifest.id, pipeline=self.pipeline_names[path], deps=deps)

    def outside_cause(self, error: BaseException) -> BaseException | None:
        """What led to `error`, if that is no fault of the step which met it."""
        return outside_cause(error, self.reporter.is_server_fault)

    def describe(self, error: BaseException) -> str:
        """An error's text as it may be stored and shown."""
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        reason, advice = self.secrets.mask(text)[:_MAX_REASON_CHARS], loop_advice(error)
        return f"{reason}\n{advice}" if advice else reason


def local_roots(*buckets: Bucket) -> list[Path]:
    """The folders of those buckets that are on this machine's disk."""
    return [bucket.root for bucket in buckets if isinstance(bucket, LocalBucket)]
