"""Commit logs: replay them, and ask where a value came from and what it fed."""

from prefect_agentcore.trace._backward import BackwardSlice, Cause
from prefect_agentcore.trace._fold import apply_bundle
from prefect_agentcore.trace._forward import ForwardSlice, Life
from prefect_agentcore.trace._log import CommitLog
from prefect_agentcore.trace._provenance import Birth, Provenance
from prefect_agentcore.trace._ranges import CommitRange, CommitRangeIndex, RangeToken
from prefect_agentcore.trace._state import FoldedState
from prefect_agentcore.trace._values import ABSENT

__all__ = [
    "ABSENT",
    "BackwardSlice",
    "Birth",
    "Cause",
    "CommitLog",
    "CommitRange",
    "CommitRangeIndex",
    "FoldedState",
    "ForwardSlice",
    "Life",
    "Provenance",
    "RangeToken",
    "apply_bundle",
]
