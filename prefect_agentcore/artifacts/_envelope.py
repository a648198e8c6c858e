"""A ticket as one ASCII metadata entry, spelt as the TypeScript library spells it."""

import json
import math
from dataclasses import dataclass
from typing import Any, get_args

from prefect_agentcore._common import InvalidArtifactError
from prefect_agentcore.artifacts._payloads import Shape
from prefect_agentcore.artifacts._tickets import Origin, Ticket, ref_of
from prefect_agentcore.storage import ObjectInfo

ENTRY = "af-artifact"
_VERSION = 1
_USUAL_TEXT_CHARS = 64
_USUAL_PARENTS = 4


@dataclass(frozen=True)
class Envelope:
    """A ticket, and how to rebuild the payload from the body."""

    ticket: Ticket
    shape: Shape


def seal(envelope: Envelope, budget: int) -> dict[str, str]:
    """The object's metadata. A ticket that does not fit in `budget` bytes is refused."""
    stored = {"v": _VERSION, "shape": envelope.shape, "meta": _stored_fields(envelope.ticket)}
    # In a header, some services fold two spaces into one, and some decode `=?…?=` as a mail header.
    value = _compact(stored).replace("  ", " \\u0020").replace("=?", "=\\u003f")
    if (size := len(ENTRY) + len(value)) > budget:
        raise InvalidArtifactError(
            f"The ticket takes {size:,} bytes of object metadata, and this store allows {budget:,}. "
            f"{shortening_advice(envelope.ticket)}"
        )
    return {ENTRY: value}


def shortening_advice(ticket: Ticket) -> str:
    """Name the fields that are large enough to be why a ticket does not fit."""
    stored = _stored_fields(ticket)
    names = {"label": "label", "kind": "kind", "mediaType": "media_type", "origin": "origin"}
    sizes = {name: len(_compact(stored.get(key, ""))) - len('""') for key, name in names.items()}
    suspects = [f"{name} ({size:,} bytes)" for name, size in sizes.items() if size > _USUAL_TEXT_CHARS]
    if len(ticket.parent_refs) > _USUAL_PARENTS:
        suspects.append(f"parents ({len(ticket.parent_refs):,} refs)")
    return f"Shorten {' or '.join(suspects or ['label'])}; long text belongs in the payload."


def unseal(info: ObjectInfo) -> Envelope | None:
    """The object's envelope. None if the object is foreign, unparseable, newer or under another's ref."""
    value = next((value for name, value in (info.metadata or {}).items() if name.lower() == ENTRY), "")
    try:
        stored = json.loads(value)
        if _number(stored["v"]) > _VERSION or stored["shape"] not in get_args(Shape):
            return None
        ticket = _ticket(stored["meta"])
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    if ref_of(ticket) != info.key.rpartition("/")[2]:
        return None
    return Envelope(ticket, stored["shape"])


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _stored_fields(ticket: Ticket) -> dict[str, object]:
    origin = ticket.origin or Origin()
    return _without_unset(
        ref=ticket.ref,
        kind=ticket.kind,
        mediaType=ticket.media_type,
        bytes=ticket.bytes,
        createdAt=ticket.created_at,
        label=ticket.label,
        digest=ticket.digest,
        expiresAt=ticket.expires_at,
        origin=_without_unset(runId=origin.run_id, toolCallId=origin.tool_call_id) or None,
        parentRefs=ticket.parent_refs or None,
    )


def _without_unset(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _ticket(meta: dict[str, Any]) -> Ticket:
    expires_at = meta.get("expiresAt")
    return Ticket(
        ref=_text(meta["ref"]),
        kind=_text(meta["kind"]),
        media_type=_text(meta["mediaType"]),
        bytes=int(_number(meta["bytes"])),
        created_at=int(_number(meta["createdAt"])),
        label=_optional_text(meta.get("label")),
        digest=_optional_text(meta.get("digest")),
        expires_at=None if expires_at is None else math.ceil(_number(expires_at)),
        origin=_origin(meta.get("origin")),
        parent_refs=tuple(map(_text, meta.get("parentRefs") or ())),
    )


def _origin(fields: Any) -> Origin | None:
    if not fields:
        return None
    return Origin(_optional_text(fields.get("runId")), _optional_text(fields.get("toolCallId")))


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise TypeError
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _optional_text(value: object) -> str | None:
    return None if value is None else _text(value)
