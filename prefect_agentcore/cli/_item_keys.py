"""Keys into a fan-out's results. A failed item adds nothing there, so positions and items part ways."""

import json
import re
from collections.abc import Iterator

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.runs import Run, StepRecord, namespace_of, record_of
from prefect_agentcore.trace import Budget, Explanation, Inquiry


def with_item_as_position(run: Run, inquiry: Inquiry, key: str) -> str:
    """`review[a.py].score` as `review[3].score`. A bare number stays a position: that item is `["17"]`."""
    for record, results in _items(run):
        for spelling in _spellings(str(record.step[-1].item)):
            start = f"{results}[{spelling}]"
            if key == start or key.startswith((f"{start}.", f"{start}[")):
                return f"{results}[{_position(record, results, inquiry)}]{key.removeprefix(start)}"
    return key


def item_note(run: Run, key: str, explanation: Explanation) -> str | None:
    """Which item's result a typed position is."""
    typed = re.match(r"(.+?)\[(-?\d+)\]", key)
    if typed is None:
        return None
    results, position = typed.groups()
    items = {record.label: record.step[-1].item for record, name in _items(run) if name == results}
    writers = [cause.runtime_stage_id for cause in explanation.causes.roots]
    if len(writers) != 1 or writers[0] not in items:
        return None
    note = f"Position {position} is the result of item {items[writers[0]]!r}."
    if position != items[writers[0]] and position in items.values():
        note += f""" For item {position!r}, ask about '{results}["{position}"]'."""
    return note


def _items(run: Run) -> Iterator[tuple[StepRecord, str]]:
    """Each item's record, with the key of its fan-out's results."""
    for record in record_of(run).steps:
        if record.step[-1].item is not None:
            yield record, namespace_of(record.step[:-1]) + record.step[-1].name


def _spellings(item: str) -> list[str]:
    quoted = [json.dumps(item, ensure_ascii=False), f"'{item}'"]
    return quoted if item.removeprefix("-").isdigit() else [*quoted, item]


def _position(item: StepRecord, results: str, inquiry: Inquiry) -> int:
    births = inquiry.explain(inquiry.known_path(results), Budget(0, 1)).births
    positions = [birth.index for birth in births if birth.runtime_stage_id == item.label]
    if not positions:
        why = (
            f"its status is {item.status}. {item.reason or ''}"
            if item.status != "done"
            else "it was replaced."
        )
        raise InvalidInputError(f"{results} holds no result of item {item.step[-1].item!r}: {why}".strip())
    return positions[-1]
