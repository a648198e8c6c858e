"""An agent's messages, each turned into JSON once and not again for every later request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelMessage

from prefect_agentcore._common import Secrets
from prefect_agentcore._models._json import sent_message
from prefect_agentcore._models._keys import asked_by_message
from prefect_agentcore.runs import Piece


@dataclass(frozen=True)
class KnownMessage:
    """One message, as a key and the record need it."""

    asked: str
    stored: Piece
    fields: list[Any]
    """What it held. A history processor may have changed it in place since."""


class MessageCache:
    """Remembers the messages of the last request, by their position."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._known: list[KnownMessage] = []

    def look_up(self, messages: Sequence[ModelMessage]) -> list[KnownMessage]:
        found = []
        for index, message in enumerate(messages):
            fields = [getattr(message, "instructions", None), *map(vars, message.parts)]
            if index < len(self._known) and _equal(self._known[index].fields, fields):
                found.append(self._known[index])
            else:
                sent = sent_message(message)
                stored = Piece.of(self._secrets.mask_json(sent))
                found.append(KnownMessage(asked_by_message(sent), stored, _copied(fields)))
        self._known = found
        return found


def _equal(one: object, other: object) -> bool:
    try:
        return one == other
    except Exception:  # A tool may return what cannot be compared, such as an array.
        return False


def _copied(value: Any) -> Any:
    """Lists and dicts are copied, and all else is shared, which makes comparing it quick."""
    if isinstance(value, list):
        return [_copied(item) for item in value]
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    return value
