"""JSON as JavaScript spells it. The TypeScript library checks a digest against its own spelling."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, NoReturn

from prefect_agentcore._common import InvalidArtifactError

MAX_DEPTH = 200
_ARRAY_INDEX = re.compile("0|[1-9][0-9]{0,9}")
_MAX_ARRAY_INDEX = 2**32 - 2


def stringify(value: object) -> bytes:
    """What `JSON.stringify` gives, in UTF-8, but refusing each value that it would change or drop."""
    # Only lone surrogates cannot be encoded, and this handler escapes them as JavaScript does.
    return _spell(value, MAX_DEPTH).encode(errors="backslashreplace")


def parse(body: bytes) -> Any:
    """Read JSON, with integers of any size. Raises `ValueError` for anything else."""
    text = body.decode()
    try:
        return json.loads(text, parse_constant=_reject_constant)
    except ValueError:
        # `int` refuses very long digit strings. `Decimal` does not, but is too slow to try first.
        return json.loads(text, parse_constant=_reject_constant, parse_int=lambda text: int(Decimal(text)))


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _spell(value: object, depth_left: int) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value) if value.bit_length() < 2000 else str(Decimal(value))
    if isinstance(value, float):
        return _spell_float(value)
    if not depth_left:
        raise _refusal(f"contains itself, or is nested more than {MAX_DEPTH} deep", "Flatten it")
    if isinstance(value, list | tuple):
        return f"[{','.join([_spell(item, depth_left - 1) for item in value])}]"
    if isinstance(value, Mapping):
        keys = sorted(value, key=_key_order)
        members = [f"{encode_basestring(key)}:{_spell(value[key], depth_left - 1)}" for key in keys]
        return f"{{{','.join(members)}}}"
    raise _refusal(f"holds a value of type {type(value).__name__}", "Convert it to JSON's own types")


def _key_order(key: object) -> float:
    """Array indices come first, ascending. The sort is stable, so other keys keep their order."""
    if not isinstance(key, str):
        raise _refusal(f"has a key of type {type(key).__name__}", "Use strings as keys")
    return int(key) if _ARRAY_INDEX.fullmatch(key) and int(key) <= _MAX_ARRAY_INDEX else math.inf


def _spell_float(value: float) -> str:
    if not math.isfinite(value):
        raise _refusal("holds NaN or an infinity", "Replace it with None or a string")
    if value == 0:
        return "0"
    # Both languages choose the shortest digits. They differ in when and how they write an exponent.
    shortest = float.__repr__(value)
    digits, _, exponent = shortest.partition("e")
    if not exponent:
        return shortest.removesuffix(".0")
    if -7 < int(exponent) < 21:
        return format(Decimal(shortest), "f")
    return f"{digits}e{int(exponent):+}"


def _refusal(fault: str, remedy: str) -> InvalidArtifactError:
    return InvalidArtifactError(f"The payload cannot be stored as JSON: it {fault}. {remedy}, or put bytes.")
