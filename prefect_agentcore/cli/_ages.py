"""Lengths of time as people type them, such as `30d`."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_of(age: str) -> float:
    if not (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhdw])\s*", age)):
        raise ValueError("Give a number and one of the units s, m, h, d and w, as in 30d.")
    return float(match[1]) * _SECONDS[match[2]]


def check_age(_: type, age: str | None) -> None:
    """The validator of an option that takes one."""
    if age is not None:
        seconds_of(age)
