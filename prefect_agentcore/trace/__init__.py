"""Commit logs: replay them, and ask where a value came from and what it fed."""

from prefect_agentcore.trace._backward import BackwardSlice, Cause, ParentEdge as ParentEdge
from prefect_agentcore.trace._bundles import Commit as Commit
from prefect_agentcore.trace._fold import apply_bundle
from prefect_agentcore.trace._forward import ForwardSlice, Life
from prefect_agentcore.trace._inquiry import Explanation as Explanation, Inquiry as Inquiry
from prefect_agentcore.trace._log import (
    MAX_LOG_BYTES as MAX_LOG_BYTES,
    CommitLog,
    checked_log as checked_log,
    names_a_file as names_a_file,
    parse_log as parse_log,
)
from prefect_agentcore.trace._paths import Key as Key, path_of as path_of
from prefect_agentcore.trace._previews import preview as preview
from prefect_agentcore.trace._provenance import Birth, Provenance
from prefect_agentcore.trace._ranges import CommitRange, CommitRangeIndex, RangeToken
from prefect_agentcore.trace._slices import (
    DEFAULT_MAX_DEPTH as DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_NODES as DEFAULT_MAX_NODES,
    Budget as Budget,
    EdgeBasis as EdgeBasis,
    describe_cut as describe_cut,
)
from prefect_agentcore.trace._state import FoldedState
from prefect_agentcore.trace._typed_keys import format_key as format_key
from prefect_agentcore.trace._values import ABSENT, SEPARATOR as SEPARATOR, json_equal as json_equal
from prefect_agentcore.trace._verbs import TOTAL_VERBS as TOTAL_VERBS, Verb as Verb, next_value as next_value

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
