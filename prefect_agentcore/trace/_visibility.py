"""Which commits each commit could see, in a log whose bundles name their `parents`."""

from typing import Any, Final

from prefect_agentcore._common import InvalidLogError

_MAX_BITS: Final = 2**31


class Visibility:
    """The transitive closure of `parents`. A commit that names none follows everything before it."""

    def __init__(self, entries: list[Any]) -> None:
        # A commit sees all below its floor, and above it those whose bit is set. Chains and
        # fan-outs thus need no bits at all.
        self._floors: list[int] = []
        self._bits: list[int] = []
        size = 0
        for commit, entry in enumerate(entries):
            parents = entry.get("parents") if isinstance(entry, dict) else None
            floor, bits = (commit, 0) if parents is None else self._closure(_checked(parents, commit))
            self._floors.append(floor)
            self._bits.append(bits)
            size += bits.bit_length()
            if size > _MAX_BITS:
                raise InvalidLogError(
                    f"Commit {commit}: the log's parallel branches are too long to follow. "
                    "The limit is at least 65,000 commits between two joins."
                )

    def sees(self, commit: int, earlier: int) -> bool:
        above_floor = earlier - self._floors[commit]
        return above_floor < 0 or bool(self._bits[commit] >> above_floor & 1)

    def _closure(self, parents: list[int]) -> tuple[int, int]:
        floor = max((self._floors[parent] for parent in parents), default=0)
        bits = 0
        for parent in parents:
            if parent >= floor:
                bits |= self._bits[parent] >> (floor - self._floors[parent]) | 1 << (parent - floor)
        unbroken = (~bits & (bits + 1)).bit_length() - 1
        return floor + unbroken, bits >> unbroken


def _checked(parents: Any, commit: int) -> list[int]:
    if isinstance(parents, list) and all(type(parent) is int and 0 <= parent < commit for parent in parents):
        return parents
    raise InvalidLogError(f"Commit {commit}: 'parents' must list earlier commits, and is {parents!r:.80}.")
