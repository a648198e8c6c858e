"""The rate limit that a step's model calls wait on."""

from dataclasses import dataclass
from typing import Protocol


class RateKeeper(Protocol):
    def wait_for_rate(self, limit: str) -> None: ...

    async def await_rate(self, limit: str) -> None: ...


@dataclass(frozen=True)
class Rate:
    """A limit's name, and whoever keeps it for all workers."""

    limit: str
    keeper: RateKeeper
