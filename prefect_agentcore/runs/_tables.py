"""A record's long tables of digests, stored once for all the records that hold the same.

A table is cut into parts at names that are chosen by their own hash. So two tables that differ in one
file share all their parts but one.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from prefect_agentcore._common import digest
from prefect_agentcore.runs._checkpoints import Checkpoint
from prefect_agentcore.runs._records import StepRecord

_Record = TypeVar("_Record", StepRecord, Checkpoint)

_TABLES = ("watched", "opened", "uses")
_MAX_INLINE = 16
_NAMES_IN_A_PART = 512
"""On average."""


@dataclass(frozen=True, kw_only=True)
class TablePart:
    """Some of a table's digests, by name."""

    digests: dict[str, str] = field(default_factory=dict)


class TableSplitter:
    """Takes the long tables out of records. Equal ones, as a fan-out's items have, are cut once."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Mapping[str, str], dict[str, TablePart]]] = {}

    def split(self, record: _Record) -> tuple[_Record, dict[str, TablePart]]:
        """The record as it is stored, and the parts that it refers to, by name."""
        parts: dict[str, TablePart] = {}
        for name in _TABLES:
            table = getattr(record, name)
            if len(table) > _MAX_INLINE:
                last, own = self._last.get(name, ({}, {}))
                if table != last:
                    own = _cut(table)
                    self._last[name] = table, own
                parts |= own
                record = replace(record, **{name: {}, "tables": {**record.tables, name: tuple(own)}})  # type: ignore[arg-type]
        return record, parts


class TableJoiner:
    """Puts the tables back. Records with equal tables share one dict.

    Args:
        read: Gives those of the named parts that are there.
    """

    def __init__(self, read: Callable[[Iterable[str]], Iterable[TablePart]]) -> None:
        self._read = read
        self._parts: dict[str, TablePart] = {}
        self._tables: dict[tuple[str, ...], dict[str, str] | None] = {}

    def join(self, record: _Record) -> _Record:
        """A table that has lost a part stays in `tables`."""
        for name, parts in record.tables.items():
            if name in _TABLES and (table := self._table(parts)) is not None:
                rest = {other: names for other, names in record.tables.items() if other != name}
                record = replace(record, **{name: table, "tables": rest})  # type: ignore[arg-type]
        return record

    def _table(self, names: tuple[str, ...]) -> dict[str, str] | None:
        if names not in self._tables:
            unread = [name for name in names if name not in self._parts]
            self._parts.update((digest(part), part) for part in self._read(unread))
            self._tables[names] = None
            if all(name in self._parts for name in names):
                parts = (self._parts[name].digests for name in names)
                self._tables[names] = {key: value for part in parts for key, value in part.items()}
        return self._tables[names]


def _cut(table: Mapping[str, str]) -> dict[str, TablePart]:
    parts = [TablePart()]
    for name in sorted(table):
        if parts[-1].digests and zlib.crc32(name.encode(errors="surrogatepass")) % _NAMES_IN_A_PART == 0:
            parts.append(TablePart())
        parts[-1].digests[name] = table[name]
    return {digest(part): part for part in parts}
