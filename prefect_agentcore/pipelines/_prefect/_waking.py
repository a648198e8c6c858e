"""Having a worker continue a deployed run that has got its answers."""

import time
from uuid import UUID

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound

from prefect_agentcore._common import RunRefusedError
from prefect_agentcore.runs import Run, RunStatus, record_of

_SUSPENSION_SECONDS = 45


def wake_deployment(run: Run) -> bool:
    """Resume the run's flow run if it is suspended. Gives whether a worker will take up the run's answers."""
    overview, folder = record_of(run).overview, record_of(run).store.folder
    turn, claim = overview.turn, overview.turn.claim
    if not (overview.is_suspended or overview.was_cancelled):
        return claim.deployed and run.status == RunStatus.RUNNING
    flow_run_id = UUID(claim.flow_run_id)
    deadline = time.monotonic() + _SUSPENSION_SECONDS
    try:
        with get_client(sync_client=True) as client:
            # The record says waiting a moment before Prefect says Suspended, and has the form later still.
            while (state := client.read_flow_run(flow_run_id).state) and not state.is_final():
                if state.is_cancelling():
                    break
                if state.is_paused():
                    if client.resume_flow_run(flow_run_id, run_input={}).status == SetStateStatus.ACCEPT:
                        return True
                elif not state.is_running() or folder.last_turn() != turn:
                    return True
                if time.monotonic() > deadline:
                    raise RunRefusedError(
                        f"Flow run {claim.flow_run_name!r} is {state.name} in Prefect, and did not resume. "
                        "Resume or retry it there, or run it here with `resume`."
                    )
                time.sleep(0.5)
    except (ObjectNotFound, HTTPError) as error:
        raise RunRefusedError(
            f"Flow run {claim.flow_run_name!r} cannot be reached in Prefect ({type(error).__name__}). "
            "Set PREFECT_API_URL to its server and resume it there, or run it here with `resume`."
        ) from error
    # Our own Waiting is of the type Cancelled too.
    if state and (state.is_cancelling() or state.name == "Cancelled"):
        raise RunRefusedError(
            f"Flow run {claim.flow_run_name!r} was cancelled, so nothing was run. "
            "Retry it in Prefect, or run it here with `resume`. `prune RUN` deletes it."
        )
    return False
