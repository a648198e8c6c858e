"""The rows of `show`: one for each step, and for a fan-out one with its failures below it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from prefect_agentcore.runs import (
    Bill,
    Run,
    StepId,
    StepReport,
    StepStatus,
    by_group,
    label_of,
    outermost_item,
    record_of,
)

MAX_ITEMS_LISTED = 10
_MAX_PROBLEMS = 20
_NEEDING_A_LOOK = (StepStatus.FAILED, StepStatus.UNKNOWN, StepStatus.WAITING)

Row = tuple[str, str, str, str]


def step_rows(run: Run, *, every_item: bool) -> Iterator[Row]:
    summed = {} if every_item else _large_fan_outs(run)
    group_of = {label: group for group, members in summed.items() for label in members}
    widths = _widths(run)
    for label in dict.fromkeys(group_of.get(label, label) for label in run.steps):
        if label in summed:
            yield from _fan_out_rows(run, label, summed[label], widths.get(label, 0))
        else:
            yield _row(label, run.steps[label])


def summed_bill(run: Run) -> Bill:
    """With one line for each large fan-out."""
    return by_group(
        run.bill, {label: group for group, members in _large_fan_outs(run).items() for label in members}
    )


def _large_fan_outs(run: Run) -> dict[str, dict[str, StepId]]:
    """The steps within each, by label."""
    record, widths = record_of(run), _widths(run)
    inside: defaultdict[str, dict[str, StepId]] = defaultdict(dict)
    for step in (*(each.step for each in record.steps), *record.running):
        if (item := outermost_item(step)) and label_of(step) in run.steps:
            inside[_group_label(item)][label_of(step)] = step
    return {
        group: members
        for group, members in inside.items()
        if max(len(members), widths.get(group, 0)) > MAX_ITEMS_LISTED
    }


def _widths(run: Run) -> dict[str, int]:
    return {each.label.removesuffix("(start)"): each.width for each in record_of(run).steps if each.width}


def _fan_out_rows(run: Run, group: str, members: dict[str, StepId], width: int) -> Iterator[Row]:
    statuses: defaultdict[StepId | None, list[StepStatus]] = defaultdict(list)
    own: dict[StepId | None, StepStatus] = {}
    for label, step in members.items():
        statuses[outermost_item(step)].append(run.steps[label].status)
        if step == outermost_item(step):
            own[step] = run.steps[label].status
    counts = Counter(own.get(item) or _unfinished(inner) for item, inner in statuses.items())
    width = max(width, counts.total())
    counts += Counter({StepStatus.PENDING: width - counts.total()})
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    whole = run.steps[group].status if group in run.steps else _unfinished(list(counts))
    seconds = sum(run.steps[label].seconds for label in members)
    yield group, whole, _seconds(seconds), f"{width:,} items: {tally}. --all lists them."

    problems = [label for label in members if run.steps[label].status in _NEEDING_A_LOOK]
    yield from (_row(label, run.steps[label]) for label in problems[:_MAX_PROBLEMS])
    if len(problems) > _MAX_PROBLEMS:
        yield f"and {len(problems) - _MAX_PROBLEMS:,} more", "", "", ""


def _unfinished(parts: Sequence[StepStatus]) -> StepStatus:
    """The status of a nested item or a fan-out that has no record of its own yet."""
    return next(
        (status for status in (StepStatus.RUNNING, *_NEEDING_A_LOOK) if status in parts), StepStatus.PENDING
    )


def _group_label(item: StepId) -> str:
    return label_of(item).removesuffix(f"[{item[-1].item}]")


def _row(label: str, step: StepReport) -> Row:
    note = f"Reused from run {step.reused_from}." if step.reused_from else step.reason or ""
    return label, step.status, _seconds(step.seconds), note


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f}" if seconds else ""
