"""Before a turn claims its run: the last turn must be over, and a run without one must be new."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from prefect_agentcore._common import RunRefusedError
from prefect_agentcore.pipelines._declare import definition_of
from prefect_agentcore.pipelines._step import Reporter, StopSignal
from prefect_agentcore.pipelines._turn._lost_record import check_fresh_start
from prefect_agentcore.pipelines._turn._opening import Opening, TurnRequest
from prefect_agentcore.pipelines._turn._port import Invocation, Orchestrator
from prefect_agentcore.runs import Overview, TurnRecord, turn_to_follow


def enter(
    invocation: Invocation, request: TurnRequest | None, orchestrator: Orchestrator, stop: StopSignal
) -> tuple[Opening, TurnRecord | None]:
    """The run and its last turn, once that turn is over."""
    opening = Opening(invocation, request)
    last = turn_to_follow(
        opening.folder,
        # A subflow's later attempts are new flow runs, and the run has the id of the first.
        attempts={opening.claim.flow_run_id, invocation.run_id},
        dead_turn=request.dead_turn if request else None,
        waiting=_while_waiting(orchestrator.reporter, stop),
    )
    if last or opening.manifest:
        # Meanwhile the last owner may have written the manifest, or a prune deleted it.
        opening = Opening(invocation, request)
    if last:
        return opening, last

    if opening.manifest:
        Overview.load(opening.folder)  # It raises, and names what is missing.
    if request and request.run_id:
        raise RunRefusedError(f"Run {request.run_id} has just been pruned.")
    if request is None and (earlier := orchestrator.earlier_attempts()):
        orchestrator.reporter.warn(
            check_fresh_start(definition_of(invocation.flow), earlier, opening.location)
        )
    return opening, None


def _while_waiting(reporter: Reporter, stop: StopSignal) -> Callable[[], None]:
    warn_once = cache(reporter.warn)

    def waiting() -> None:
        if reason := stop.reason():
            raise RunRefusedError(f"The run's earlier process still runs, and this one has stopped. {reason}")
        warn_once("Waiting for this run's earlier process to end.")

    return waiting
