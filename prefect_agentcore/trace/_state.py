"""The whole state at a commit."""

from dataclasses import dataclass
from typing import Any, Literal

from prefect_agentcore.trace._index import LogIndex, SkippedEntry
from prefect_agentcore.trace._values import ABSENT, detach

StateBasis = Literal["initial+log", "log-only"]


@dataclass(frozen=True)
class FoldedState:
    """The state after a commit."""

    state: dict[str, Any]
    through_commit_idx: int
    """The last commit that was folded, or -1 for none."""
    basis: StateBasis
    """`log-only` when the log came without an initial state, so that values from before it are unknown."""
    redacted_paths: tuple[str, ...]
    """The paths whose values were scrubbed before they were recorded."""
    skipped: tuple[SkippedEntry, ...]

    @property
    def redacted(self) -> bool:
        """Whether any value so far was scrubbed."""
        return bool(self.redacted_paths)


def fold_state(index: LogIndex, through: int, basis: StateBasis) -> FoldedState:
    histories = {root: index.unchecked_history(root) for root in index.roots}
    errors = [error for history in histories.values() if (error := history.unknown_verb_through(through))]
    if errors:
        raise min(errors, key=lambda error: (error.commit, error.row))
    values = ((root, history.value_at(root, through)) for root, history in histories.items())
    return FoldedState(
        state=detach({root: value for root, value in values if value is not ABSENT}),
        through_commit_idx=through,
        basis=basis,
        redacted_paths=tuple(sorted(p for p, commit in index.first_redactions.items() if commit <= through)),
        skipped=tuple(entry for entry in index.skipped if entry.index <= through),
    )
