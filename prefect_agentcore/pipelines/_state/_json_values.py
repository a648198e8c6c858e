"""What may be written to the state: JSON, and the Python values that have one obvious JSON form."""

import dataclasses
import datetime
import decimal
import enum
import math
import uuid
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from pydantic import AnyUrl, BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from prefect_agentcore._common import StateError

MAX_DEPTH = 100
_MAX_INTEGER_BITS = 10_000
_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, AnyUrl)
_NUMPY_KINDS = {"b": bool, "i": int, "u": int, "f": float}
_ADVICE = (
    ((bytes, bytearray, memoryview), "Put it in ctx.artifacts, and keep the ticket."),
    ((set, frozenset), "Write sorted(value)."),
    ((object,), "Convert it to JSON first, or pass it to steps through deps=."),
)


class _Refusal(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[object] = []


def to_json(value: object, key: str) -> Any:
    """A detached copy made of JSON types only, so a step reads the same thing after a resume."""
    try:
        return _convert(value, 0)
    except _Refusal as refusal:
        place = "".join(f"[{part!r}]" for part in [key, *refusal.path[::-1][:8]])
        raise StateError(f"Cannot write state{place}: {refusal.problem}") from None


def as_values(returned: object, source: str) -> Mapping[str, Any]:
    """The state values that a body or a pipeline's function returned."""
    if isinstance(returned, Mapping):
        return returned
    if hasattr(returned, "model_dump") or hasattr(returned, "__dataclass_fields__"):
        values: Mapping[str, Any] = to_json(returned, type(returned).__name__)
        return values
    raise StateError(
        f"{source} returned a {type(returned).__name__}. Return a dict of state values, or None."
    )


def _convert(value: Any, depth: int) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    if depth > MAX_DEPTH:
        raise _Refusal(f"it is nested more than {MAX_DEPTH} deep, or contains itself.")
    if isinstance(value, Mapping):
        return {_name(name): _part(name, item, depth) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_part(index, item, depth) for index, item in enumerate(value)]
    if isinstance(value, enum.Enum):
        return _convert(value.value, depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise _Refusal(f"an integer may have at most {_MAX_INTEGER_BITS:,} bits. Write it as text.")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _Refusal(f"JSON has no {value}. Write None.")
        return float(value)
    return _convert(_simplified(value), depth + 1)


def _simplified(value: object) -> object:
    if hasattr(value, "get_secret_value"):
        raise _Refusal("it is a secret, and the state is stored. Pass it to steps through deps=.")
    if isinstance(value, BaseModel):
        try:
            return value.model_dump(mode="json", fallback=_numpy_scalar)
        except (PydanticSerializationError, TypeError, ValueError) as error:
            raise _Refusal(f"this {type(value).__name__} is not JSON: {error}") from None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | _encoded_bytes(value, fields)
    if _is_numpys(value):
        try:
            return _numpy_scalar(value)
        except TypeError as error:
            raise _Refusal(str(error)) from None
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, _AS_TEXT):
        return to_jsonable_python(value)
    advice = next(advice for kinds, advice in _ADVICE if isinstance(value, kinds))
    raise _Refusal(f"a value of type {type(value).__name__} is not JSON. {advice}")


def _encoded_bytes(owner: object, fields: dict[str, Any]) -> dict[str, Any]:
    """The bytes of a pydantic dataclass that says how to write them, as pydantic-ai's images do."""
    names = {name for name, value in fields.items() if isinstance(value, bytes)}
    config = getattr(owner, "__pydantic_config__", {})
    if not (names and "ser_json_bytes" in config):
        return {}
    return {name: to_jsonable_python(fields[name], bytes_mode=config["ser_json_bytes"]) for name in names}


def _is_numpys(value: object) -> bool:
    return type(value).__module__ == "numpy" and hasattr(value, "dtype")


def _numpy_scalar(value: Any) -> object:
    if not _is_numpys(value):
        raise TypeError(f"a value of type {type(value).__name__} is not JSON.")
    if value.shape != ():
        raise TypeError("a numpy array is not JSON. Write value.tolist().")
    if value.dtype.kind not in _NUMPY_KINDS:
        raise TypeError(f"numpy's {value.dtype} is not JSON. Write str(value).")
    return _NUMPY_KINDS[value.dtype.kind](value)


def _part(place: object, value: object, depth: int) -> Any:
    try:
        return _convert(value, depth + 1)
    except _Refusal as refusal:
        refusal.path.append(place)
        raise


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise _Refusal(f"its key {name!r:.60} is not a string, and JSON would make it one. Use str().")
    return str.__str__(name)
