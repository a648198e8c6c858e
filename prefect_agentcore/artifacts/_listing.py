"""Newest-first pages over a bucket that lists by key."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from prefect_agentcore.artifacts._envelope import unseal
from prefect_agentcore.artifacts._tickets import Ticket, is_expired, ref_of
from prefect_agentcore.storage import Bucket, ObjectInfo

_CURSOR = re.compile(r"v1\.(-?[0-9]{1,20})\.(-?[0-9]{1,20})\.(art_[A-Za-z0-9]{22})")
_PARALLEL_READS = 8


@dataclass(frozen=True)
class Page:
    """Part of a scope's listing."""

    tickets: list[Ticket]
    """Newest first."""
    cursor: str | None
    """Pass it to `list` for the next page. None on the last page."""


class _Position(NamedTuple):
    """A place in a listing. Unlike an offset, it stays put when artifacts come and go between pages."""

    stored_at: int
    created_at: int
    ref: str

    def order(self) -> tuple[int, int, str]:
        # Some services keep whole seconds, so the writer's clock settles their ties.
        return -self.stored_at, -self.created_at, self.ref


def candidates(bucket: Bucket, prefix: str) -> list[ObjectInfo]:
    """The scope's objects that are named like artifacts."""
    return [info for info in bucket.scan(prefix) if ref_of(info.key.removeprefix(prefix))]


def read_tickets(bucket: Bucket, objects: Sequence[ObjectInfo]) -> list[Ticket | None]:
    """Each object's ticket, or None for one that is foreign or gone."""

    def read(listed: ObjectInfo) -> Ticket | None:
        info = bucket.stat(listed.key) if listed.metadata is None else listed
        envelope = unseal(info) if info else None
        return envelope.ticket if envelope else None

    if len(objects) <= 1 or objects[0].metadata is not None:
        return list(map(read, objects))
    # When one read fails, `map` cancels those that have not started.
    with ThreadPoolExecutor(_PARALLEL_READS, thread_name_prefix="agentcore-listing") as pool:
        return list(pool.map(read, objects))


def read_page(bucket: Bucket, prefix: str, *, limit: int, cursor: object, now: int) -> Page:
    """Up to `limit` live tickets after `cursor`. Expired artifacts that it meets are deleted."""
    after = _parse_cursor(cursor)
    unread = [info for info in candidates(bucket, prefix) if not after or info.stored_at <= after.stored_at]
    unread.sort(key=lambda info: info.stored_at)
    found: dict[_Position, Ticket] = {}
    # One row beyond the page shows whether another page follows.
    while unread and len(found) <= limit:
        batch = list(_pop_newest(unread, limit + 1 - len(found)))
        for info, ticket in zip(batch, read_tickets(bucket, batch), strict=True):
            if ticket is None:
                continue
            position = _Position(info.stored_at, ticket.created_at, ticket.ref)
            if is_expired(ticket, now):
                bucket.delete(info.key)
            elif not after or position.order() > after.order():
                found[position] = ticket
    shown = sorted(found, key=_Position.order)[:limit]
    next_cursor = "v1.{}.{}.{}".format(*shown[-1]) if len(found) > limit else None
    return Page([found[position] for position in shown], next_cursor)


def _pop_newest(oldest_first: list[ObjectInfo], count: int) -> Iterator[ObjectInfo]:
    """The newest `count` objects, and all that tie with the last: only their tickets can order them."""
    edge = oldest_first[-count:][0].stored_at
    while oldest_first and oldest_first[-1].stored_at >= edge:
        yield oldest_first.pop()


def _parse_cursor(cursor: object) -> _Position | None:
    match = _CURSOR.fullmatch(cursor) if isinstance(cursor, str) else None
    return _Position(int(match[1]), int(match[2]), match[3]) if match else None
