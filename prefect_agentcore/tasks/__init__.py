"""Tasks for any flow. Each takes JSON-able input and publishes its answer to the Prefect UI."""

from prefect_agentcore.tasks._trace import (
    fold_trace,
    slice_backward,
    slice_forward,
    trace_provenance,
    trace_value,
)

__all__ = ["fold_trace", "slice_backward", "slice_forward", "trace_provenance", "trace_value"]
