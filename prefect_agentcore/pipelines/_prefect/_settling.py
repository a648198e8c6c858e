"""Ending what a killed, suspended or waiting turn left open in Prefect."""

from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import (
    FlowRunFilter,
    FlowRunFilterId,
    FlowRunFilterParentFlowRunId,
    TaskRunFilter,
)
from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed

from prefect_agentcore.ui import warn

_RUNNING = TaskRunFilter.model_validate({"state": {"type": {"any_": [StateType.RUNNING]}}})


def settle(earlier: str, current: str, successor_name: str) -> None:
    """This is tidying, so a failure only warns. Prefect's Retry has `earlier` equal to `current`."""
    try:
        with get_client(sync_client=True) as client:
            _settle(
                client, UUID(earlier), f"Continued by flow run {successor_name!r}.", itself=earlier != current
            )
    except ObjectNotFound:
        pass  # The run began under another server.
    except Exception as error:
        warn(f"Could not settle flow run {earlier} in Prefect: {type(error).__name__}.")


def _settle(client: SyncPrefectClient, flow_run_id: UUID, message: str, *, itself: bool) -> None:
    state = client.read_flow_run(flow_run_id).state
    if itself and state and not state.is_final():
        ended = Crashed if state.is_running() else Cancelled
        client.set_flow_run_state(flow_run_id, ended(message=message), force=True)
    elif itself and state and state.name == "Waiting":  # It would ask for its answer for ever.
        client.set_flow_run_state(flow_run_id, Cancelled(name="Continued", message=message), force=True)
    own = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run_id]))
    for task_run in client.read_task_runs(flow_run_filter=own, task_run_filter=_RUNNING):
        client.set_task_run_state(task_run.id, Crashed(message=message), force=True)
    children = FlowRunFilter(parent_flow_run_id=FlowRunFilterParentFlowRunId(any_=[flow_run_id]))
    for child in client.read_flow_runs(flow_run_filter=children):
        if child.state and child.state.is_running():
            _settle(client, child.id, message, itself=True)
