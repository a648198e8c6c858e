"""From step records to a commit log."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from prefect_agentcore.files import StepEdit
from prefect_agentcore.runs._identity import label_of, path_of
from prefect_agentcore.runs._records import EVERY_KEY, StepRecord
from prefect_agentcore.runs._trails import Trail
from prefect_agentcore.trace import CommitLog, CommitRangeIndex


def standing_records(trails: Iterable[Trail]) -> list[StepRecord]:
    """Each step's current record, in log order, unless an ancestor has since been voided or run again."""
    current = sorted(filter(None, (trail.current for trail in trails)), key=lambda record: record.order)
    tokens: set[str] = set()
    standing = []
    for record in current:
        if tokens.issuperset(record.parents):
            standing.append(record)
            if record.complete:
                tokens.add(record.token)
    return standing


def edit_of(record: StepRecord) -> StepEdit | None:
    """A complete record's part in the fold of the work folder, if it changed any file."""
    if record.files and record.files.before != record.files.after:
        return StepEdit(record.label, record.order, record.files)
    return None


def commit_log(commits: Sequence[StepRecord]) -> CommitLog:
    index_of = {record.token: index for index, record in enumerate(commits)}
    bundles = [_bundle(record, sorted(index_of[token] for token in record.parents)) for record in commits]
    return CommitLog(bundles, reads={record.label: _keys(record.reads) for record in commits})


def nesting(commits: Sequence[StepRecord]) -> CommitRangeIndex[str]:
    """The range of commits that each nested pipeline covers."""
    spans: dict[str, tuple[int, int]] = {}
    for index, record in enumerate(commits):
        for length in range(1, len(record.step)):
            label = label_of(record.step[:length])
            spans[label] = (spans.get(label, (index,))[0], index)
    ranges: CommitRangeIndex[str] = CommitRangeIndex()
    for label, (start, end) in spans.items():
        ranges.close(ranges.open(label, start), end)
    return ranges


def _bundle(record: StepRecord, parents: list[int]) -> dict[str, Any]:
    reads = list(record.reads)
    return {
        "stage": record.label,
        "stageId": path_of(record.step),
        "runtimeStageId": record.label,
        "parents": parents,
        "trace": [
            {"path": write.key, "verb": write.verb, "readKeys": _keys(reads[: write.reads_before])}
            for write in record.writes
        ],
        "overwrite": {write.key: write.value for write in record.writes if write.verb in ("set", "append")},
        "updates": {write.key: write.value for write in record.writes if write.verb == "merge"},
        "redactedPaths": [],
    }


def _keys(reads: Iterable[str]) -> list[str]:
    return [key for key in reads if not key.endswith(EVERY_KEY)]
