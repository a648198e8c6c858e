"""The fold that gives the files at any point of a run.

It starts from the folder as the run found it. Then come the steps that began before the first outside
edit, in log order, then that edit, and so on. So timing changes nothing, and leaving a step out undoes it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from prefect_agentcore._common import FileConflictError, shorten
from prefect_agentcore.files._changes import FileChange, OutsideEdit
from prefect_agentcore.files._merging import Clash, Merge, clashes, merge, merge_favouring
from prefect_agentcore.files._repository import Difference, Repository

_MAX_CLASHES = 3
_MAX_CLASH_CHARS = 600


@dataclass(frozen=True)
class StepEdit:
    """A finished step's change, with the step's label and its place in the log."""

    label: str
    order: tuple[int, ...]
    files: FileChange


@dataclass(frozen=True)
class Layer:
    """One round of the fold.

    Attributes:
        step: None for an outside edit.
        tree: The result so far.
        overruled: The paths where an outside edit did not fit what lay below, and won.
    """

    step: StepEdit | None
    tree: str
    overruled: tuple[str, ...] = ()


class Timeline:
    """A run's starting tree and its outside edits, on which any set of its steps can be folded."""

    def __init__(self, repository: Repository, start: str, edits: Sequence[OutsideEdit] = ()) -> None:
        self.repository = repository
        self.start = start
        self.edits = list(edits)
        self._merges: dict[tuple[str, str, str, bool], Merge] = {}
        self._edited: dict[OutsideEdit, dict[str, Difference]] = {}

    def tree(self, steps: Collection[StepEdit], edits: int | None = None) -> str:
        layers = self.layers(steps, edits)
        return layers[-1].tree if layers else self.start

    def layers(self, steps: Collection[StepEdit], edits: int | None = None) -> list[Layer]:
        """With the first `edits` outside edits, or all. Raises `FileConflictError` if two steps clash."""
        layers: list[Layer] = []
        tree = self.start
        for change in self._in_order(steps, self.edits[:edits]):
            if isinstance(change, OutsideEdit):
                merged = self._merge(tree, change.before, change.after, change_wins=True)
                layers.append(Layer(None, merged.tree, merged.conflicts))
            else:
                merged = self._merge(tree, change.files.before, change.files.after)
                if merged.conflicts:
                    raise self._conflict(change, layers, merged)
                layers.append(Layer(change, merged.tree))
            tree = merged.tree
        return layers

    def edited_since(self, edits: int) -> set[str]:
        """The paths that later outside edits than the first `edits` have changed, and not changed back."""
        net: dict[str, Difference] = {}
        for edit in self.edits[edits:]:
            if edit not in self._edited:
                self._edited[edit] = self.repository.differences(edit.before, edit.after)
            for path, (old, new) in self._edited[edit].items():
                net[path] = net[path][0] if path in net else old, new
        return {path for path, (old, new) in net.items() if old != new}

    def taken_back(self, change: FileChange) -> list[str]:
        """The paths from which later outside edits have removed this change, as `git checkout .` does."""
        edited = self.edited_since(change.edits)
        paths = edited and edited & self.repository.differences(change.before, change.after).keys()
        if not paths:
            return []

        def lacking_it(tree: str) -> set[str]:
            again = self._merge(tree, change.before, change.after)
            return self.repository.differences(tree, again.tree).keys() - again.conflicts

        later = self.edits[change.edits :]
        removed = set().union(*(lacking_it(edit.after) - lacking_it(edit.before) for edit in later))
        return sorted(paths & removed & lacking_it(later[-1].after))

    def _in_order(
        self, steps: Collection[StepEdit], edits: Sequence[OutsideEdit]
    ) -> Iterator[StepEdit | OutsideEdit]:
        made = 0
        for step in sorted(steps, key=lambda step: (step.files.edits, step.order)):
            yield from edits[made : step.files.edits]
            made = step.files.edits
            yield step
        yield from edits[made:]

    def _merge(self, tree: str, before: str, after: str, *, change_wins: bool = False) -> Merge:
        key = tree, before, after, change_wins
        if key not in self._merges:
            if change_wins:
                self._merges[key] = merge_favouring(self.repository, tree, before, after)
            else:
                self._merges[key] = merge(self.repository, tree, before, after)
        return self._merges[key]

    def _conflict(self, later: StepEdit, below: Sequence[Layer], merged: Merge) -> FileConflictError:
        """The other step is the first that clashes with this one even when the two are alone."""
        start, end = later.files.before, later.files.after
        others = [layer.step for layer in below if layer.step]
        earlier = others[-1].label if others else "(an outside edit)"
        for other in others:
            beside = self._merge(start, other.files.before, other.files.after)
            if not beside.conflicts and (pair := self._merge(beside.tree, start, end)).conflicts:
                earlier, merged = other.label, pair
                break
        path, *more = merged.conflicts
        found = clashes(self.repository, merged.tree, path)
        message = _conflict_message((earlier, later.label), path, found, more)
        return FileConflictError(message, steps=(earlier, later.label), path=path)


def _conflict_message(steps: tuple[str, str], path: str, found: Sequence[Clash], more: Sequence[str]) -> str:
    lines = [f"Steps {steps[0]!r} and {steps[1]!r} run in parallel and both change {path}."]
    for clash in found[:_MAX_CLASHES]:
        for label, text in zip(steps, (clash.in_tree, clash.in_change), strict=True):
            shown = shorten(text, _MAX_CLASH_CHARS).splitlines() or ["(nothing)"]
            lines += [f"At line {clash.line}, {label} has:", *(f"    {line}" for line in shown)]
    if more:
        lines.append(f"They also conflict in {len(more):,} more file(s), such as {more[0]}.")
    return "\n".join([*lines, "Order them with after=, or give each its own lines. Then resume."])
