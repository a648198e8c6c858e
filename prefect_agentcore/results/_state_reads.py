"""What a step's extractors read of its state. A refresh happens in a later step, whose state is another."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prefect_agentcore._common import Secrets

_MAX_KEPT_CHARS = 100_000


class NotedState(Mapping[str, Any]):
    def __init__(self, state: Mapping[str, Any]) -> None:
        self._state = state
        self._read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        value = self._state[key]
        self._read.add(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._state)

    def __len__(self) -> int:
        return len(self._state)

    def kept(self, secrets: Secrets) -> dict[str, Any]:
        """The values that were read, as far as they are small JSON and hold no secret."""
        values = {}
        for key in sorted(self._read):
            with suppress(TypeError, ValueError, RecursionError):
                text = json.dumps(self._state[key], allow_nan=False)
                if len(text) <= _MAX_KEPT_CHARS and not secrets.occur_in_json(text):
                    values[key] = json.loads(text)
        return values
