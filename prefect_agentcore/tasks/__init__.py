"""Tasks for any flow. Each takes JSON-able input and publishes its answer to the Prefect UI."""

from prefect_agentcore.tasks._permissions import (
    PolicyLike as PolicyLike,
    as_policy as as_policy,
    build_classifier_prompt,
    classify_action,
)
from prefect_agentcore.tasks._trace import (
    fold_trace,
    slice_backward,
    slice_forward,
    trace_provenance,
    trace_value,
)

__all__ = [
    "build_classifier_prompt",
    "classify_action",
    "fold_trace",
    "slice_backward",
    "slice_forward",
    "trace_provenance",
    "trace_value",
]
