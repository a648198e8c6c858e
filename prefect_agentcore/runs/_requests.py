"""What was sent to a model. A request is stored as the messages that it adds to an earlier one."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from prefect_agentcore._common import digest_text
from prefect_agentcore.runs._shared_values import Packer, unpack


@dataclass(frozen=True)
class Piece:
    """A JSON value with a name made from its content. Whoever sends it many times names it once."""

    name: str
    value: Any

    @classmethod
    def of(cls, value: Any) -> Piece:
        return cls(digest_text(json.dumps(value)), value)


@dataclass(frozen=True)
class Request:
    """One request, with its secrets masked."""

    head: Piece
    """All but the messages: the model, its settings and the tools."""
    messages: Sequence[Piece]


@dataclass(frozen=True, kw_only=True)
class StoredRequest:
    """A request, by the names of its pieces in the table of shared values."""

    head: str
    extends: str = ""
    """Names the messages of an earlier request, which come before these."""
    messages: tuple[str, ...] = ()


class RequestPacker:
    """Packs the requests of one execution."""

    def __init__(self) -> None:
        self._stored: set[str] = set()
        self._last_messages: set[str] = set()

    def pack(self, request: Request, packer: Packer) -> StoredRequest:
        names = [message.name for message in request.messages]
        known = self._stored_beginning(names)
        for piece in (request.head, *request.messages[known:]):
            packer.add(piece.name, piece.value)
        extends = _name_of(names[:known]) if known else ""
        return StoredRequest(head=request.head.name, extends=extends, messages=tuple(names[known:]))

    def stored(self, request: Request) -> None:
        """Let later requests extend this one, now that it has been written."""
        if request.messages:
            self._stored.add(_name_of([message.name for message in request.messages]))
            self._last_messages.add(request.messages[-1].name)

    def _stored_beginning(self, names: list[str]) -> int:
        """How many of the first messages are those of a stored request."""
        for length in range(len(names), 0, -1):
            if names[length - 1] in self._last_messages and _name_of(names[:length]) in self._stored:
                return length
        return 0


class RequestReader:
    """Makes stored requests whole, in the order of storing. Requests share the objects of equal messages."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._piece = cache(lambda name: unpack(table[name], table))
        self._messages: dict[str, list[str]] = {"": []}

    def whole(self, request: StoredRequest) -> dict[str, Any]:
        names = [*self._messages[request.extends], *request.messages]
        self._messages[_name_of(names)] = names
        return {**self._piece(request.head), "messages": [self._piece(name) for name in names]}


def _name_of(messages: Sequence[str]) -> str:
    return digest_text("".join(messages))
