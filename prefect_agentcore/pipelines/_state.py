"""`ctx.state`: a mapping that records what one attempt of a step reads and writes."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from typing import Any

from prefect_agentcore._common import Secrets, StateError, digest_text
from prefect_agentcore.pipelines._frozen import freeze
from prefect_agentcore.pipelines._json_values import to_json
from prefect_agentcore.pipelines._snapshots import Snapshot
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED, Write
from prefect_agentcore.trace import ABSENT, SEPARATOR, TOTAL_VERBS, Verb, json_equal, next_value

MAX_COMMIT_BYTES = 32 * 2**20


@dataclass
class _Draft:
    """A step's writes to one key. They become one row, since a bundle holds one payload for each key."""

    rows: list[tuple[Verb, Any]]
    size: int
    reads_before: int
    value: Any = None
    folded: int = 0


class StateReader(Mapping[str, Any]):
    """The state as guards and extractors see it: it can only be read."""

    def __init__(self, snapshot: Snapshot, namespace: str, reads: Mapping[str, str] | None = None) -> None:
        self._snapshot = snapshot
        self._namespace = namespace
        self._reads = dict(reads or {})

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str) or (value := self._read(key)) is ABSENT:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def _read(self, key: str) -> Any:
        self._note(self._namespace + key)
        return self._snapshot.value(self._namespace + key)

    def _keys(self) -> list[str]:
        self._note(self._namespace + EVERY_KEY)
        return self._snapshot.names(self._namespace)

    def _note(self, log_key: str) -> None:
        if self._reads.get(log_key, UNCHECKED) == UNCHECKED:
            self._reads[log_key] = self._snapshot.digest(log_key)


write_watchers: ContextVar[tuple[Callable[[State, tuple[str, Verb, Any]], None], ...]] = ContextVar(
    "agentcore_write_watchers", default=()
)
"""Told of each write made in this context, so that a replayed tool call can repeat its own."""


class State(StateReader, MutableMapping[str, Any]):
    """The state as one step sees it: what its ancestors wrote, and its own writes.

    `state[key] = value`, `append`, `merge` and `del state[key]` are the four ways to write. Values
    become JSON when they are written, and what is read cannot be changed in place.
    """

    def __init__(
        self, snapshot: Snapshot, namespace: str, secrets: Secrets, reads: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(snapshot, namespace, reads)
        self._secrets = secrets
        self._drafts: dict[str, _Draft] = {}
        self._size = 0
        self._closed = False
        self._lock = threading.RLock()

    def __setitem__(self, key: str, value: object) -> None:
        self._write(key, "set", value)

    def __delitem__(self, key: str) -> None:
        if self._kind(_checked(key)) is None:
            raise KeyError(key)
        self._write(key, "delete", None)

    def append(self, key: str, *items: object) -> None:
        """Add items to the list under `key`, or start one. Parallel steps may append to one list."""
        if (kind := self._kind(_checked(key))) not in (None, "list"):
            raise StateError(f"Cannot append to state[{key!r}]: it holds a {kind}. Set it to a list first.")
        self._write(key, "append", items)

    def merge(self, key: str, delta: object) -> None:
        """Merge a mapping into the one under `key`, at every depth. Lists are united; `[]` clears one."""
        if (kind := self._kind(_checked(key))) not in (None, "dict"):
            raise StateError(f"Cannot merge into state[{key!r}]: it holds a {kind}. Set it to a dict first.")
        if not isinstance(delta := to_json(delta, key), dict):
            raise StateError(f"state.merge({key!r}, …) takes a dict. For a list, use state.append().")
        self._write(key, "merge", delta)

    def setdefault(self, key: str, default: Any = None) -> Any:
        # The inherited method returns `default` itself, and changes to that would be lost.
        if key not in self:
            self[key] = default
        return self[key]

    def _read(self, key: str) -> Any:
        with self._lock:
            if (draft := self._drafts.get(key)) is None:
                return super()._read(key)
            if draft.folded == 0 and draft.rows[0][0] not in TOTAL_VERBS:
                draft.value = super()._read(key)
            for verb, payload in draft.rows[draft.folded :]:
                draft.value = next_value(verb, draft.value, payload)
            draft.value, draft.folded = freeze(draft.value, key), len(draft.rows)
            return draft.value

    def _keys(self) -> list[str]:
        with self._lock:
            return [key for key in dict.fromkeys([*super()._keys(), *self._drafts]) if self._kind(key)]

    def _kind(self, key: str) -> str | None:
        """The type under `key`. Asking is not a read, so an append does not depend on the list."""
        draft = self._drafts.get(key)
        verb, value = draft.rows[-1] if draft else ("set", self._snapshot.value(self._namespace + key))
        if verb == "delete" or value is ABSENT:
            return None
        return next((kind for kind in (list, dict) if isinstance(value, kind)), type(value)).__name__

    def _write(self, key: str, verb: Verb, value: object) -> None:
        payload = to_json(value, _checked(key))
        text = json.dumps([key, payload])
        if self._secrets.occur_in_json(text):
            raise StateError(
                f"Cannot write state[{self._secrets.mask(key)!r}]: it holds the value of a secret parameter, "
                "and the state is stored. Pass the secret to steps through deps=."
            )
        with self._lock:
            if self._closed:
                raise StateError(f"Cannot write state[{key!r}]: its step has ended.")
            draft = self._drafts.get(key)
            freed = draft.size if draft and verb in TOTAL_VERBS else 0
            if self._size - freed + len(text) > MAX_COMMIT_BYTES:
                raise StateError(
                    f"Cannot write state[{key!r}]: a step may write at most {MAX_COMMIT_BYTES >> 20} MiB. "
                    "Put large data in ctx.artifacts, and keep the ticket in the state."
                )
            if draft is None or verb in TOTAL_VERBS:
                draft = self._drafts[key] = _Draft([], 0, 0)
            draft.rows.append((verb, freeze(payload, key)))
            draft.size += len(text)
            draft.reads_before = len(self._reads)
            self._size += len(text) - freed
            for watcher in write_watchers.get():
                watcher(self, (key, verb, payload))

    def _replay(self, writes: Iterable[Write]) -> None:
        for write in writes:
            self._write(write.key.removeprefix(self._namespace), write.verb, write.value)

    def _commit(self, *, close: bool = True) -> tuple[tuple[Write, ...], dict[str, str]]:
        """The writes so far, one for each key, and the reads."""
        with self._lock:
            self._closed = self._closed or close
            return tuple(self._row(key, draft) for key, draft in self._drafts.items()), dict(self._reads)

    def _row(self, key: str, draft: _Draft) -> Write:
        verb, payload = draft.rows[0]
        if len(draft.rows) > 1:
            verb, payload = self._combined(key, draft)
        return Write(
            key=self._namespace + key,
            verb=verb,
            value=payload,
            digest="" if verb == "delete" else digest_text(json.dumps([verb, payload])),
            reads_before=draft.reads_before,
        )

    def _combined(self, key: str, draft: _Draft) -> tuple[Verb, Any]:
        verb = draft.rows[0][0]
        payloads = [payload for _, payload in draft.rows]
        if verb == "append":
            return verb, [item for tail in payloads for item in tail]
        if verb == "merge":
            before = self._snapshot.value(self._namespace + key)
            delta = _merged(payloads)
            if json_equal(next_value(verb, before, delta), _merged([before, *payloads])):
                return verb, delta
            # No one delta does what these did, as when a list is cleared and then filled.
            draft.reads_before = len(self._reads) + 1
        return "set", self._read(key)


def _merged(values: list[Any]) -> Any:
    return reduce(lambda current, delta: next_value("merge", current, delta), values)


def _checked(key: object) -> str:
    if not isinstance(key, str) or not key or SEPARATOR in key:
        raise StateError(f"A state key must be a string, not empty and without U+001F. This is {key!r:.60}.")
    return str.__str__(key)
