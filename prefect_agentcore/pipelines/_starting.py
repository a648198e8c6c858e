"""Starting a new run from the command line."""

from collections.abc import Mapping
from typing import Any

from prefect_agentcore._locations import Store
from prefect_agentcore.pipelines._declare import PipelineFlow, definition_of
from prefect_agentcore.pipelines._prefect import FlowCall, bound_arguments
from prefect_agentcore.pipelines._turn import TurnRequest
from prefect_agentcore.runs import Run


def start(flow: PipelineFlow, parameters: Mapping[str, Any], store: Store) -> Run:
    """As a call of the flow, but `store` may take the place of its own."""
    request = TurnRequest(function=flow.fn, store=store or definition_of(flow).store)
    return FlowCall(flow, bound_arguments(flow, parameters), request).make()
