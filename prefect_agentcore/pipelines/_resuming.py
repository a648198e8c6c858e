"""Continuing a run, and making a new run from an old one."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.exceptions import ParameterTypeError

from prefect_agentcore._common import InvalidInputError, RunRefusedError, settled
from prefect_agentcore._locations import Store, loaded, read_run, resolve_bucket
from prefect_agentcore.pipelines._carrying import Carried
from prefect_agentcore.pipelines._definition import definition_of, explicit_version
from prefect_agentcore.pipelines._opening import Request, check_same_pipeline, requested
from prefect_agentcore.pipelines._parameters import restored_parameters
from prefect_agentcore.pipelines._plans import Planned, needing_force, plan
from prefect_agentcore.runs import (
    Folder,
    Overview,
    Run,
    RunStatus,
    find_run,
    label_of,
    match_answers,
    refuse_if_alive,
)


def resume(
    flow: Flow[..., Any],
    run_id: str | UUID,
    *,
    answers: Mapping[str, bool | str] | None = None,
    force: bool = False,
    parameters: Mapping[str, Any] | None = None,
    store: Store = None,
) -> Run:
    """Continue a run in a new Prefect flow run: restore the steps that still hold, and run the rest.

    It blocks, for an async pipeline too. A run that is done is given back as it is.

    Args:
        flow: The run's pipeline.
        run_id: Its id, the start of it, the name of one of its flow runs, or `last` for this
            pipeline's latest.
        answers: By question id, or by `step:id` where several steps ask under one id.
        force: Run non-idempotent steps again, although they may have had their effect.
        parameters: Those that the record does not hold, such as secrets, or that should change.
        store: Where the run is, if not in the pipeline's own store.

    Raises:
        RunRefusedError: It is still running, or is of another pipeline or version.
        RunWaiting: It needs an answer.
        RunStopped: It stopped again before it was done.
    """
    source = _Source.find(flow, run_id, store, same_version=True)
    run = read_run(source.folder, source.store)
    matched = match_answers(run.questions, answers or {})
    if run.status == RunStatus.DONE:
        return run
    arguments = source.arguments(flow, parameters)
    turn = source.overview.turn
    refuse_if_alive(source.folder, turn)
    source.folder.store_answers(matched)
    request = Request(function=flow.fn, store=source.store, run_id=run.id, dead_turn=turn.number, force=force)
    return _call(flow, arguments, request)


def rerun(
    flow: Flow[..., Any],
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
    source = _Source.find(flow, run_id, store, same_version=False)
    carried = source.carried(flow, from_step, state)
    for id_ in () if force else needing_force(carried, definition_of(flow)):
        if not ((current := carried.trails[id_].current) and current.complete):
            raise RunRefusedError(
                f"Step {label_of(id_)!r} is not idempotent, and has run. Pass --force to repeat it."
            )
    request = Request(function=flow.fn, store=source.store, force=force, carried=carried)
    return _call(flow, source.arguments(flow, parameters), request)


def plan_rerun(
    flow: Flow[..., Any],
    run_id: str,
    *,
    from_step: str,
    state: Mapping[str, Any],
    parameters: Mapping[str, Any],
    store: Store,
) -> list[Planned]:
    if parameters:
        raise InvalidInputError("A dry run cannot tell what new parameters would change. Use --set instead.")
    carried = _Source.find(flow, run_id, store, same_version=False).carried(flow, from_step, state)
    return plan(carried, definition_of(flow), explicit_version(flow))


@dataclass(frozen=True)
class _Source:
    store: Store
    folder: Folder
    overview: Overview

    @classmethod
    def find(cls, flow: Flow[..., Any], run_id: str | UUID, store: Store, *, same_version: bool) -> _Source:
        store = loaded(store or definition_of(flow).store)
        name = str(run_id).strip()
        folder = find_run(resolve_bucket(store), f"last:{flow.name}" if name == "last" else name)
        overview = Overview.load(folder)
        check_same_pipeline(overview.manifest, flow, same_version=same_version)
        return cls(store, folder, overview)

    def carried(self, flow: Flow[..., Any], from_step: str, state: Mapping[str, Any] | None) -> Carried:
        name = getattr(from_step, "name", from_step)
        return Carried.of(
            self.overview.manifest, self.folder.trails(), definition_of(flow), name, state or {}
        )

    def arguments(self, flow: Flow[..., Any], given: Mapping[str, Any] | None) -> inspect.BoundArguments:
        signature = inspect.signature(flow.fn)
        stored = {
            name: p for name, p in self.overview.turn.claim.parameters.items() if name in signature.parameters
        }
        bound = inspect.BoundArguments(signature, restored_parameters(stored, given or {}))
        try:
            if unknown := [name for name in bound.arguments if name not in signature.parameters]:
                raise TypeError(f"it has no parameter {unknown[0]!r}")
            signature.bind(*bound.args, **bound.kwargs)
            if flow.should_validate_parameters:
                flow.validate_parameters(dict(bound.arguments))
        except (TypeError, ParameterTypeError) as error:
            raise RunRefusedError(
                f"Cannot call {flow.name!r}: {error}\nUse --param, or parameters= in Python."
            ) from None
        return bound


def _call(flow: Flow[..., Any], arguments: inspect.BoundArguments, request: Request) -> Run:
    token = requested.set(request)
    try:
        run: Run = settled(flow(*arguments.args, **arguments.kwargs))
    finally:
        requested.reset(token)
    return run
