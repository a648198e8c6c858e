"""`ctx.state`."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from prefect_agentcore._common import StateError
from prefect_agentcore.pipelines._state._json_values import to_json
from prefect_agentcore.pipelines._state._transaction import Transaction


class State(MutableMapping[str, Any]):
    """The state as one step sees it: what its ancestors wrote, and its own writes.

    `state[key] = value`, `append`, `merge` and `del state[key]` are the four ways to write. Values
    become JSON when they are written, and what is read cannot be changed in place.
    """

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._misreadings = transaction.misreadings

    def __getitem__(self, key: str) -> Any:
        return self._transaction[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._transaction)

    def __len__(self) -> int:
        return len(self._transaction)

    def __repr__(self) -> str:
        return repr(self._transaction)

    def __setitem__(self, key: str, value: object) -> None:
        self._transaction.write(key, "set", value)
        self._misreadings.check(key, value)

    def __delitem__(self, key: str) -> None:
        if self._transaction.kind(key) is None:
            raise KeyError(key)
        self._transaction.write(key, "delete", None)

    def append(self, key: str, *items: object) -> None:
        """Add items to the list under `key`, or start one. Parallel steps may append to one list."""
        kind = self._transaction.kind(key)
        if kind not in (None, "list"):
            raise StateError(f"Cannot append to state[{key!r}]: it holds a {kind}. Set it to a list first.")
        self._transaction.write(key, "append", items)
        self._misreadings.check(key, items)

    def merge(self, key: str, delta: object) -> None:
        """Merge a mapping into the one under `key`, at every depth. Lists are united; `[]` clears one."""
        kind = self._transaction.kind(key)
        if kind not in (None, "dict"):
            raise StateError(f"Cannot merge into state[{key!r}]: it holds a {kind}. Set it to a dict first.")
        changes = to_json(delta, key)
        if not isinstance(changes, dict):
            raise StateError(f"state.merge({key!r}, …) takes a dict. For a list, use state.append().")
        if path := self._transaction.list_under(key, changes):
            place = "".join(f"[{part!r}]" for part in (key, *path))
            raise StateError(
                f"Cannot merge a dict into state{place}: it holds a list. Merge a list, or set the key anew."
            )
        self._transaction.write(key, "merge", changes)
        self._misreadings.check(key, delta)

    def setdefault(self, key: str, default: Any = None) -> Any:
        # The inherited method returns `default` itself, and changes to that would be lost.
        if key not in self:
            self[key] = default
        return self[key]
