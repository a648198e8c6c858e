"""The reads and writes of one attempt of a step, which become one commit."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from prefect_agentcore._common import Secrets, StateError, digest_text
from prefect_agentcore.agents import KeyUse
from prefect_agentcore.pipelines._state._frozen import freeze, unfrozen
from prefect_agentcore.pipelines._state._json_values import to_json
from prefect_agentcore.pipelines._state._misreading import Misreadings
from prefect_agentcore.pipelines._state._reader import StateReader
from prefect_agentcore.pipelines._state._snapshots import Snapshot
from prefect_agentcore.runs import Write, nested_owner
from prefect_agentcore.trace import ABSENT, SEPARATOR, TOTAL_VERBS, Verb, json_equal, next_value

MAX_COMMIT_BYTES = 32 * 2**20

Row = tuple[str, Verb, Any]
"""One write as a step made it: the key, the verb and the payload."""

_watchers: ContextVar[tuple[tuple[Transaction, Callable[[Row], None]], ...]] = ContextVar(
    "agentcore_write_watchers", default=()
)


@dataclass
class _Draft:
    """A step's writes to one key. They become one `Write`, since a commit holds one payload for each key."""

    rows: list[tuple[Verb, Any]]
    size: int = 0
    reads_before: int = 0
    value: Any = None
    folded: int = 0
    """How many of the rows `value` holds."""
    preview: Any = ABSENT
    previewed: int = 0
    """The same for `preview`, which is folded without counting as a read."""


class Transaction(StateReader):
    """What a step's ancestors wrote, with its own writes on top. `State` is its public form.

    Args:
        nested: The names of the steps of its pipeline that are pipelines themselves.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        namespace: str,
        secrets: Secrets,
        reads: Mapping[str, str] | None = None,
        *,
        nested: Collection[str] = (),
    ) -> None:
        super().__init__(snapshot, namespace, reads)
        self.key_use = KeyUse()
        self.misreadings = Misreadings()
        self._secrets = secrets
        self._nested = nested
        self._drafts: dict[str, _Draft] = {}
        self._restored: set[str] = set()
        self._size = 0
        self._closed = False
        self._lock = threading.RLock()

    def value(self, key: str) -> Any:
        with self._lock:
            if key in self._restored:
                self.key_use.read_restored.add(key)
            return self._value(key)

    def names(self) -> list[str]:
        with self._lock:
            self.key_use.read_restored |= self._restored
            return [key for key in dict.fromkeys([*super().names(), *self._drafts]) if self.kind(key)]

    def kind(self, key: str) -> str | None:
        """The type under `key`. Asking is not a read, so an append does not depend on the list."""
        if draft := self._drafts.get(checked_key(key)):
            verb, value = draft.rows[-1]
        else:
            verb, value = "set", self._snapshot.value(self._namespace + key)
        if verb == "delete" or value is ABSENT:
            return None
        if isinstance(value, list):
            return "list"
        return "dict" if isinstance(value, dict) else type(value).__name__

    def list_under(self, key: str, delta: dict[str, Any]) -> tuple[str, ...] | None:
        """The path to a list over which `delta` would merge a dict. Asking is not a read."""
        if not any(isinstance(change, dict) for change in delta.values()):
            return None
        with self._lock:
            return _list_under(self._unread_value(key), delta)

    def write(self, key: str, verb: Verb, value: object) -> None:
        if owner := nested_owner(checked_key(key), self._nested):
            raise StateError(
                f"Cannot write state[{key!r}]: in the log, keys like this belong to the nested pipeline "
                f"{owner!r}. Rename the key, or give nested() another name=."
            )
        self._write(key, verb, value)

    def _write(self, key: str, verb: Verb, value: object) -> None:
        payload = to_json(value, key)
        size = len(json.dumps([key, payload], ensure_ascii=False).encode(errors="surrogatepass"))
        if self._secrets.occur_in([key, payload]):
            raise StateError(
                f"Cannot write state[{self._secrets.mask(key)!r}]: it holds the value of a secret parameter, "
                "and the state is stored. Pass the secret to steps through deps=."
            )
        with self._lock:
            if self._closed:
                raise StateError(f"Cannot write state[{key!r}]: its step has ended.")
            draft = self._drafts.get(key)
            freed = draft.size if draft and verb in TOTAL_VERBS else 0
            if self._size - freed + size > MAX_COMMIT_BYTES:
                raise StateError(
                    f"Cannot write state[{key!r}]: a step may write at most {MAX_COMMIT_BYTES >> 20} MiB. "
                    "Put large data in ctx.artifacts, and keep the ticket in the state."
                )
            if key in self._restored and verb == "set" and not json_equal(payload, self._value(key)):
                self.key_use.changed_restored.add(key)
            self.key_use.written.add(key)
            self.key_use.written_since_answer.add(key)
            if draft is None or verb in TOTAL_VERBS:
                draft = self._drafts[key] = _Draft([])
            draft.rows.append((verb, freeze(payload, key)))
            draft.size += size
            draft.reads_before = len(self.reads)
            self._size += size - freed
            self.announce((key, verb, payload))

    def set_all(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            self.write(key, "set", value)

    def restore(self, writes: Iterable[Write], written_last: Iterable[str] = ()) -> None:
        """Make stored writes again. `written_last` is a checkpoint's."""
        for write in writes:
            key = write.key.removeprefix(self._namespace)
            self._write(key, write.verb, write.value)
            self._restored.add(key)
        self.key_use.written = set(written_last)
        self.key_use.written_since_answer.clear()

    @contextmanager
    def watching(self, watcher: Callable[[Row], None]) -> Iterator[None]:
        """Tell `watcher` of the writes that are made from within the block, and of no other task's."""
        token = _watchers.set((*_watchers.get(), (self, watcher)))
        try:
            yield
        finally:
            _watchers.reset(token)

    def announce(self, row: Row) -> None:
        for transaction, watcher in _watchers.get():
            if transaction is self:
                watcher(row)

    def writes_so_far(self) -> tuple[Write, ...]:
        """One for each key, without its digest."""
        with self._lock:
            return tuple(self._as_one_write(key, draft) for key, draft in self._drafts.items())

    def commit(self) -> tuple[Write, ...]:
        """The writes, one for each key. No more can be made."""
        with self._lock:
            self._closed = True
            return tuple(_with_digest(write) for write in self.writes_so_far())

    def _value(self, key: str) -> Any:
        draft = self._drafts.get(key)
        if draft is None:
            return super().value(key)
        if draft.folded == 0 and draft.rows[0][0] not in TOTAL_VERBS:
            draft.value = super().value(key)
        for verb, payload in draft.rows[draft.folded :]:
            draft.value = next_value(verb, draft.value, payload)
        draft.value, draft.folded = freeze(draft.value, key), len(draft.rows)
        return draft.value

    def _unread_value(self, key: str) -> Any:
        before = self._snapshot.value(self._namespace + key)
        draft = self._drafts.get(key)
        if draft is None:
            return before
        if not draft.previewed:
            draft.preview = before
        for verb, payload in draft.rows[draft.previewed :]:
            draft.preview = next_value(verb, draft.preview, freeze(payload, key), unfrozen)
        draft.previewed = len(draft.rows)
        return draft.preview

    def _as_one_write(self, key: str, draft: _Draft) -> Write:
        if len(draft.rows) > 1:  # The draft keeps the result, so each checkpoint combines only what is new.
            draft.rows, draft.folded, draft.previewed = [self._combined(key, draft)], 0, 0
        [(verb, payload)] = draft.rows
        return Write(
            key=self._namespace + key, verb=verb, value=payload, digest="", reads_before=draft.reads_before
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
            draft.reads_before = len(self.reads) + 1
        return "set", self._value(key)


def checked_key(key: object) -> str:
    if not isinstance(key, str) or not key or SEPARATOR in key:
        raise StateError(f"A state key must be a string, not empty and without U+001F. This is {key!r:.60}.")
    return str.__str__(key)


def _list_under(current: Any, delta: dict[str, Any]) -> tuple[str, ...] | None:
    if isinstance(current, list):
        return ()
    if isinstance(current, dict):
        for name, change in delta.items():
            if isinstance(change, dict) and (path := _list_under(current.get(name), change)) is not None:
                return (name, *path)
    return None


def _with_digest(write: Write) -> Write:
    if write.verb == "delete":
        return write
    return replace(write, digest=digest_text(json.dumps([write.verb, write.value])))


def _merged(values: list[Any]) -> Any:
    return reduce(lambda current, delta: next_value("merge", current, delta), values)
