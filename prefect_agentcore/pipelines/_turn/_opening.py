"""The start of a turn: which run it is, whether it may go on, and what its steps will share."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError, RunRefusedError, Secrets, digest, from_setting
from prefect_agentcore._locations import (
    Store,
    loaded,
    location_of,
    resolve_bucket,
    resolve_ledger,
    resolve_shelf,
    store_of_run,
)
from prefect_agentcore._sources import Project, filename_of, home_of, root_of
from prefect_agentcore.agents import Playback
from prefect_agentcore.files import require_git
from prefect_agentcore.pipelines._declare import (
    Definition,
    PipelineFlow,
    checked_scope,
    definition_of,
    explicit_version,
)
from prefect_agentcore.pipelines._step import Reporter, RunFiles, Setup, StopSignal, local_roots
from prefect_agentcore.pipelines._turn._codes import StepCodes
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._parameters import stored_parameters
from prefect_agentcore.pipelines._turn._port import Invocation
from prefect_agentcore.pipelines._turn._rerun_source import RerunSource
from prefect_agentcore.results import Ledger
from prefect_agentcore.runs import (
    INPUT,
    Answers,
    Claim,
    Folder,
    Journal,
    Manifest,
    Meter,
    Parameter,
    Part,
    StepId,
    Trail,
    TurnRecord,
    read_bill,
    totals_of,
)


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What a person asks of one turn. They mean what `resume`'s arguments do."""

    force: bool = False
    keep_files: bool = False
    retry_failed: bool = False


@dataclass(kw_only=True)
class TurnRequest:
    """What `resume`, `rerun` or a test asks of the turn that it starts."""

    function: object
    """The function of the flow that is meant."""
    store: Store
    run_id: str | None = None
    dead_turn: int | None = None
    """A turn that has just been seen to be over, so nobody need wait for its heartbeat again."""
    flags: Flags = field(default_factory=Flags)
    max_tokens: int | None = None
    max_cost: float | None = None
    source: RerunSource | None = None
    definition: Definition | None = None
    """In a test, what takes the place of the flow's own."""
    playback: Callable[[StepId], Playback] | None = None
    cancelled: bool = False
    """Set from another thread, when the caller no longer waits for the run."""


requested: ContextVar[TurnRequest | None] = ContextVar("agentcore_request", default=None)


class Opening:
    """The run that a turn is about to take. Making one only reads.

    Args:
        request: None if Prefect started the flow run by itself.
        parameters: The flow's parameters as they are stored, if they are not the invocation's.
    """

    def __init__(
        self,
        invocation: Invocation,
        request: TurnRequest | None,
        parameters: dict[str, Parameter] | None = None,
    ) -> None:
        self._invocation = invocation
        self._request = request
        self.definition = (request and request.definition) or definition_of(invocation.flow)
        if self.definition.tracks_files():
            _check_can_track(invocation)
        self._home = home_of(filename_of(self.definition.function))
        run_id = request.run_id if request and request.run_id else invocation.run_id
        self._store = store_of_run(run_id, request.store if request else self.definition.store)
        self.folder = Folder(resolve_bucket(self._store), run_id)
        self.manifest = self.folder.manifest()
        if self.manifest:
            check_same_pipeline(self.manifest, invocation.flow, same_version=True)
        self.source = request.source if request and not self.manifest else None
        """What this turn takes over from another run. Only a rerun's first turn does."""
        self.secrets = Secrets.within(invocation.parameters)
        self.claim = Claim(
            flow_run_id=invocation.flow_run_id,
            flow_run_name=self.secrets.mask(invocation.flow_run_name),
            at=time.time(),
            release=_release(),
            deployed=invocation.deployed,
            entrypoint=invocation.entrypoint,
            cwd=os.getcwd(),
            parameters=stored_parameters(invocation.parameters, invocation.flow)
            if parameters is None
            else parameters,
            steps=tuple(step.name for step in self.definition.steps),
            after={step.name: tuple(step.after) for step in self.definition.steps},
        )

    @property
    def location(self) -> str:
        return location_of(self._store)

    def settle_caps(self, last: TurnRecord | None) -> None:
        """A cap that a resume gives holds for later turns too, until another is given."""
        given = [each for each in (self._request, last and last.claim) if each]
        self.claim = replace(
            self.claim,
            max_tokens=next((each.max_tokens for each in given if each.max_tokens), None),
            max_cost=next((each.max_cost for each in given if each.max_cost), None),
        )

    def initial(self, trails: Mapping[StepId, Trail]) -> Initial:
        rerun = self.manifest.rerun if self.manifest else self.source and self.source.rerun
        return Initial.of(
            self.definition,
            self._invocation.call_function,
            given=digest(self.claim.parameters),
            stored=trails.get((Part(INPUT),), Trail()).current,
            namespace="",
            secrets=self.secrets,
            overrides=rerun.initial if rerun else None,
        )

    def setup(
        self,
        journal: Journal,
        initial: Initial,
        trails: Mapping[StepId, Trail],
        *,
        answers: Answers,
        stop: StopSignal,
        reporter: Reporter,
        with_ledger: bool = True,
    ) -> tuple[Setup, StepCodes]:
        definition, state = self.definition, dict(initial.state)
        ledger, ledger_location = self._ledger(state) if with_ledger else (None, None)
        artifacts = definition.artifacts and loaded(definition.artifacts)
        earlier = self.source.manifest if self.source else self.manifest
        workdir = self._workdir(state, earlier)
        tenant, principal = checked_scope(from_setting(definition.scope, state))
        if earlier and (tenant, principal) != (earlier.tenant, earlier.principal):
            raise RunRefusedError(
                "The run was made for another tenant or principal. Start a new run instead."
            )
        manifest = self.manifest or Manifest(
            id=self.folder.run_id,
            name=self.claim.flow_run_name,
            pipeline=self._invocation.flow.name,
            version=explicit_version(self._invocation.flow),
            created_at=self.claim.at,
            workdir=str(workdir),
            home=self._home,
            tenant=tenant,
            principal=principal,
            artifacts=location_of(artifacts) if artifacts else None,
            ledger=None if ledger_location == self.location else ledger_location,
            ledger_name=ledger.name if ledger else None,
            rerun=self.source.rerun if self.source else None,
        )
        stop.max_seconds = definition.max_seconds
        stop.meter = journal.outages.hold(lambda: self._meter(trails))
        shelf = resolve_shelf(artifacts or self._store)
        stores = local_roots(self.folder.bucket, shelf.bucket)
        project = Project(self._home, workdir, stores, twin=self._twin(earlier, workdir))
        codes = StepCodes(definition, project, reporter.warn)
        setup = Setup(
            manifest=manifest,
            journal=journal,
            workdir=workdir,
            shelf=shelf,
            ledger=ledger,
            recipes=definition.recipes(),
            files=RunFiles(project, workdir, definition.watch_lists()),
            answers=answers,
            secrets=self.secrets,
            deps=codes.deps_by_pipeline,
            summarizers=definition.inherited("summarize"),
            pipeline_names=definition.pipeline_names(manifest.pipeline),
            stop=stop,
            reporter=reporter,
            playback=self._request.playback if self._request else None,
        )
        return setup, codes

    def command(self, name: str) -> str:
        """The command line that reaches this run."""
        location = self.location
        is_default = self.definition.store is None and (
            self._request is None or location == location_of(None)
        )
        options = [] if is_default else ["--store", location]
        return shlex.join(["prefect-agentcore", name, *options, self.folder.run_id])

    def _ledger(self, state: Mapping[str, Any]) -> tuple[Ledger | None, str | None]:
        """The ledger and its location, unless it is switched off."""
        declared = self.definition.results
        results = from_setting(declared, state)
        if results is False or (results is None and callable(declared)):
            return None, None
        return resolve_ledger(None if results is True else results, self._store, self.folder.run_id)

    def _meter(self, trails: Mapping[StepId, Trail]) -> Meter:
        meter = Meter(
            self.claim.max_tokens or self.definition.max_tokens,
            self.claim.max_cost or self.definition.max_cost,
        )
        if self.manifest and (meter.max_tokens or meter.max_cost):
            meter.by_execution["earlier turns"] = read_bill(self.folder, totals_of(trails.values())).paid
        return meter

    def _workdir(self, state: Mapping[str, Any], earlier: Manifest | None) -> Path:
        declared = from_setting(self.definition.workdir, state)
        # A worker's Retry may be on another machine, so only `resume` and `rerun` go back to the old folder.
        recorded = earlier.workdir if earlier and self._request else None
        if earlier and recorded and not os.path.isdir(recorded):
            recorded = self._moved(earlier, recorded) or recorded
        if declared is None and recorded and not (os.path.isdir(recorded) or self.definition.tracks_files()):
            raise RunRefusedError(
                f"The run's work folder, {recorded}, is missing. Restore it, or set workdir=."
            )
        if not isinstance(declared, str | Path | None):
            raise InvalidInputError(f"workdir must be a path, not a {type(declared).__name__}.")
        return Path(declared or recorded or os.getcwd()).expanduser().absolute()

    def _twin(self, earlier: Manifest | None, workdir: Path) -> str | None:
        """Where this copy of the project has the work folder's files, if the run works in another copy."""
        return self._moved(earlier, earlier.workdir) if earlier and str(workdir) == earlier.workdir else None

    def _moved(self, earlier: Manifest, folder: str) -> str | None:
        """Where a folder of the project is now, if the project is not where the run began."""
        if earlier.home in ("", self._home):
            return None
        moved = os.path.normpath(os.path.join(self._home, os.path.relpath(folder, earlier.home)))
        return moved if os.path.isdir(moved) and Path(moved).is_relative_to(root_of(self._home)) else None


def check_same_pipeline(manifest: Manifest, flow: PipelineFlow, *, same_version: bool) -> None:
    if manifest.pipeline != flow.name:
        raise RunRefusedError(
            f"Run {manifest.name!r} is of pipeline {manifest.pipeline!r}, not {flow.name!r}."
        )
    version = explicit_version(flow)
    if same_version and manifest.version != version:
        raise RunRefusedError(
            f"Run {manifest.name!r} was made with version={manifest.version!r}, and the pipeline now has "
            f"version={version!r}. Resume it with the earlier code, or start a new run."
        )


def _check_can_track(invocation: Invocation) -> None:
    require_git()
    if invocation.cluster:
        raise InvalidInputError(
            f"track_files does not work with {invocation.cluster}, whose workers need not share this "
            "machine's disk. Use threads, SharedLoopTaskRunner or ProcessPoolTaskRunner."
        )


@cache
def _release() -> str:
    try:
        return metadata.version("prefect-agentcore")
    except metadata.PackageNotFoundError:  # It is on the path, but not installed.
        return ""
