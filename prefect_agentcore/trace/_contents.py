"""What a commit log holds, and the indexes over it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.trace._index import LogIndex
from prefect_agentcore.trace._reads import ExecutionTree, Reads, ReadsSource


@dataclass(eq=False, repr=False)
class LogContents:
    """A log's entries, initial state and reads. Each index is built when it is first needed.

    `CommitLog` is its public form.
    """

    entries: list[Any]
    initial_state: dict[str, Any] | None
    reads_source: ReadsSource | ExecutionTree | None

    @cached_property
    def index(self) -> LogIndex:
        return LogIndex(self.entries)

    @cached_property
    def index_over_initial_state(self) -> LogIndex:
        if not self.initial_state:
            return self.index
        return self.index.starting_from(self.initial_state)

    @cached_property
    def reads(self) -> Reads:
        return Reads(self.reads_source, self.index)

    def through(self, position: int | None) -> int:
        """The last commit that a question asked at `position` counts. -1 is before the first."""
        last = len(self.entries) - 1
        if position is None:
            return last
        return max(-1, min(whole_number(position), last))


def whole_number(position: Any) -> int:
    if isinstance(position, bool) or not isinstance(position, int):
        raise InvalidInputError(f"A position must be a whole number, not {position!r:.80}.")
    return position
