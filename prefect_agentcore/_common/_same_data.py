"""Whether a value has come back from JSON as it went in."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel


def is_same_data(first: Any, second: Any) -> bool:
    """Equal in all that is data. A tuple may have become a list."""
    if isinstance(first, BaseModel):  # Its private attributes are no data.
        return type(first) is type(second) and is_same_data(dict(first), dict(second))
    if dataclasses.is_dataclass(first):
        names = [field.name for field in dataclasses.fields(first)]
        return type(first) is type(second) and all(
            is_same_data(getattr(first, n), getattr(second, n)) for n in names
        )
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(
            is_same_data(first[name], second[name]) for name in first
        )
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(is_same_data, first, second))
    return bool(first == second)
