"""What differs between two runs, from their records alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from prefect_agentcore.results import Fact, FactKey
from prefect_agentcore.runs._diff._causes import DiffCause, RunComparison
from prefect_agentcore.runs._diff._changes import Change, Comparer
from prefect_agentcore.runs._diff._evidence import Evidence, entry_json, fact_json, write_json
from prefect_agentcore.runs._identity import StepId, label_of
from prefect_agentcore.runs._records import StepRecord
from prefect_agentcore.runs._run import Run


@dataclass(frozen=True)
class FactChange:
    step: str
    """The label of the entry that holds it, in the second run if both have it."""
    before: Fact | None
    after: Fact | None


@dataclass(frozen=True, kw_only=True)
class StepChange:
    """A step whose result differs. A status is None in a run that has no record of the step."""

    label: str
    before: str | None
    after: str | None
    errors: tuple[str | None, str | None]
    keys: tuple[str, ...]
    """The state keys that it wrote differently."""
    entries: tuple[str, ...]
    """The ledger entries, its own or those that it revised, that say something else."""
    files: tuple[str, ...]
    """The files of those entries, and the tracked ones, that it left with other content."""
    causes: tuple[DiffCause, ...]


@dataclass(frozen=True, kw_only=True)
class RunDiff:
    state: tuple[Change, ...]
    facts: tuple[FactChange, ...]
    steps: tuple[StepChange, ...]


def diff_runs(before: Run, after: Run) -> RunDiff:
    first, second = Evidence(before), Evidence(after)
    comparer = Comparer(cache(lambda ref: first.digest_of(ref) or second.digest_of(ref)))
    comparison = RunComparison(first, second, comparer)
    records = first.records | second.records
    steps = sorted(
        (step for step in records if step[-1].phase not in ("start", "when")), key=lambda s: records[s].order
    )
    return RunDiff(
        state=tuple(comparer.changes(before.state, after.state)),
        facts=tuple(_fact_changes(_facts(first), _facts(second), comparer)),
        steps=tuple(filter(None, (_step_change(step, comparison) for step in steps))),
    )


def _facts(evidence: Evidence) -> dict[FactKey, tuple[str, Fact]]:
    history = evidence.at_the_end.history
    return {key: (history.entries[id_].label, fact) for key, (id_, fact) in history.owners.items()}


def _fact_changes(
    old: dict[FactKey, tuple[str, Fact]], new: dict[FactKey, tuple[str, Fact]], comparer: Comparer
) -> Iterator[FactChange]:
    for key, (label, _) in sorted((old | new).items()):
        before, after = (facts[key][1] if key in facts else None for facts in (old, new))
        if not (before and after and comparer.same(fact_json(before), fact_json(after))):
            yield FactChange(label, before, after)


def _step_change(step: StepId, comparison: RunComparison) -> StepChange | None:
    old, new = comparison.before.records.get(step), comparison.after.records.get(step)
    before, after = _status(old), _status(new)
    errors = _error(old), _error(new)
    keys, entries, files = (
        comparison.differing(made(old), made(new)) for made in (_writes, _entries, _files)
    )
    if before == after and errors[0] == errors[1] and not (keys or entries or files):
        return None
    return StepChange(
        label=label_of(step),
        before=before,
        after=after,
        errors=errors,
        keys=keys,
        entries=entries,
        files=files,
        causes=comparison.causes(step),
    )


def _status(record: StepRecord | None) -> str | None:
    return record.status if record else None


def _error(record: StepRecord | None) -> str | None:
    return record.reason if record and record.status == "failed" else None


def _writes(record: StepRecord | None) -> dict[str, Any]:
    return {write.key: write_json(write) for write in record.writes} if record else {}


def _entries(record: StepRecord | None) -> dict[str, Any]:
    said = {entry.label: entry_json(entry) for entry in record.results.entries} if record else {}
    return {label: content for label, content in said.items() if any(content)}


def _files(record: StepRecord | None) -> dict[str, Any]:
    entries = record.results.entries if record else ()
    files = {path: digest for entry in entries for path, digest in entry.file_digests}
    tracked = record.files.listed if record and record.files else ()
    return {file.path: file.blob for file in tracked} | files
