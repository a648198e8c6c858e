"""What steps were told, where many were told the same: the items of a fan-out, and a long list of omissions.

Such a view is cut into parts. Each is named by its content and names the part before it, so a record
needs only the name of the last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from prefect_agentcore._common import digest
from prefect_agentcore.runs._records import StepRecord, Told

_LABELS_IN_A_PART = 64
_MIN_SHARED_CHARS = 1000


@dataclass(frozen=True, kw_only=True)
class ViewPart:
    """A piece of a view that several records may share."""

    before: str = ""
    omitted: tuple[str, ...] = ()
    prompt: str = ""


def split_view(record: StepRecord) -> tuple[StepRecord, dict[str, ViewPart]]:
    """The record as it is stored, and the parts that it refers to, by name."""
    parts: dict[str, ViewPart] = {}
    told, last = record.told, ""
    # The oldest entries are omitted first, so later steps share the first parts with earlier ones.
    in_whole_parts = len(told.omitted) - len(told.omitted) % _LABELS_IN_A_PART
    for start in range(0, in_whole_parts, _LABELS_IN_A_PART):
        part = ViewPart(before=last, omitted=told.omitted[start : start + _LABELS_IN_A_PART])
        last = digest(part)
        parts[last] = part
    told = replace(told, omitted=told.omitted[in_whole_parts:])

    in_fan_out = any(level.item is not None for level in record.step)
    if in_fan_out and len(told.prompt) + sum(map(len, told.omitted)) >= _MIN_SHARED_CHARS:
        part = ViewPart(before=last, omitted=told.omitted, prompt=told.prompt)
        last, told = digest(part), Told()
        parts[last] = part
    if not parts:
        return record, {}
    return replace(record, told=told, view=last), parts


def join_view(record: StepRecord, read: Callable[[str], ViewPart | None]) -> StepRecord:
    """The record with its whole view. If a part is lost, it stays as stored: the step's work still holds."""
    name, prompt, omitted = record.view, record.told.prompt, [record.told.omitted]
    if not name:
        return record
    while name:
        part = read(name)
        if part is None or digest(part) != name:
            return record
        prompt = prompt or part.prompt
        omitted.append(part.omitted)
        name = part.before
    labels = tuple(label for labels in reversed(omitted) for label in labels)
    return replace(record, told=Told(prompt=prompt, omitted=labels), view="")
