"""Paths into the state, and how two of them relate."""

import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.trace._values import ABSENT, SEPARATOR

Key = str | Sequence[str | int]
"""A path, in which dots are ordinary characters, or the segments of one."""

Relation = Literal["exact", "inside", "around"]

_AFTER_SEPARATOR = chr(ord(SEPARATOR) + 1)


def path_of(key: Key) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, (list, tuple)) and key and all(isinstance(s, str) or type(s) is int for s in key):
        return SEPARATOR.join(map(str, key))
    raise InvalidInputError(f"{key!r:.80} is not a key. Give a string, or a list of strings and integers.")


def root_of(path: str) -> str:
    return path.partition(SEPARATOR)[0]


def relate(path: str, key: str) -> Relation | None:
    """Where `path` lies with respect to `key`, comparing whole segments."""
    if path == key:
        return "exact"
    if path.startswith(key + SEPARATOR):
        return "inside"
    return "around" if key.startswith(path + SEPARATOR) else None


def list_index(segment: str) -> int | None:
    """The index that a segment spells: `0` and `12` do, `01` and `-1` do not."""
    if not (segment.isascii() and segment.isdigit()) or (segment[0] == "0" and segment != "0"):
        return None
    return int(segment) if len(segment) < 19 else sys.maxsize


def read(value: Any, segments: Sequence[str]) -> Any:
    for segment in segments:
        if isinstance(value, dict):
            value = value.get(segment, ABSENT)
        elif isinstance(value, list) and (index := list_index(segment)) is not None and index < len(value):
            value = value[index]
        else:
            return ABSENT
    return value


class RelatedCommits(NamedTuple):
    exact: set[int]
    inside: set[int]
    around: set[int]


class CommitsByPath:
    """Finds the commits filed under a key's related paths, without looking at any other path."""

    def __init__(self, commits: Mapping[str, list[int]]) -> None:
        self._commits = commits
        self.paths = sorted(commits)

    def related(self, key: str) -> RelatedCommits:
        first = bisect_left(self.paths, key + SEPARATOR)
        inside = self.paths[first : bisect_left(self.paths, key + _AFTER_SEPARATOR, first)]
        around = [key[:end] for end, character in enumerate(key) if character == SEPARATOR]
        return RelatedCommits(self._under([key]), self._under(inside), self._under(around))

    def _under(self, paths: list[str]) -> set[int]:
        return set().union(*(self._commits.get(path, ()) for path in paths))
