"""The report of a run whose process was killed, and so could not say that itself."""

from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import FlowRun, State

from prefect_agentcore.ui._client_settings import without_retries
from prefect_agentcore.ui._logs import warn
from prefect_agentcore.ui._publish import report_key
from prefect_agentcore.ui._report import as_killed


def agentcore_lost(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """A flow hook for a crash or a cancellation. A worker calls it once the flow's process has gone.

    It amends the report and makes no new one, since it does not know the secrets to mask.
    """
    own = {"key": {"any_": [report_key(flow.name)]}, "flow_run_id": {"any_": [flow_run.id]}}
    try:
        with without_retries(), get_client(sync_client=True) as client:
            for report in client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(own)):
                if amended := as_killed(str(report.data)):
                    client.update_artifact(report.id, ArtifactUpdate(data=amended))
    except Exception as error:
        warn(f"Could not publish to the Prefect UI: {type(error).__name__}.")
