"""What Prefect knows of a flow run's earlier attempts. It is asked only when their record is nowhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, TaskRun

from prefect_agentcore.pipelines._turn import EarlierAttempts

_NOT_BEGUN = "agentcore-not-begun-"
_PAGE = 200


def earlier_attempts(flow_run: FlowRun, first_id: UUID) -> EarlierAttempts | None:
    """What they did. None if none of them came as far as a run record.

    Args:
        first_id: For a subflow whose parent was retried, the flow run of its first attempt.
    """
    was_suspended = bool(flow_run.empirical_policy.pause_keys)
    if flow_run.run_count <= 1 and first_id == flow_run.id and not was_suspended:
        return None
    with get_client(sync_client=True) as client:
        if first_id == flow_run.id and not was_suspended:
            not_begun = client.filter_flow_run_input(flow_run.id, _NOT_BEGUN, _PAGE, set())
            if len(not_begun) >= flow_run.run_count - 1:
                return None
        states: defaultdict[str, set[str]] = defaultdict(set)
        for task_run in _task_runs(client, [first_id, flow_run.id]):
            states[task_run.name].add(task_run.state_name or "")
    return EarlierAttempts(
        never_finished=frozenset(
            name for name in states if states[name] <= {"Failed", "TimedOut", "Waiting"}
        ),
        only_asked=frozenset(name for name in states if states[name] == {"Waiting"}),
    )


def note_not_begun(flow_run: FlowRun) -> None:
    """Tell later attempts that this one left no record, and ran nothing."""
    with suppress(Exception), get_client(sync_client=True) as client:
        client.create_flow_run_input(flow_run.id, f"{_NOT_BEGUN}{flow_run.run_count}", "true")


def _task_runs(client: SyncPrefectClient, flow_run_ids: list[UUID]) -> Iterator[TaskRun]:
    own = FlowRunFilter.model_validate({"id": {"any_": flow_run_ids}})
    offset = 0
    while page := client.read_task_runs(flow_run_filter=own, limit=_PAGE, offset=offset):
        yield from page
        offset += len(page)
