"""Storing each long value of a step's calls once.

A tool's result is in the tool's answer and in every later request. In what is stored, it is a
reference, `{"$shared": NAME}`, into a table of values that are named by their content.
"""

import json
from collections.abc import Container, Mapping
from typing import Any

from prefect_agentcore._common import digest_text

_MARK = "$shared"
_MIN_CHARS = 200
_BULKY_FIELDS = frozenset({"content", "args", "function_tools"})
"""A long list or dict under one of these is shared as a whole. A long string is shared anywhere."""


class Packer:
    """Replaces long values by references. `new` collects those that are not stored yet."""

    def __init__(self, stored: Container[str]) -> None:
        self.new: dict[str, Any] = {}
        self._stored = stored

    def pack(self, value: Any, field: str | None = None) -> Any:
        packed: Any
        if isinstance(value, str):
            return self._reference(value) if len(value) >= _MIN_CHARS else value
        if isinstance(value, list | tuple):
            packed = [self.pack(item) for item in value]
        elif isinstance(value, dict):
            packed = {name: self.pack(item, name) for name, item in value.items()}
            if _MARK in packed:  # The user's own dict must not pass for a reference.
                packed = {_MARK: list(packed.items())}
        else:
            return value
        if field in _BULKY_FIELDS and len(json.dumps(packed)) >= _MIN_CHARS:
            return self._reference(packed)
        return packed

    def add(self, name: str, value: Any) -> None:
        """Put a value in the table under a name that the caller has made from its content."""
        if not self._has(name):
            packed = self.pack(value)
            self.new.setdefault(name, packed)  # Packing a long text has stored it under this very name.

    def _reference(self, packed: Any) -> dict[str, str]:
        name = digest_text(json.dumps(packed))
        if not self._has(name):
            self.new[name] = packed
        return {_MARK: name}

    def _has(self, name: str) -> bool:
        return name in self.new or name in self._stored


def unpack(value: Any, table: Mapping[str, Any]) -> Any:
    """What `Packer.pack` was given. Raises `KeyError` if the table lacks a value."""
    if isinstance(value, list):
        return [unpack(item, table) for item in value]
    if not isinstance(value, dict):
        return value
    if _MARK not in value:
        return {name: unpack(item, table) for name, item in value.items()}
    if isinstance(value[_MARK], str):
        return unpack(table[value[_MARK]], table)
    return {name: unpack(item, table) for name, item in value[_MARK]}
