"""Where contributions are stored. The ledger is an aid, so a store that fails only warns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from prefect_agentcore._common import ROOT, decode, digest, encode
from prefect_agentcore.results._entries import Contribution
from prefect_agentcore.results._options import Settings
from prefect_agentcore.storage import Bucket, map_requests

LEDGERS = f"{ROOT}ledgers/"
PARALLEL_READS = 32


@dataclass(frozen=True, kw_only=True)
class Posting:
    """One stored contribution. A plain task's also says where the task stands among the others."""

    contribution: Contribution
    id: str = ""
    step: str = ""
    parents: tuple[str, ...] = ()
    wave: int = 0
    flow_run: str = ""
    attempt: str = ""


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """One run's part of a ledger."""

    bucket: Bucket
    run_id: str
    name: str | None = None
    settings: Settings = field(default_factory=Settings)

    @property
    def prefix(self) -> str:
        return f"{self.shared_prefix}{self.run_id}/"

    @property
    def shared_prefix(self) -> str:
        plain = self.name is None or re.fullmatch("[a-z0-9][a-z0-9_-]{0,99}", self.name)
        return f"{LEDGERS}{(self.name or 'default') if plain else digest(self.name)}/"

    def key(self, name: str) -> str:
        return f"{self.prefix}{name}.json"

    def keys(self, warn: Callable[[str], None]) -> set[str]:
        with tolerating("list", warn):
            return set(self.bucket.keys(self.prefix))
        return set()

    def read(self, key: str, warn: Callable[[str], None]) -> Posting | None:
        with tolerating("read", warn):
            body = self.bucket.read(key)
            return None if body is None else decode(Posting, body, key)
        return None

    def postings(self, warn: Callable[[str], None]) -> dict[str, Posting]:
        """All that can be read, by key."""
        keys = sorted(self.keys(warn))
        postings = map_requests(self.bucket, lambda key: self.read(key, warn), keys, width=PARALLEL_READS)
        return {key: posting for key, posting in zip(keys, postings, strict=True) if posting}

    def delete(self, key: str, warn: Callable[[str], None]) -> None:
        with tolerating("clear", warn):
            self.bucket.delete(key)

    def write(self, key: str, posting: Posting, warn: Callable[[str], None]) -> None:
        with tolerating("write to", warn):
            self.bucket.write(key, encode(posting))


@contextmanager
def tolerating(action: str, warn: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"Could not {action} the results ledger; the run goes on. {error}")
