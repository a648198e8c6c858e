"""Noticing a write of a model that plain validation would read back as something else."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from functools import lru_cache

from pydantic import BaseModel, PydanticUserError

from prefect_agentcore._common import is_same_data
from prefect_agentcore.pipelines._state._json_values import to_json
from prefect_agentcore.pipelines._state._value_types import ValueType


class Misreadings:
    """Collects one warning for each such model. Call `check` after the write, which refuses cycles."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}
        """By the model's name."""

    def check(self, key: str, value: object) -> None:
        for model in _models_in(value):
            name = type(model).__name__
            value_type = _suspect_type(type(model))
            if value_type is None or name in self.warnings:
                continue
            stored = to_json(model, key)
            if _validates_back(model, stored):
                continue
            if value_type.reads_back(model, stored):
                advice = f"Take {key!r} as a typed parameter of the step, which reads it exactly."
            else:
                advice = "Nor would a typed parameter: a field is left out, masked or changed on the way."
            self.warnings[name] = (
                f"state[{key!r}] holds a {name}, which {name}.model_validate() would not give back "
                f"as it was written. {advice}"
            )

    def check_returned(self, returned: object) -> None:
        """What a body or a pipeline's function returned. The fields of a model are keys."""
        for key, value in _parts_by_name(returned).items():
            self.check(key, value)


@lru_cache(maxsize=1024)
def _suspect_type(model: type[BaseModel]) -> ValueType | None:
    """Other models are not validated again, since a validator may be slow or have effects."""
    value_type = ValueType(model)
    try:
        return value_type if value_type.changes_keys or value_type.has_secret else None
    except (PydanticUserError, NameError):
        return None


def _validates_back(model: BaseModel, stored: object) -> bool:
    try:
        return is_same_data(model, type(model).model_validate(stored))
    except Exception:  # A validator may raise anything, and a warning must not fail the step.
        return False


def _models_in(value: object) -> Iterator[BaseModel]:
    """The outermost ones."""
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, str | int | float | None):
            continue
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, BaseModel):
            yield part
        else:
            pending += _parts_by_name(part).values()


def _parts_by_name(value: object) -> Mapping[str, object]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        written = (name for name, field in type(value).model_fields.items() if not field.exclude)
        return {name: getattr(value, name, None) for name in written}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}
