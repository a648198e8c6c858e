"""The edits that a run's own steps have made to files. They are its work, and make nothing stale."""

from collections.abc import Mapping


class OwnEdits:
    """By file: from which content to which."""

    def __init__(self) -> None:
        self._next: dict[tuple[str, str], frozenset[str]] = {}

    def add(self, touched: Mapping[str, tuple[str, str]]) -> None:
        for name, (before, after) in touched.items():
            self._next[name, before] = self._next.get((name, before), frozenset()) | {after}

    def lead_to(self, name: str, before: str, after: str) -> bool:
        """Whether a file is as it was, or has come to be as it is by such edits alone."""
        reached, pending = {before}, [before]
        while pending:
            new = self._next.get((name, pending.pop()), frozenset()) - reached
            reached |= new
            pending += new
        return after in reached

    def __getstate__(self) -> dict[str, object]:
        return {"_next": self._next.copy()}  # Other threads add to it while a step is sent away.
