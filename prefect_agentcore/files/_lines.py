"""Merging two edits of one text where git would not: it takes neighbouring lines for a conflict too."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prefect_agentcore.files._repository import Repository

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True)
class _Hunk:
    """Lines that take the place of `base[start:end]`."""

    start: int
    end: int
    lines: list[bytes]
    wins: bool


def merge_lines(
    repository: Repository, base: bytes, loser: bytes, winner: bytes, *, keep_both: bool
) -> tuple[bytes, bool]:
    """The text with both edits, and whether they overlap anywhere. There the winner's stands.

    Args:
        keep_both: Whether lines that both add at one place all stay, the winner's last.
    """
    lines = _split(base)
    hunks = [*_hunks(repository, base, loser, wins=False), *_hunks(repository, base, winner, wins=True)]
    merged: list[bytes] = []
    position, has_overlap = 0, False
    for group in _overlapping(hunks):
        start, end = group[0].start, max(hunk.end for hunk in group)
        lost, won = (
            _applied(lines, start, end, [h for h in group if h.wins == side]) for side in (False, True)
        )
        merged += lines[position:start]
        if len(group) == 1:
            merged += group[0].lines
        elif start == end and keep_both:
            merged += _united(lost, won)
        else:
            merged += won
            has_overlap |= lost != won
        position = end
    return _joined([*merged, *lines[position:]]), has_overlap


def _hunks(repository: Repository, base: bytes, edited: bytes, *, wins: bool) -> Iterator[_Hunk]:
    lines = _split(edited)
    patch = repository.run("diff", "--unified=0", "--text", repository.store(base), repository.store(edited))
    for match in _HUNK.finditer(patch):
        old_line, removed, new_line, added = map(int, match.groups(b"1"))
        # Git counts from 1, but names an empty range by the line before it.
        start, first = old_line - bool(removed), new_line - bool(added)
        yield _Hunk(start, start + removed, lines[first : first + added], wins)


def _overlapping(hunks: Sequence[_Hunk]) -> list[list[_Hunk]]:
    """In groups that share a line, or that only add lines at one place."""
    groups: list[list[_Hunk]] = []
    for hunk in sorted(hunks, key=lambda hunk: (hunk.start, hunk.end)):
        last = groups[-1] if groups else []
        if any(
            hunk.start < other.end or (hunk.start, hunk.end) == (other.start, other.end) for other in last
        ):
            last.append(hunk)
        else:
            groups.append([hunk])
    return groups


def _applied(lines: list[bytes], start: int, end: int, hunks: Sequence[_Hunk]) -> list[bytes]:
    result: list[bytes] = []
    for hunk in hunks:
        result += [*lines[start : hunk.start], *hunk.lines]
        start = hunk.end
    return result + lines[start:end]


def _united(first: list[bytes], second: list[bytes]) -> list[bytes]:
    """One may hold the other already."""
    one, other = b"\n" + b"".join(first), b"\n" + b"".join(second)
    if one in other:
        return second
    return first if other in one else first + second


def _split(text: bytes) -> list[bytes]:
    return io.BytesIO(text).readlines()  # Unlike `splitlines`, at line feeds alone, as git does.


def _joined(lines: list[bytes]) -> bytes:
    """A line that was the last of one side may lack its end."""
    return b"".join([*(line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]), *lines[-1:]])
