"""`reuse=True`: taking a step's result from an earlier run that gave it the same inputs."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from prefect_agentcore._common import RecordError, StorageError, decode, digest, encode
from prefect_agentcore._sources import changed_code
from prefect_agentcore.artifacts import copy_artifact
from prefect_agentcore.pipelines._state import changed_reads
from prefect_agentcore.pipelines._step._execution import Execution
from prefect_agentcore.pipelines._step._ledger import as_declared_now, post
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._watched_files import without_left_out
from prefect_agentcore.results import Contribution, file_digest
from prefect_agentcore.runs import (
    OFFERS,
    UNCHECKED,
    CallTotals,
    Folder,
    Offer,
    StepRecord,
    Told,
    calls_behind,
    copy_name,
    record_name,
)


class Reuse:
    """The offers for one execution.

    What a step will read is not known before it runs. So the newest offer gives the keys, and a
    second lookup, by their values, finds the run that had these.
    """

    def __init__(self, execution: Execution) -> None:
        setup, step, assignment = execution.setup, execution.step, execution.assignment
        self._execution = execution
        self._slot = execution.slot
        self._setup = setup
        self._files = setup.files.watched_after(self._slot.start.tokens, step.watch)
        told = [
            (entry.label, entry.facts, entry.summary) for entry in self._slot.start.history.entries.values()
        ]
        self._names = [
            digest(
                (setup.manifest.pipeline, setup.manifest.tenant, setup.manifest.principal),
                (self._slot.id, code, assignment.given, self._files),
                (step.extractors_code, setup.ledger is not None),
                told,
            )
            for code in assignment.codes
        ]

    def take(self, completed: Callable[[StepRecord], StepRecord]) -> StepRecord | None:
        """The earlier result, stored as this run's own, if there is one.

        Args:
            completed: Gives a record what its format did not store of its code and its files.
        """
        try:
            found = self._setup.journal.outages.hold(self._find)
        except RecordError as error:
            self._setup.reporter.warn(
                f"Could not look for an earlier result of {self._slot.label!r}, so it runs. {error}"
            )
            return None
        if found is None:
            return None
        run_id, earlier, calls = found
        folder = self._execution.folder
        if folder and earlier.files and earlier.files.marks and not folder.take(earlier.files):
            return None
        told = self._execution.view
        record = replace(
            completed(earlier),
            code=self._execution.assignment.codes[0],
            order=self._slot.order,
            parents=self._slot.start.tokens,
            token=uuid.uuid4().hex,
            turn=0,
            reason=None,
            touched={},
            effects=(),
            files=folder.result(self._setup.secrets.mask) if folder else None,
            series=self._execution.assignment.series,
            led_by=self._slot.start.led_by,
            refreshed=(),
            told=Told(prompt=told.prompt, omitted=told.omitted),
            view="",
            results=self._contribution(earlier),
            reused_from=run_id,
            calls=CallTotals(),
        )
        post(self._setup, record)
        if calls:
            self._setup.journal.put(copy_name(record.step), calls)
        self._setup.journal.record(self._execution.name, record)
        self.offer(record)  # So that the offer outlives the older run.
        return record

    def offer(self, record: StepRecord) -> None:
        if record.status != "done" or record.answered or record.overridden:  # An approval holds for one run.
            return
        keys = tuple(key for key, seen in record.reads.items() if seen != UNCHECKED)
        name = record_name(record.step, self._execution.name, "finished")
        body = encode(Offer(run_id=self._setup.manifest.id, record=name, keys=keys))
        journal = self._setup.journal
        try:
            for key in (self._key(self._names[0], keys), self._key(self._names[0], None)):
                journal.outages.hold(partial(journal.folder.bucket.write, key, body))
        except StorageError as error:
            self._setup.reporter.warn(f"Later runs cannot reuse {self._slot.label!r}. {error}")

    def _find(self) -> tuple[str, StepRecord, bytes | None] | None:
        """The run, its record, and a copy of the step's calls."""
        offer = next(filter(None, map(self._offer_under, self._names)), None)
        if offer is None:
            return None
        folder = Folder(self._setup.journal.folder.bucket, offer.run_id)
        record = folder.record(offer.record)
        if record and not record.uses:
            record = _as_last_stored(folder, record)
            if not record.uses and self._execution.assignment.was_stale:
                return None  # This step is stale, and that record cannot show that it is not.
        if record is None or not self._has_same_inputs(record):
            return None
        # The files that it made must be there, unless both runs track them.
        made = record.results.entry.file_digests if record.results.entry else ()
        restored = self._restored_paths(folder, record)
        if any(
            file_digest(str(self._setup.workdir / path)) != seen
            for path, seen in made
            if path not in restored
        ):
            return None
        if not copy_artifacts(self._setup, offer.run_id, record.tickets):
            return None
        made_calls = record.calls.batches or record.paid.calls or record.replayed.calls
        return offer.run_id, record, calls_behind(folder, record).as_copy() if made_calls else None

    def _restored_paths(self, source: Folder, record: StepRecord) -> Collection[str]:
        lent = self._setup.lent
        if not (lent and record.files and record.files.marks):
            return ()
        lent.history.borrow(source)
        return lent.history.repository.differences(record.files.before, record.files.after)

    def _offer_under(self, name: str) -> Offer | None:
        newest = self._read(self._key(name, None))
        return newest and self._read(self._key(name, newest.keys))

    def _has_same_inputs(self, record: StepRecord) -> bool:
        """Unlike a resume, it gives no benefit of the doubt for a file that is missing."""
        setup, execution = self._setup, self._execution
        # `watched` has the step's own edits. The offer's name has the files as it found them.
        restores_files = setup.lent and record.files
        if (
            record.tables
            or (record.watched != self._files and not restores_files)
            or changed_reads(record.reads, self._slot.start.snapshot)
        ):
            return False
        uses = {**setup.deps[self._slot.pipeline].code.digests, **execution.assignment.sources.digests}
        if changed_code(record.uses, uses) or execution.assignment.sources.is_overridden:
            return False
        opened = without_left_out(record.opened, execution.step.watch, setup.files.project)
        return all(setup.files.project.digest_of(name) == seen for name, seen in opened.items())

    def _contribution(self, earlier: StepRecord) -> Contribution:
        extraction = self._setup.extraction(self._slot)
        entry = as_declared_now(earlier.results, self._execution.step, self._slot, self._setup).entry
        return Contribution(
            entry=entry and replace(entry, observed_ns=time.time_ns()),
            revised=extraction.refresh(self._slot.start.history.entries.values()) if extraction else (),
        )

    def _key(self, name: str, read_keys: Iterable[str] | None) -> str:
        state = self._slot.start.snapshot
        values = "newest" if read_keys is None else digest([(key, state.digest(key)) for key in read_keys])
        return f"{OFFERS}{name}.{values}.json"

    def _read(self, key: str) -> Offer | None:
        body = self._setup.journal.folder.bucket.read(key)
        return None if body is None else decode(Offer, body, key)


def _as_last_stored(folder: Folder, record: StepRecord) -> StepRecord:
    """A record of format 1, or the copy with its code and files that a resume has stored since."""
    copies = map(folder.record, reversed(folder.results_of(record.step)))
    return next((copy for copy in copies if copy and copy.token == record.token), record)


def copy_artifacts(setup: Setup, source_run: str, refs: Iterable[str]) -> bool:
    """Copy artifacts into this run, so that it depends on no other. False if one is gone."""
    source, target = setup.box(source_run), setup.box()
    missing = [ref for ref in refs if not copy_artifact(ref, source, target)]
    return not missing
