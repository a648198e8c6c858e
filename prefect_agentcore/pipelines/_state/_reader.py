"""The state as guards and extractors see it."""

from collections.abc import Iterator, Mapping
from typing import Any

from prefect_agentcore.pipelines._state._snapshots import Snapshot
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED
from prefect_agentcore.trace import ABSENT


class StateReader(Mapping[str, Any]):
    """One pipeline's keys of a snapshot. It can only be read, and it notes what was."""

    def __init__(self, snapshot: Snapshot, namespace: str, reads: Mapping[str, str] | None = None) -> None:
        self.reads = dict(reads or {})
        """The digest of each key that was read, by its name in the log."""
        self._snapshot = snapshot
        self._namespace = namespace

    def __getitem__(self, key: str) -> Any:
        value = self.value(key) if isinstance(key, str) else ABSENT
        if value is ABSENT:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.names())

    def __repr__(self) -> str:
        return repr(dict(self))

    def value(self, key: str) -> Any:
        """The value under `key`, or `ABSENT`."""
        self.note_read(self._namespace + key)
        return self._snapshot.value(self._namespace + key)

    def names(self) -> list[str]:
        self.note_read(self._namespace + EVERY_KEY)
        return self._snapshot.names(self._namespace)

    def note_read(self, log_key: str) -> None:
        if self.reads.get(log_key, UNCHECKED) == UNCHECKED:
            self.reads[log_key] = self._snapshot.digest(log_key)
