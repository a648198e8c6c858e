"""The values of a flow's secret parameters, so that we can keep them out of all that we store and show."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

MASK = "**********"
_MIN_LENGTH = 4
"""Shorter values occur in ordinary text, so finding one says nothing."""


@dataclass(frozen=True)
class Secrets:
    values: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def within(cls, value: object) -> Secrets:
        """Whatever is behind a `get_secret_value()`, at any depth."""
        found = {text for text in _secret_texts(value) if len(text) >= _MIN_LENGTH}
        return cls(tuple(sorted(found, key=lambda text: (-len(text), text))))

    def mask(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, MASK).replace(repr(value)[1:-1], MASK)
        return text

    def mask_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask(value)
        if not self.values:
            return value
        if isinstance(value, Mapping):
            return {self.mask_json(name): self.mask_json(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_json(item) for item in value]
        return value

    def occur_in(self, value: object) -> bool:
        """Whether a JSON value holds any of them."""
        return bool(self.values) and self.occur_in_json(json.dumps(value))

    def occur_in_json(self, text: str) -> bool:
        return any(json.dumps(value)[1:-1] in text for value in self.values)


def holds_secret(value: object) -> bool:
    return bool(_secret_texts(value))


def _secret_texts(root: object) -> list[str]:
    texts: list[str] = []
    seen: dict[tuple[int, bool], object] = {}
    pending = [(root, False)]
    while pending:
        value, secret = pending.pop()
        if isinstance(value, str | bytes | int | float | None):
            if secret and isinstance(value, str | bytes):
                texts.append(value if isinstance(value, str) else value.decode(errors="replace"))
        elif (id(value), secret) not in seen:
            seen[id(value), secret] = value
            if callable(reveal := getattr(value, "get_secret_value", None)) and not isinstance(value, type):
                pending.append((reveal(), True))
            else:
                pending += [(part, secret) for part in _parts(value)]
    return texts


def _parts(value: object) -> list[object]:
    if isinstance(value, BaseModel):
        return [part for _, part in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, part.name) for part in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple | set | frozenset) else []
