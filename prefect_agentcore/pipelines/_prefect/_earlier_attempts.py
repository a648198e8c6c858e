"""What Prefect knows of a flow run's earlier attempts. It is asked only when their record is nowhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, TaskRun
from prefect.client.schemas.sorting import FlowRunSort

from prefect_agentcore.pipelines._turn import EarlierAttempts

_NOT_BEGUN = "agentcore-not-begun-"
_PAGE = 200


def attempts_of(flow_run: FlowRun) -> list[FlowRun]:
    """Those before it, and itself. When a parent flow is retried, each subflow becomes a new flow run."""
    if flow_run.parent_task_run_id is None:
        return [flow_run]
    under_one_task = {"parent_task_run_id": {"any_": [flow_run.parent_task_run_id]}}
    with get_client(sync_client=True) as client:
        siblings = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(under_one_task),
            sort=FlowRunSort.EXPECTED_START_TIME_ASC,
        )
    earlier = takewhile(lambda sibling: sibling.id != flow_run.id, siblings)
    call = (flow_run.flow_id, flow_run.parameters)
    return [*(each for each in earlier if (each.flow_id, each.parameters) == call), flow_run]


def earlier_attempts(flow_runs: Sequence[FlowRun]) -> EarlierAttempts | None:
    """What they did before this attempt of the last one. None if none came as far as a run record."""
    was_suspended = any(each.empirical_policy.pause_keys for each in flow_runs)
    earlier = sum(each.run_count for each in flow_runs) - 1
    if earlier <= 0 and not was_suspended:
        return None
    with get_client(sync_client=True) as client:
        notes = [client.filter_flow_run_input(each.id, _NOT_BEGUN, _PAGE, set()) for each in flow_runs]
        if sum(map(len, notes)) >= earlier and not was_suspended:
            return None
        states: defaultdict[str, set[str]] = defaultdict(set)
        for task_run in _task_runs(client, [each.id for each in flow_runs]):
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
