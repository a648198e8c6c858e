"""The start of a run's texts and values, with their secrets masked."""

from __future__ import annotations

import json
from typing import Any

from prefect_agentcore._common import Secrets, shorten
from prefect_agentcore.agents import with_environment
from prefect_agentcore.permissions import find_secrets, mask_secrets

_CUT = "…"
_OVERLAP = 1000
"""Half a secret has no shape to know it by, so masking looks this far past a cut."""
_CHARS_OF_AN_ITEM = 8


class Excerpts:
    """Cuts and masks what goes on one page.

    Attributes:
        has_cut: Whether anything has been left out, so that the page can say where the rest is.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.has_cut = False
        self._secrets = with_environment(secrets)
        self._found: set[str] = set()

    def learn(self, value: Any) -> None:
        """Mask the secrets that can be recognised in this value wherever else they occur."""
        self._found |= find_secrets(value)

    def exact(self, text: str, max_chars: int) -> str:
        """Text that has lost only the values that are known to be secret."""
        masked = self._secrets.mask(text)
        self.has_cut |= len(masked) > max_chars
        return shorten(masked, max_chars)

    def text(self, text: str, max_chars: int) -> str:
        """Text that has also lost what looks like a secret."""
        whole = self._secrets.mask(text)
        start = whole[: max_chars + 2 * _OVERLAP]
        masked = str(mask_secrets(start, self._found))
        if len(start) < len(whole):
            self.has_cut = True
            masked = masked[:-_OVERLAP] + _CUT
        return self.exact(masked, max_chars)

    def value(self, name: str, value: Any, max_chars: int) -> Any:
        """A JSON value of about this size at most. Its name may say that it is a secret."""
        start, _ = self._start_of(value, max_chars)
        [masked] = mask_secrets({name: start}, self._found).values()
        return masked

    def line(self, name: str, value: Any, max_chars: int) -> str:
        """The same as JSON, for a table's cell."""
        return self.exact(json.dumps(self.value(name, value, max_chars), ensure_ascii=False), max_chars)

    def _start_of(self, value: Any, room: int) -> tuple[Any, int]:
        """A value's first items, and the room that they leave. The rest is never visited."""
        room -= _CHARS_OF_AN_ITEM
        if isinstance(value, str):
            text = self.text(value, max(room, _CHARS_OF_AN_ITEM))
            return text, room - len(text)
        if isinstance(value, dict):
            fields: dict[str, Any] = {}
            for count, (name, item) in enumerate(value.items()):
                if room <= 0:
                    fields[_CUT] = self._rest(len(value) - count)
                    break
                shown_name = self.exact(name, max(room, 100))
                fields[shown_name], room = self._start_of(item, room - len(shown_name))
            return fields, room
        if isinstance(value, list | tuple):
            items: list[Any] = []
            for item in value:
                if room <= 0:
                    items.append(f"{_CUT} {self._rest(len(value) - len(items))}")
                    break
                shown, room = self._start_of(item, room)
                items.append(shown)
            return items, room
        return value, room - len(str(value))

    def _rest(self, count: int) -> str:
        self.has_cut = True
        return f"{count:,} more"
