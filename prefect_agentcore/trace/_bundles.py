"""The shape of a bundle, the JSON form of one commit."""

from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import InvalidLogError
from prefect_agentcore.trace._values import MAX_DEPTH, SEPARATOR, detach

Bundle = dict[str, Any]
Row = dict[str, Any]

_NO_PAYLOADS: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Commit:
    """A place in the log, and the step that made it."""

    commit_idx: int
    runtime_stage_id: str
    """Names one execution of the step."""
    stage_id: str
    """Names the step, the same in each of its executions."""
    stage_name: str
    """The name to show."""


def stage_of(bundle: Bundle) -> tuple[str, str, str]:
    """The three stage fields of `Commit`, in its order."""
    execution = bundle["runtimeStageId"]
    return execution, str(bundle.get("stageId", execution)), str(bundle.get("stage", execution))


def defect_of(entry: Any) -> str | None:
    """Why an entry of a log is no bundle, or `None` when it is one."""
    if not isinstance(entry, dict):
        return "it is not an object"
    if not isinstance(entry.get("runtimeStageId"), str):
        return "its 'runtimeStageId' is missing or not a string"
    if not isinstance(entry.get("trace"), list):
        return "its 'trace' is missing or not a list"
    if not isinstance(entry.get("updates", _NO_PAYLOADS), dict):
        return "its 'updates' is not an object"
    if not isinstance(entry.get("overwrite", _NO_PAYLOADS), dict):
        return "its 'overwrite' is not an object"
    return None


def checked_path(row: Any, bundle: Bundle, commit: int | None) -> str:
    path = row.get("path") if isinstance(row, dict) else None
    if not isinstance(path, str):
        raise InvalidLogError(f"{place_of(row, bundle, commit)} must be an object with a string 'path'.")
    if len(path) >= MAX_DEPTH and path.count(SEPARATOR) >= MAX_DEPTH:
        raise InvalidLogError(
            f"{place_of(row, bundle, commit)} has a path deeper than the limit of {MAX_DEPTH} segments."
        )
    return path


def row_number(row: Any, bundle: Bundle) -> int:
    return next(number for number, other in enumerate(bundle["trace"]) if other is row)


def place_of(row: Any, bundle: Bundle, commit: int | None) -> str:
    number = row_number(row, bundle)
    return f"Row {number}" if commit is None else f"Commit {commit}, row {number}"


def read_keys_of(row: Row) -> list[str] | None:
    """What was read before a write, or `None` when the row does not say."""
    keys = row.get("readKeys")
    return keys if isinstance(keys, list) and all(isinstance(key, str) for key in keys) else None


def strings_in(bundle: Bundle, field: str) -> tuple[str, ...]:
    items = bundle.get(field)
    return tuple(item for item in items if isinstance(item, str)) if isinstance(items, list) else ()


def detach_bundle(bundle: Bundle) -> Bundle:
    """Field by field, so that the payloads may be as deep as a state."""
    return {field: detach(value) for field, value in bundle.items()}
