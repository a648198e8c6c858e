"""Masking a streamed answer. Its events are compressed, and may cut a secret into pieces."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from prefect_agentcore._common import MASK, Secrets
from prefect_agentcore.agents import events_in, with_events

_Place = tuple[Any, Any]
"""A dict or a list, and the name or the index at which it holds a text."""
_INDEXES = ("index", "output_index", "content_index", "summary_index")
"""The fields that tell apart the texts which a provider sends at once."""


class StoredStream:
    """The events of one answer, with the pieces of each of its texts."""

    def __init__(self, answer: dict[str, Any]) -> None:
        self._answer = answer
        self._events = events_in(answer)
        self._pieces: defaultdict[tuple[str, ...], list[_Place]] = defaultdict(list)
        for event in self._events:
            for path, place in _texts_in(event, (str(event.get("type")),)):
                self._pieces[path].append(place)

    def contents(self) -> list[Any]:
        """All in which a secret may be found: the events, and each text in one piece."""
        return [self._events, [_joined(places) for places in self._pieces.values()]]

    def has_tokens(self) -> bool:
        """Whether it spells its text a second time, in bytes and likely tokens that no mask would fit."""
        return any(name.startswith("logprobs") for path in self._pieces for name in path)

    def masked(self, secrets: Secrets) -> dict[str, Any]:
        """The answer, with no secret in its events."""
        for places in self._pieces.values():
            for secret in secrets.values:
                _mask(places, secret)
        return with_events(self._answer, secrets.mask_json(self._events))


def _texts_in(holder: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Place]]:
    """The place of each text, after a path that is the same for all the pieces of one."""
    if isinstance(holder, dict):
        path += tuple(str(holder[name]) for name in _INDEXES if name in holder)
        paths: dict[Any, tuple[str, ...]] = {name: (*path, name) for name in holder}
    elif isinstance(holder, list):
        paths = dict.fromkeys(range(len(holder)), path)
    else:
        return
    for key, inner_path in paths.items():
        if isinstance(holder[key], str):
            yield inner_path, (holder, key)
        else:
            yield from _texts_in(holder[key], inner_path)


def _joined(places: list[_Place]) -> str:
    return "".join(holder[key] for holder, key in places)


def _mask(places: list[_Place], secret: str) -> None:
    """The piece in which the secret begins gets the mask, and the later ones lose their part of it."""
    text = _joined(places)
    if secret not in text:
        return
    characters = list(text)
    for match in re.finditer(re.escape(secret), text):
        characters[match.start() : match.end()] = [MASK, *[""] * (len(secret) - 1)]
    start = 0
    for holder, key in places:
        end = start + len(holder[key])
        holder[key] = "".join(characters[start:end])
        start = end
