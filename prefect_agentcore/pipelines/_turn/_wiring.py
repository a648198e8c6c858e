"""What a group takes from the state: a fan-out's items, and a nested pipeline's inputs and outputs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prefect_agentcore._common import StepFailedError, settled
from prefect_agentcore.pipelines._declare import NestedStep, Step, TaskStep, Wiring, definition_of
from prefect_agentcore.pipelines._state import as_values
from prefect_agentcore.trace import SEPARATOR

MAX_ITEMS = 100_000


def items_by_key(step: Step, state: Mapping[str, Any]) -> dict[str, Any]:
    items = state.get(str(step.for_each))
    if not isinstance(items, list):
        found = f"holds a {type(items).__name__}" if step.for_each in state else "is not set"
        raise StepFailedError(
            f"Step {step.name!r} needs a list for for_each, but state[{step.for_each!r}] {found}."
        )
    if len(items) > MAX_ITEMS:
        raise StepFailedError(
            f"Step {step.name!r} has {len(items):,} items; the limit is {MAX_ITEMS:,}. Batch them."
        )
    if not (_is_idempotent(step) or have_names(step, items)):
        raise StepFailedError(
            f"Step {step.name!r} is not idempotent, so its items need a key=. "
            "Named by position, one could run twice when the list changes."
        )
    keys = [_key_of(step, item, position) for position, item in enumerate(items)]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise StepFailedError(
            f"Several items of step {step.name!r} have the key {repeated[0]!r:.200}. "
            "Remove the duplicates, or pass a key= that tells them apart."
        )
    if isinstance(step, NestedStep) and any(SEPARATOR in key for key in keys):  # Its state keys start so.
        raise StepFailedError(f"An item of step {step.name!r} has U+001F in its key. Pass a key= without it.")
    return dict(zip(keys, items, strict=True))


def have_names(step: Step, items: Iterable[object]) -> bool:
    """Whether each item keeps its key when the list changes."""
    return step.key is not None or all(isinstance(item, str | int | float) for item in items)


def _is_idempotent(step: Step) -> bool:
    if isinstance(step, NestedStep):
        return all(inner.idempotent for inner in definition_of(step.flow).task_steps().values())
    return isinstance(step, TaskStep) and step.idempotent


def _key_of(step: Step, item: object, position: int) -> str:
    if step.key:
        return str(step.key(item))
    return str(item if isinstance(item, str | int | float) else position)


def wired(wiring: Wiring, state: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    """The values that a nested pipeline's `inputs` or `outputs` take from a state."""
    if callable(wiring):
        return as_values(settled(wiring(state)), f"The {what}")
    sources = wiring if isinstance(wiring, Mapping) else {key: key for key in wiring}
    if missing := [key for key in sources.values() if key not in state]:
        raise StepFailedError(f"The {what} name the state key {missing[0]!r}, which is not set.")
    return {name: state[key] for name, key in sources.items()}


def appended(step: NestedStep, inner: Mapping[str, Any]) -> Mapping[str, list[Any]]:
    """The lists that a nested pipeline adds to the outer state's. One that it never started adds nothing."""
    wiring = step.appends
    if not callable(wiring):
        sources = wiring if isinstance(wiring, Mapping) else {key: key for key in wiring}
        lists: Mapping[str, Any] = {name: inner.get(key, []) for name, key in sources.items()}
    else:
        lists = wired(wiring, inner, f"appends of {step.name!r}")
    for name, items in lists.items():
        if not isinstance(items, list | tuple):
            raise StepFailedError(
                f"The appends of {step.name!r} need a list for {name!r}, and got a {type(items).__name__}."
            )
    return lists
