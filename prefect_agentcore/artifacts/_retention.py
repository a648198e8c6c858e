"""How long artifacts live, and which go when a scope is full."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from prefect_agentcore._common import InvalidArtifactError
from prefect_agentcore.artifacts._tickets import Eviction, Ticket, is_expired


@dataclass(frozen=True)
class Retention:
    """The limits on each scope. None means no limit."""

    ttl_seconds: float | None = None
    max_bytes: int | None = None
    max_count: int | None = None

    @property
    def bounded(self) -> bool:
        return self.max_bytes is not None or self.max_count is not None

    def expiry(self, requested: datetime | float | None, now: int) -> int | None:
        """The earlier of the time asked for and the end of the time to live."""
        times = [] if requested is None else [_future_time(requested, now)]
        if self.ttl_seconds is not None:
            times.append(now + math.ceil(self.ttl_seconds * 1000))
        return min(times, default=None)

    def admit(self, size: int) -> None:
        """Refuse a payload that would not fit in an empty scope."""
        if self._over_bytes(size):
            raise InvalidArtifactError(
                f"The payload has {size:,} bytes, and a whole scope may hold {self.max_bytes:,}. "
                "Store less, or raise max_bytes_per_scope."
            )

    def holds(self, count: int, size: int) -> bool:
        return not self._over_count(count) and not self._over_bytes(size)

    def evictions(self, tickets: Iterable[Ticket], newcomer: Ticket, now: int) -> Iterator[Eviction]:
        """What must go for `newcomer` to fit: all that has expired, and then the oldest."""
        live = []
        for ticket in sorted(tickets, key=lambda ticket: (ticket.created_at, ticket.ref)):
            if is_expired(ticket, now):
                yield Eviction(ticket.ref, "ttl", ticket.kind, ticket.bytes)
            else:
                live.append(ticket)
        count, size = len(live) + 1, sum(ticket.bytes for ticket in live) + newcomer.bytes
        for ticket in live:
            if self.holds(count, size):
                return
            yield Eviction(
                ticket.ref, "max-count" if self._over_count(count) else "max-bytes", ticket.kind, ticket.bytes
            )
            count, size = count - 1, size - ticket.bytes

    def _over_count(self, count: int) -> bool:
        return self.max_count is not None and count > self.max_count

    def _over_bytes(self, size: int) -> bool:
        return self.max_bytes is not None and size > self.max_bytes


def _future_time(requested: object, now: int) -> int:
    if isinstance(requested, datetime):
        requested = round(requested.timestamp() * 1000)
    # JavaScript counts exactly only up to 2**53. The comparison also refuses NaN.
    if not isinstance(requested, int | float) or not now < requested < 2**53:
        raise InvalidArtifactError("expires_at must be in the future, as a datetime or in Unix milliseconds.")
    return math.ceil(requested)
