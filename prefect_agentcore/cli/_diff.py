"""The command that compares two runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from prefect_agentcore._common import one_line
from prefect_agentcore._locations import open_run
from prefect_agentcore.cli._files import file_json
from prefect_agentcore.cli._inspect import summary
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table, print_text
from prefect_agentcore.files import ChangedFile, changed_files
from prefect_agentcore.results import render_fact
from prefect_agentcore.runs import (
    Change,
    FactChange,
    FileVersions,
    Run,
    RunDiff,
    StepChange,
    bill_rows,
    diff_runs,
    fact_json,
    is_ticket,
    listed,
    record_of,
    scratch_repository,
    tracks_files,
)
from prefect_agentcore.trace import ABSENT, SEPARATOR, format_key, preview

_Item = TypeVar("_Item")

_MAX_SHOWN = 50
_VALUE_CHARS = 100
_LEAD_CHARS = 20


def diff(
    first: RunArgument, second: RunArgument, /, *, json: JsonFlag = False, store: StoreOption = None
) -> None:
    """Say what differs between two runs, and why."""
    before, after = open_run(first, store), open_run(second, store)
    if before.pipeline != after.pipeline:
        note(f"These are runs of different pipelines: {before.pipeline!r} and {after.pipeline!r}.")
    found = diff_runs(before, after)
    files = _file_changes(before, after)
    if json:
        print_json({**_as_json(before, after, found), "files": [*map(file_json, files)]})
        return
    for mark, run in (("-", before), ("+", after)):
        print_text(one_line(f"{mark} {run.name} ({run.pipeline}): {run.status}, {run.created:%F %T} UTC"))
    _print_section("State", found.state, _state_lines)
    _print_section("Facts", found.facts, _fact_lines)
    _print_section("Files", files, _file_lines)
    _print_section("Steps", found.steps, _step_lines)
    if not (found.state or found.facts or files or found.steps):
        print_text("\nThe state, the facts and each step's result are the same.")
    _print_bills(before, after)


def _file_changes(before: Run, after: Run) -> list[ChangedFile]:
    """Between the work folders that the two runs' finished work makes. Empty unless both track files."""
    if not (tracks_files(before) and tracks_files(after)):
        return []
    with scratch_repository() as repository:
        first, second = FileVersions(before, repository), FileVersions(after, repository)
        return changed_files(repository, first.tree(first.layers()), second.tree(second.layers()))


def _print_section(title: str, changes: Sequence[_Item], lines: Callable[[_Item], Iterator[str]]) -> None:
    if changes:
        print_text(f"\n{title}")
    for change in changes[:_MAX_SHOWN]:
        for line in lines(change):
            print_text("  " + line.replace("\n", " "))
    if len(changes) > _MAX_SHOWN:
        print_text(f"  And {len(changes) - _MAX_SHOWN} more, which --json lists.")


def _state_lines(change: Change) -> Iterator[str]:
    key, values = _key(change), [change.before, change.after]
    if change.reordered:
        yield f"~ {key}: its items are in another order"
    if all(isinstance(value, str) for value in values):
        # Two long texts may agree for longer than a line.
        start = len(os.path.commonprefix(values))  # noqa: RUF071
        if start > _VALUE_CHARS - _LEAD_CHARS:
            values = ["…" + text[start - _LEAD_CHARS :] for text in values]
    for mark, value in zip("-+", values, strict=True):
        if value is not ABSENT:
            yield f"{mark} {key} = {_shown(value)}"


def _shown(value: Any) -> str:
    if is_ticket(value):
        return f"artifact {value['ref']} ({value.get('kind')}, {value['bytes']} bytes)"
    return preview(value, _VALUE_CHARS)


def _fact_lines(change: FactChange) -> Iterator[str]:
    for mark, fact in (("-", change.before), ("+", change.after)):
        if fact:
            yield f"{mark} {change.step}: {render_fact(fact).removeprefix('- ')}"


def _file_lines(file: ChangedFile) -> Iterator[str]:
    mark = {"added": "+", "deleted": "-", "changed": "~"}[file.change]
    yield f"{mark} {file.path} ({file.lines or file.change})"


def _step_lines(change: StepChange) -> Iterator[str]:
    if change.before != change.after:
        yield f"{change.label}: {change.before or 'absent'}, then {change.after or 'absent'}"
    else:
        parts = {"state": change.keys, "results of": change.entries, "files": change.files}
        what = "; ".join(f"{name} {listed(names)}" for name, names in parts.items() if names)
        yield f"{change.label}: differs in {what or 'its error'}"
    for mark, error in zip("-+", change.errors, strict=True):
        if error:
            yield f"  {mark} {error}"
    for cause in change.causes:
        yield f"  {cause.kind}: {cause.text}"
        yield from (f"    {line}" for line in cause.lines)


def _print_bills(before: Run, after: Run) -> None:
    first, second = ({label: row for label, *row in bill_rows(run.bill)} for run in (before, after))
    if not (before.bill.steps or after.bill.steps):
        return
    whole = next(iter(first))
    labels = [label for label in first | second if label == whole or first.get(label) != second.get(label)]
    print_text("")
    rows = (
        (f"{mark} {label}", *bill.get(label, "--"))
        for label in labels[:_MAX_SHOWN]
        for mark, bill in (("-", first), ("+", second))
    )
    print_table(["BILL", "PAID", "REUSED"], rows)
    if len(labels) > _MAX_SHOWN:
        print_text(f"And {len(labels) - _MAX_SHOWN} more, which --json lists.")


def _as_json(before: Run, after: Run, found: RunDiff) -> dict[str, Any]:
    return {
        "before": {**summary(record_of(before).overview), "bill": asdict(before.bill)},
        "after": {**summary(record_of(after).overview), "bill": asdict(after.bill)},
        "state": [
            {
                "key": _key(change),
                "change": change.kind,
                **({} if change.before is ABSENT else {"before": change.before}),
                **({} if change.after is ABSENT else {"after": change.after}),
            }
            for change in found.state
        ],
        "facts": [
            {
                "step": change.step,
                "before": change.before and fact_json(change.before),
                "after": change.after and fact_json(change.after),
            }
            for change in found.facts
        ],
        "steps": [*map(asdict, found.steps)],
    }


def _key(change: Change) -> str:
    return format_key(SEPARATOR.join(change.path))
