"""Whether a stored record still holds, and if not, why."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from prefect_agentcore.pipelines._snapshots import Snapshot
from prefect_agentcore.results import MISSING, file_digest, find_files
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED, StepRecord, Trail

Digests = Mapping[str, str]
WatchList = tuple[str, ...]


def watched_files(workdir: Path, watch_lists: Iterable[WatchList]) -> dict[WatchList, dict[str, str]]:
    folder = os.path.join(workdir, "")
    return {
        globs: {path: file_digest(folder + path) for path in find_files(workdir, globs, confined=False)}
        for globs in watch_lists
    }


def differences(before: Digests, after: Digests) -> dict[str, tuple[str, str]]:
    pairs = {
        path: (before.get(path, MISSING), after.get(path, MISSING)) for path in sorted({*before, *after})
    }
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}


class Staleness:
    """Judges records against the work folder as it was when this turn began, before any step ran."""

    def __init__(self, workdir: Path, watch_lists: Iterable[WatchList], trails: Iterable[Trail]) -> None:
        records = [
            record for trail in trails for kinds in trail.executions.values() for record in kinds.values()
        ]
        self._files = watched_files(workdir, watch_lists) if records else {}
        self._own_edits: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for record in records:
            for path, (before, after) in record.touched.items():
                self._own_edits[path, before].add(after)
        self._gone = _gone(workdir, records)

    def why(
        self, record: StepRecord, *, code: str, given: str, watch: WatchList, state: Snapshot
    ) -> str | None:
        """What has changed since the record was made, apart from its ancestors running again."""
        if record.code != code:
            return "its code changed"
        if record.given != given:
            return "its item changed"
        if reason := changed_reads(record.reads, state):
            return reason
        edits = differences(record.watched, self._files.get(watch, {}))
        outside = [path for path, pair in edits.items() if not self._made_by_the_run(path, *pair)]
        entry = record.results.entry
        lost = [path for path in entry.files if path in self._gone] if entry else []
        return _changed(outside) or (f"its file {lost[0]} is gone" if lost else None)

    def _made_by_the_run(self, path: str, before: str, after: str) -> bool:
        reached, pending = {before}, [before]
        while pending:
            new = self._own_edits.get((path, pending.pop()), set()) - reached
            reached |= new
            pending += new
        return after in reached


def _gone(workdir: Path, records: Sequence[StepRecord]) -> set[str]:
    """The files that steps answer for and that are missing, though no step was seen to delete them."""
    entries = [entry for record in records for entry in record.results.entries if entry.display.refresh]
    entries.sort(key=lambda entry: entry.observed_ns)
    last_seen = {path: seen for entry in entries for path, seen in entry.file_digests}
    return {path for path, seen in last_seen.items() if seen != MISSING and not (workdir / path).exists()}


def changed_reads(reads: Digests, state: Snapshot) -> str | None:
    keys = [key for key, seen in reads.items() if seen not in (UNCHECKED, state.digest(key))]
    return _changed(["the state's keys" if key.endswith(EVERY_KEY) else f"state[{key!r}]" for key in keys])


def _changed(names: Sequence[str]) -> str | None:
    rest = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{rest} changed" if names else None
