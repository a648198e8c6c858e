"""Continuing a run, and making a new run from an old one."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

from prefect_agentcore._common import InvalidInputError, RunRefusedError, settled
from prefect_agentcore._locations import Store, locate_run, read_run
from prefect_agentcore.pipelines._declare import PipelineFlow, cap_fault, definition_of
from prefect_agentcore.pipelines._prefect import FlowCall, bound_arguments, checked_parameters
from prefect_agentcore.pipelines._turn import (
    Flags,
    Invocation,
    Planned,
    RerunSource,
    TurnRequest,
    check_same_pipeline,
    dry_run,
    restored_parameters,
    stored_parameters,
)
from prefect_agentcore.runs import (
    Folder,
    Overview,
    Parameter,
    Run,
    RunStatus,
    find_gap,
    has_failures,
    label_of,
    matched_answers,
    refuse_if_alive,
)


def resume(
    flow: PipelineFlow,
    run_id: str | UUID,
    *,
    answers: Mapping[str, object] | None = None,
    force: bool = False,
    keep_files: bool = False,
    retry_failed: bool = False,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    store: Store = None,
) -> Run:
    """Continue a run in a new Prefect flow run: restore the steps that still hold, and run the rest.

    It blocks, for an async pipeline too: `aresume` does not. A run that is done is given back as it is,
    unless there are failures to retry.

    Args:
        flow: The run's pipeline.
        run_id: Its id, the start of it, the name of one of its flow runs, or `last` for this
            pipeline's latest.
        answers: By question id, or by `step:id` where several steps ask under one id. One for a
            step that has failed replaces the answer that it had.
        force: Run non-idempotent steps and calls again, although they may have had their effect.
        keep_files: With `track_files`, keep all in the work folder, also an unfinished attempt's work.
        retry_failed: Try the failed items and optional steps again, with what follows them.
        max_tokens: A cap on the whole run, from now on, in place of the pipeline's.
        max_cost: The same, in US dollars.
        parameters: Those that the record does not hold, such as secrets, or that should change.
        store: Where the run is, if not in the pipeline's own store.

    Raises:
        RunRefusedError: It is still running, or is of another pipeline or version.
        RunWaiting: It needs an answer.
        RunStopped: It stopped again before it was done.
    """
    flags = Flags(force=force, keep_files=keep_files, retry_failed=retry_failed)
    call = _prepare_resume(flow, run_id, answers, flags, max_tokens, max_cost, parameters, store)
    return call if isinstance(call, Run) else call.make()


async def aresume(
    flow: PipelineFlow,
    run_id: str | UUID,
    *,
    answers: Mapping[str, object] | None = None,
    force: bool = False,
    keep_files: bool = False,
    retry_failed: bool = False,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    store: Store = None,
) -> Run:
    """As `resume`, without blocking the event loop.

    If it is cancelled, the running steps finish and are recorded, and the run can be resumed again.
    """
    flags = Flags(force=force, keep_files=keep_files, retry_failed=retry_failed)
    call = await asyncio.to_thread(
        _prepare_resume, flow, run_id, answers, flags, max_tokens, max_cost, parameters, store
    )
    return call if isinstance(call, Run) else await call.make_async()


def rerun(
    flow: PipelineFlow,
    run_id: str | UUID,
    *,
    from_step: str,
    state: Mapping[str, Any] | None = None,
    force: bool = False,
    parameters: Mapping[str, Any] | None = None,
    store: Store = None,
) -> Run:
    """Make a new run that repeats one step and its descendants, and reuses the rest. The old run stays whole.

    Args:
        flow: The run's pipeline.
        run_id: As for `resume`.
        from_step: A step's name or label, as in `api`, `design/screens` or `review[a.py]`.
        state: Values that `from_step` sees in place of the old ones. Other steps that read a
            changed initial value run again too.
        force: Run non-idempotent steps again.
        parameters: As for `resume`.
        store: As for `resume`.
    """
    return _prepare_rerun(flow, run_id, from_step, state, force, parameters, store).make()


async def arerun(
    flow: PipelineFlow,
    run_id: str | UUID,
    *,
    from_step: str,
    state: Mapping[str, Any] | None = None,
    force: bool = False,
    parameters: Mapping[str, Any] | None = None,
    store: Store = None,
) -> Run:
    """As `rerun`, without blocking the event loop. Cancelling it works as for `aresume`."""
    call = await asyncio.to_thread(_prepare_rerun, flow, run_id, from_step, state, force, parameters, store)
    return await call.make_async()


def plan_rerun(
    flow: PipelineFlow,
    run_id: str,
    *,
    from_step: str,
    state: Mapping[str, Any],
    parameters: Mapping[str, Any],
    store: Store,
) -> list[Planned]:
    """What `rerun` would do with these arguments. It stores nothing, and runs no step."""
    found = _FoundRun.of(flow, run_id, store, same_version=False)

    def arguments() -> inspect.BoundArguments:
        bound = found.arguments(parameters)
        bound.arguments.update(checked_parameters(flow, bound.arguments))
        bound.apply_defaults()
        return bound

    def call_function() -> object:
        bound = arguments()
        return settled(definition_of(flow).function(*bound.args, **bound.kwargs))

    # Unless it is given parameters, a dry run needs no secret that the record lacks.
    given = arguments().arguments if parameters else {}
    stored = stored_parameters(given, flow) if parameters else found.stored_parameters()
    new_id = str(uuid4())
    invocation = Invocation(
        flow=flow,
        parameters=given,
        call_function=call_function,
        run_id=new_id,
        flow_run_id=new_id,
        flow_run_name="dry run",
    )
    request = TurnRequest(function=flow.fn, store=found.store, source=found.as_source(from_step, state))
    return dry_run(invocation, request, stored)


def _prepare_resume(
    flow: PipelineFlow,
    run_id: str | UUID,
    answers: Mapping[str, object] | None,
    flags: Flags,
    max_tokens: int | None,
    max_cost: float | None,
    parameters: Mapping[str, Any] | None,
    store: Store,
) -> FlowCall | Run:
    """Store the answers, and give the call that continues the run. With nothing left to do, the run."""
    for name, cap in (("max_tokens", max_tokens), ("max_cost", max_cost)):
        if fault := cap_fault(name, cap):
            raise InvalidInputError(fault)
    found = _FoundRun.of(flow, run_id, store, same_version=True)
    run = read_run(found.folder, found.store)
    matched = matched_answers(run, answers or {}, retry_failed=flags.retry_failed)
    if run.status == RunStatus.DONE and not (flags.retry_failed and has_failures(run)):
        return run
    arguments = found.arguments(parameters)
    turn = found.overview.turn
    refuse_if_alive(found.folder, turn)
    found.folder.store_answers(matched)
    request = TurnRequest(
        function=flow.fn,
        store=found.store,
        run_id=run.id,
        dead_turn=turn.number,
        flags=flags,
        max_tokens=max_tokens,
        max_cost=max_cost,
    )
    return FlowCall(flow, arguments, request)


def _prepare_rerun(
    flow: PipelineFlow,
    run_id: str | UUID,
    from_step: str,
    state: Mapping[str, Any] | None,
    force: bool,
    parameters: Mapping[str, Any] | None,
    store: Store,
) -> FlowCall:
    found = _FoundRun.of(flow, run_id, store, same_version=False)
    source = found.as_source(from_step, state)
    if not force:
        _refuse_repeated_effects(source, flow)
    request = TurnRequest(function=flow.fn, store=found.store, flags=Flags(force=force), source=source)
    return FlowCall(flow, found.arguments(parameters), request)


@dataclass(frozen=True)
class _FoundRun:
    """A stored run of a pipeline."""

    flow: PipelineFlow
    store: Store
    folder: Folder
    overview: Overview

    @classmethod
    def of(cls, flow: PipelineFlow, run_id: str | UUID, store: Store, *, same_version: bool) -> _FoundRun:
        name = str(run_id).strip()
        name = f"last:{flow.name}" if name == "last" else name
        folder, store = locate_run(name, store or definition_of(flow).store)
        overview = Overview.load(folder)
        check_same_pipeline(overview.manifest, flow, same_version=same_version)
        return cls(flow, store, folder, overview)

    def as_source(self, from_step: str, state: Mapping[str, Any] | None) -> RerunSource:
        name = getattr(from_step, "name", from_step)
        definition = definition_of(self.flow)
        trails, turn = self.folder.trails(), self.overview.turn
        has_gap = not self.overview.alive and find_gap(trails, turn)
        if has_gap or (turn.ending and not turn.ending.knows_all_acts):
            raise RunRefusedError(
                f"Run {self.overview.manifest.name!r} has lost a record, so a rerun could repeat an effect. "
                "Resume it first."
            )
        return RerunSource.of(self.overview.manifest, trails, definition, name, state or {})

    def stored_parameters(self) -> dict[str, Parameter]:
        """Those of its last turn that the flow still takes."""
        taken = inspect.signature(self.flow.fn).parameters
        return {name: value for name, value in self.overview.turn.claim.parameters.items() if name in taken}

    def arguments(self, given: Mapping[str, Any] | None) -> inspect.BoundArguments:
        return bound_arguments(
            self.flow, restored_parameters(self.flow, self.stored_parameters(), given or {})
        )


def _refuse_repeated_effects(source: RerunSource, flow: PipelineFlow) -> None:
    """Refuse before there is a new run. A step that turns out to be stale is refused when it is reached."""
    for id_ in source.needing_force(definition_of(flow)):
        kept = source.trails[id_].current
        if not (kept and kept.complete):
            effects = [name for record in source.trails[id_].records() for name in record.effects]
            what = f"calls {effects[0]}(), which is" if effects else "is"
            raise RunRefusedError(
                f"Step {label_of(id_)!r} {what} not idempotent, and has run. Pass --force to repeat it."
            )
