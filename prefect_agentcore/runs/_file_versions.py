"""A run's files at any point, for those who read the run."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from prefect_agentcore._common import FileConflictError, RunNotFoundError, near_names
from prefect_agentcore.files import Layer, Repository, StepEdit, Timeline
from prefect_agentcore.runs._file_history import Saved, StoredFiles
from prefect_agentcore.runs._identity import lies_in
from prefect_agentcore.runs._log import edit_of
from prefect_agentcore.runs._records import StepRecord
from prefect_agentcore.runs._run import Run, record_of


@contextmanager
def scratch_repository() -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as folder:
        yield Repository.create(Path(folder))


def tracks_files(run: Run) -> bool:
    return StoredFiles(record_of(run).store.folder).start() is not None


class FileVersions:
    """Reads a run's history into a repository, which several runs may share."""

    def __init__(self, run: Run, repository: Repository) -> None:
        self._run = run
        self._record = record_of(run)
        self._stored = StoredFiles(self._record.store.folder)
        timeline = self._stored.timeline(repository)
        if timeline is None:
            raise RunNotFoundError(
                f"Run {run.name!r} has no history of its files. Set track_files=True on the pipeline."
            )
        self.timeline: Timeline = timeline

    def layers(self, step: str | None = None) -> list[Layer]:
        """The fold up to the end of a step, or else that of all the finished work."""
        if step is None:
            return self._without_conflicts([*filter(None, map(edit_of, self._record.commits))])
        records = self._records_of(step)
        tokens = {token for record in records for token in record.parents}
        for commit in reversed(self._record.commits):
            if commit.token in tokens:
                tokens.update(commit.parents)
                if commit not in records:
                    records.append(commit)
        edits = max((record.files.edits for record in records if record.files), default=0)
        return self.timeline.layers([*filter(None, map(edit_of, records))], edits)

    def tree(self, layers: Sequence[Layer]) -> str:
        return layers[-1].tree if layers else self.timeline.start

    def saved(self) -> list[Saved]:
        return self._stored.saved()

    def saved_as(self, name: str) -> Saved:
        known = {saved.name: saved for saved in self.saved()}
        if name not in known:
            listed = f"Try: {near_names(name, known)}." if known else "It has none."
            raise RunNotFoundError(f"Run {self._run.name!r} has no saved version {name!r}. {listed}")
        return known[name]

    def _records_of(self, step: str) -> list[StepRecord]:
        """Of a step, or of all in a group. One that has failed has its files too."""
        if step not in self._run.steps:
            raise RunNotFoundError(
                f"Run {self._run.name!r} has no step {step!r}. Try: {near_names(step, self._run.steps)}."
            )
        records = [each for each in self._record.steps if lies_in(each.step, step) and each.status != "void"]
        if not records:
            reason = self._run.steps[step].reason or "It has not run yet."
            raise RunNotFoundError(f"Step {step!r} of run {self._run.name!r} has no files. {reason}")
        return records

    def _without_conflicts(self, edits: list[StepEdit]) -> list[Layer]:
        """A run that failed at a conflict may hold more of them. Each time, the later step is left out."""
        while True:
            try:
                return self.timeline.layers(edits)
            except FileConflictError as conflict:
                edits = [edit for edit in edits if edit.label != conflict.steps[1]]
