"""The start of a turn: which run it is, whether it may go on, and what its steps will share."""

from __future__ import annotations

import inspect
import os
import shlex
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

from prefect_agentcore._common import InvalidInputError, RunRefusedError, Secrets, digest, settled
from prefect_agentcore._locations import (
    Store,
    loaded,
    location_of,
    resolve_bucket,
    resolve_ledger,
    resolve_shelf,
)
from prefect_agentcore.pipelines._carrying import Carried
from prefect_agentcore.pipelines._definition import definition_of, explicit_version
from prefect_agentcore.pipelines._inputs import Initial
from prefect_agentcore.pipelines._parameters import stored_parameters
from prefect_agentcore.pipelines._setup import Deps, Setup, checked_scope
from prefect_agentcore.pipelines._stopping import Brake
from prefect_agentcore.runs import (
    INPUT,
    Claim,
    Folder,
    Journal,
    Manifest,
    Meter,
    Part,
    StepId,
    Trail,
    bill_of,
    read_calls,
)


@dataclass(kw_only=True)
class Request:
    """What `resume` or `rerun` asks of the flow run that it starts."""

    function: object
    """The function of the flow that is meant. None if Prefect started the flow run by itself."""
    store: Store
    run_id: str | None = None
    dead_turn: int | None = None
    """A turn that has just been seen to be over, so nobody need wait for its heartbeat again."""
    force: bool = False
    carried: Carried | None = None


requested: ContextVar[Request | None] = ContextVar("agentcore_request", default=None)
loading: ContextVar[bool] = ContextVar("agentcore_loading", default=False)
"""True while the command line imports a pipeline's file."""


class Opening:
    def __init__(
        self, flow: Flow[..., Any], flow_run: FlowRun, parameters: Mapping[str, Any], request: Request | None
    ) -> None:
        if loading.get():
            raise RunRefusedError(
                f"The file calls {flow.name!r} when it is imported, which would start a new run. "
                'Move that call under `if __name__ == "__main__":`.'
            )
        self.flow = flow
        self.flow_run = flow_run
        self.definition = definition_of(flow)
        self.request = request or Request(function=None, store=self.definition.store)
        self.store = loaded(self.request.store)
        run_id = self.request.run_id or (flow_run.id if request else _first_attempt(flow_run))
        self.folder = Folder(resolve_bucket(self.store), str(run_id))
        self.manifest = self.folder.manifest()
        self.carried = None if self.manifest else self.request.carried
        if self.manifest:
            check_same_pipeline(self.manifest, flow, same_version=True)
        self.secrets = Secrets.within(parameters)
        self.claim = Claim(
            flow_run_id=str(flow_run.id),
            flow_run_name=self.secrets.mask(flow_run.name),
            at=time.time(),
            release=_release(),
            deployed=flow_run.deployment_id is not None and flow_run.parent_task_run_id is None,
            entrypoint=_entrypoint(flow),
            cwd=os.getcwd(),
            parameters=stored_parameters(parameters),
            steps=tuple(step.name for step in self.definition.steps),
        )

    def initial(self, call: Callable[[], object], trails: Mapping[StepId, Trail]) -> Initial:
        rerun = self.manifest.rerun if self.manifest else self.carried and self.carried.rerun
        return Initial.of(
            self.definition,
            call,
            given=digest(self.claim.parameters),
            stored=trails.get((Part(INPUT),), Trail()).current,
            namespace="",
            secrets=self.secrets,
            overrides=rerun.initial if rerun else None,
        )

    def setup(
        self, journal: Journal, initial: Initial, answers: Mapping[str, bool | str], brake: Brake
    ) -> Setup:
        definition, state = self.definition, dict(initial.state)
        results = _chosen(definition.results, state)
        switched_off = results is False or (results is None and callable(definition.results))
        ledger, ledger_location = (
            (None, None)
            if switched_off
            else resolve_ledger(None if results is True else results, self.store, self.folder.run_id)
        )
        artifacts = definition.artifacts and loaded(definition.artifacts)
        earlier = self.manifest or (self.carried.source if self.carried else None)
        workdir = self._workdir(state, earlier)
        tenant, principal = checked_scope(_chosen(definition.scope, state))
        if earlier and (tenant, principal) != (earlier.tenant, earlier.principal):
            raise RunRefusedError(
                "The run was made for another tenant or principal. Start a new run instead."
            )
        manifest = self.manifest or Manifest(
            id=self.folder.run_id,
            name=self.claim.flow_run_name,
            pipeline=self.flow.name,
            version=explicit_version(self.flow),
            created_at=self.claim.at,
            workdir=str(workdir),
            tenant=tenant,
            principal=principal,
            artifacts=location_of(artifacts) if artifacts else None,
            ledger=None if ledger_location == location_of(self.store) else ledger_location,
            ledger_name=ledger.name if ledger else None,
            rerun=self.carried.rerun if self.carried else None,
        )
        factories = definition.inherited("deps")
        deps = {id(factory): Deps(factory) for factory in factories.values()}
        brake.max_seconds, brake.meter = definition.max_seconds, self._meter()
        return Setup(
            manifest=manifest,
            journal=journal,
            workdir=workdir,
            shelf=resolve_shelf(artifacts or self.store),
            ledger=ledger,
            recipes=definition.recipes(),
            watch_lists=definition.watch_lists(),
            answers=answers,
            secrets=self.secrets,
            deps={path: deps[id(factory)] for path, factory in factories.items()},
            summarizers=definition.inherited("summarize"),
            brake=brake,
        )

    def command(self, name: str) -> str:
        """The command line that reaches this run."""
        location = location_of(self.store)
        default = self.definition.store is None and (
            self.request.store is None or location == location_of(None)
        )
        return shlex.join(
            ["prefect-agentcore", name, *([] if default else ["--store", location]), self.folder.run_id]
        )

    def _meter(self) -> Meter:
        meter = Meter(self.definition.max_tokens, self.definition.max_cost)
        if self.manifest and (meter.max_tokens or meter.max_cost):
            meter.by_execution["earlier turns"] = bill_of(read_calls(self.folder), ()).paid
        return meter

    def _workdir(self, state: Mapping[str, Any], earlier: Manifest | None) -> Path:
        declared = _chosen(self.definition.workdir, state)
        # A worker's Retry may be on another machine, so only `resume` and `rerun` go back to the old folder.
        recorded = earlier.workdir if earlier and self.request.function else None
        if declared is None and recorded and not os.path.isdir(recorded):
            raise RunRefusedError(
                f"The run's work folder, {recorded}, is missing. Restore it, or set workdir=."
            )
        if not isinstance(declared, str | Path | None):
            raise InvalidInputError(f"workdir must be a path, not a {type(declared).__name__}.")
        return Path(declared or recorded or os.getcwd()).expanduser().absolute()


def check_same_pipeline(manifest: Manifest, flow: Flow[..., Any], *, same_version: bool) -> None:
    if manifest.pipeline != flow.name:
        raise RunRefusedError(
            f"Run {manifest.name!r} is of pipeline {manifest.pipeline!r}, not {flow.name!r}."
        )
    if same_version and manifest.version != (version := explicit_version(flow)):
        raise RunRefusedError(
            f"Run {manifest.name!r} was made with version={manifest.version!r}, and the pipeline now has "
            f"version={version!r}. Resume it with the earlier code, or start a new run."
        )


def _first_attempt(flow_run: FlowRun) -> UUID:
    """When a parent flow is retried, Prefect makes each subflow a new flow run under the same task run."""
    if flow_run.parent_task_run_id is None:
        return flow_run.id
    siblings = FlowRunFilter.model_validate({"parent_task_run_id": {"any_": [flow_run.parent_task_run_id]}})
    with get_client(sync_client=True) as client:
        attempts = client.read_flow_runs(flow_run_filter=siblings, sort=FlowRunSort.EXPECTED_START_TIME_ASC)
    same = (
        run for run in attempts if (run.flow_id, run.parameters) == (flow_run.flow_id, flow_run.parameters)
    )
    return next(same, flow_run).id


def _chosen(setting: Any, state: Mapping[str, Any]) -> Any:
    return settled(setting(state)) if callable(setting) else setting


def _entrypoint(flow: Flow[..., Any]) -> str | None:
    """`file:name`, if the flow has a name at the top of its file."""
    function = inspect.unwrap(definition_of(flow).function)
    namespace = getattr(function, "__globals__", {})
    names = [
        name for name, value in list(namespace.items()) if isinstance(value, Flow) and value.fn is flow.fn
    ]
    same = [
        name for name in names if (namespace[name].name, namespace[name].version) == (flow.name, flow.version)
    ]
    if not names and function.__qualname__.isidentifier() and function.__name__ not in namespace:
        # `serve` pickles a script's flow, and the copy's globals hold only what its function uses.
        names = [function.__name__]
    file = namespace.get("__file__")
    return f"{os.path.abspath(file)}:{(same or names)[0]}" if file and names else None


@cache
def _release() -> str:
    try:
        return metadata.version("prefect-agentcore")
    except metadata.PackageNotFoundError:  # It is on the path, but not installed.
        return ""
