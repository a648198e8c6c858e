"""A request in an SDK's own JSON, as a key and the record need it. Each message is worked on once."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import Secrets, digest_text
from prefect_agentcore.agents._masking import with_environment
from prefect_agentcore.runs import Piece, Request

_MEDIA_TYPE_FIELDS = ("media_type", "mime_type", "mimeType")


@dataclass(frozen=True)
class NamedRequest:
    """What a request asks, and what is stored of it."""

    asked: str
    """A digest of all of it."""
    stored: Request
    continues: bool
    """Whether it adds messages to the request before it."""


@dataclass(frozen=True)
class _Known:
    value: Any
    """A copy, since the caller may change its own in place."""
    asked: str
    stored: Piece


class RequestNamer:
    """Names the requests of one attempt. It remembers the last one's messages, by their position."""

    def __init__(self) -> None:
        self._secrets: Secrets | None = None
        self._last: list[_Known] = []

    def name(self, head: Mapping[str, Any], messages: Sequence[Any], secrets: Secrets) -> NamedRequest:
        if self._secrets is None:
            self._secrets = with_environment(secrets)
        last, shared = self._last, 0
        known = []
        for index, message in enumerate(messages):
            if index < len(last) and last[index].value == message:
                known.append(last[index])
                shared += 1
            else:
                known.append(_known(message, self._secrets))
        self._last = known

        # The order within a setting counts: a model fills in a schema's fields as they are listed.
        head = dict(sorted(head.items()))
        asked = digest_text(json.dumps(head) + "".join([message.asked for message in known]))
        stored = Request(Piece.of(self._secrets.mask_json(head)), [message.stored for message in known])
        return NamedRequest(asked, stored, continues=0 < shared == len(last) < len(known))


def _known(message: Any, secrets: Secrets) -> _Known:
    copy = json.loads(json.dumps(message))
    asked = digest_text(json.dumps(copy, sort_keys=True))
    return _Known(copy, asked, Piece.of(secrets.mask_json(_without_files(copy))))


def _without_files(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200]:
        return _file_name(value)
    if isinstance(value, list):
        return [_without_files(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") != "text" and any(name in value for name in _MEDIA_TYPE_FIELDS):
        for name in ("data", "base64"):
            if isinstance(value.get(name), str):
                return {**value, name: _file_name(value[name])}
    return {name: _without_files(item) for name, item in value.items()}


def _file_name(data: str) -> str:
    return f"(a file with the digest {digest_text(data)})"
