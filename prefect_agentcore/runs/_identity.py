"""Which step a record belongs to. Labels are only for people; lookups use the structure."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from prefect_agentcore._common import digest

INPUT = "(input)"
"""The name of the commit that holds the initial state of a run or a nested pipeline."""

_NESTED_KEY = re.compile(r"([^/\[#]+)(?:\[.*\])?(?:#\d+)?/", re.DOTALL)


@dataclass(frozen=True)
class Part:
    """One level of a step's identity."""

    name: str
    round: int | None = None
    item: str | None = None
    phase: Literal["start", "set", "when"] | None = None
    """Marks the commit that opens a fan-out, that holds a rerun's values, or that chooses a branch."""

    def __str__(self) -> str:
        item = "" if self.item is None else f"[{self.item}]"
        round_ = "" if self.round is None else f"#{self.round}"
        return self.name + item + round_ + (f"({self.phase})" if self.phase else "")


StepId = tuple[Part, ...]
"""The nested pipelines around a step, outermost first, and then the step."""


def label_of(step: StepId) -> str:
    return "/".join(map(str, step))


def path_of(step: StepId) -> str:
    """The label without items and rounds."""
    return "/".join(part.name for part in step)


def namespace_of(pipeline: StepId) -> str:
    """What a pipeline's state keys start with in the log. The outermost pipeline's start with nothing."""
    return "".join(f"{part}/" for part in pipeline)


def nested_owner(key: str, nested: Collection[str]) -> str | None:
    """Which of these nested pipelines has keys like this one in the log, in any of its items and rounds."""
    found = _NESTED_KEY.match(key) if nested else None
    return found[1] if found and found[1] in nested else None


def storage_name(step: StepId) -> str:
    return digest(step)


def outermost_item(step: StepId) -> StepId | None:
    """The item of a fan-out that the step is, or lies in."""
    return next((step[:depth] for depth, part in enumerate(step, 1) if part.item is not None), None)


def is_bookkeeping(step: StepId) -> bool:
    """Whether this is a commit of ours, and no step that the user declared."""
    return step[-1].phase is not None or step[-1].name == INPUT


def lies_in(step: StepId, name: str) -> bool:
    """Whether `name` is the label or path of the step, or of a group around it."""
    return any(name in (label_of(step[:depth]), path_of(step[:depth])) for depth in range(1, len(step) + 1))


def groups_around(id_: StepId) -> Iterator[StepId]:
    """The loops, fan-outs and nested pipelines that it is a part of, outermost first."""
    for depth, part in enumerate(id_):
        if depth + 1 < len(id_) or (part != Part(part.name) and part.phase not in ("set", "when")):
            yield (*id_[:depth], Part(part.name))
