"""Building the mappings of a parsed document."""

from collections.abc import Iterable
from typing import Any


def without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A dict of `pairs`, or a `ValueError` if a key is repeated. Parsers would silently keep the last."""
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice.")
        mapping[key] = value
    return mapping
