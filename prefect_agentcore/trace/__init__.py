"""Commit logs: replay them, and ask where a value came from and what it fed."""

from prefect_agentcore.trace._ranges import CommitRange, CommitRangeIndex, RangeToken
from prefect_agentcore.trace._values import ABSENT

__all__ = ["ABSENT", "CommitRange", "CommitRangeIndex", "RangeToken"]
