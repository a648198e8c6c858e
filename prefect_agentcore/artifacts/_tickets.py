"""Tickets, and the refs that name them."""

import re
import secrets
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

REF = re.compile("art_[A-Za-z0-9]{22}")
_ALPHABET = string.ascii_letters + string.digits
_REF_LENGTH = 22


@dataclass(frozen=True)
class Origin:
    """What produced an artifact."""

    run_id: str | None = None
    tool_call_id: str | None = None


@dataclass(frozen=True)
class Eviction:
    """An artifact that was removed to make room for another."""

    ref: str
    reason: Literal["ttl", "max-count", "max-bytes"]
    kind: str
    bytes: int


@dataclass(frozen=True)
class Ticket:
    """Describes an artifact without holding it. Times are Unix milliseconds."""

    ref: str
    """The artifact's name within its scope. It is random, and says nothing of the content."""
    kind: str
    """What the artifact is, in your own words, such as `report`."""
    media_type: str
    bytes: int
    """The length of the stored body."""
    created_at: int
    label: str | None = None
    digest: str | None = None
    """`sha-256:` and the body's hash in hexadecimal."""
    expires_at: int | None = None
    origin: Origin | None = None
    parent_refs: tuple[str, ...] = ()
    """The artifacts that this one was made from. They may be gone by now."""
    swept: tuple[Eviction, ...] = field(default=(), compare=False)
    """What was evicted for this artifact. It is not stored: only the ticket that a put returns has it."""


def is_expired(ticket: Ticket, now: int) -> bool:
    """Whether the artifact is gone at the time `now`."""
    return ticket.expires_at is not None and ticket.expires_at <= now


RefLike: TypeAlias = str | Ticket | Mapping[str, Any]


def mint_ref() -> str:
    # One draw for the whole ref: a system call for each character would show in a small put.
    number = secrets.randbelow(len(_ALPHABET) ** _REF_LENGTH)
    characters = []
    for _ in range(_REF_LENGTH):
        number, digit = divmod(number, len(_ALPHABET))
        characters.append(_ALPHABET[digit])
    return "art_" + "".join(characters)


def ref_of(value: object) -> str | None:
    """The ref in a string, a ticket or a ticket kept as a mapping. None if it is malformed."""
    if isinstance(value, Ticket):
        value = value.ref
    elif isinstance(value, Mapping):
        value = value.get("ref")
    return value if isinstance(value, str) and REF.fullmatch(value) else None
