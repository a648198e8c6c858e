"""Everything that happened under one top-level key. No row reaches across two, so each folds alone."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefect_agentcore._common import UnknownVerbError
from prefect_agentcore.trace._bundles import Bundle, Row, row_number
from prefect_agentcore.trace._fold import Fold, PaddingBudget
from prefect_agentcore.trace._paths import CommitsByPath, read, relate
from prefect_agentcore.trace._values import ABSENT, SEPARATOR, json_equal
from prefect_agentcore.trace._verbs import TOTAL_VERBS, VERBS, unknown_verb

# A kept value makes the next write copy its containers, so large values are kept less often.
_MIN_ROWS_BETWEEN_KEPT = 32
_SLOTS_COPIED_PER_ROW = 16


@dataclass(frozen=True)
class Writers:
    """The commits that wrote a key, each list in log order."""

    all: list[int]
    whole: list[int]
    partial: list[int]
    """Those that reached the key only through paths inside it."""
    replacing: list[int]
    """Those that left nothing of the value before."""


class RootHistory:
    """The rows under one top-level key, in log order.

    Values that it gives share structure with the log: detach them before they leave the package.
    """

    def __init__(
        self,
        root: str,
        commits: list[int],
        rows: list[Row],
        bundles: list[Bundle],
        padding: PaddingBudget,
        start: Any = ABSENT,
    ) -> None:
        self._root = root
        self._commits = commits
        self._rows = rows
        self._bundles = bundles
        self._padding = padding
        self._start = start
        # The value before the row at a position, for the positions where a fold may begin.
        self._kept: dict[int, Any] = {0: start}
        self._first_unknown = len(rows)
        for position, row in enumerate(rows):
            verb = row.get("verb")
            if verb not in VERBS:
                self._first_unknown = position
                break
            if verb in TOTAL_VERBS and row["path"] == root:
                self._kept[position] = ABSENT
        self._kept_positions = list(self._kept)
        self._rows_between_kept = _MIN_ROWS_BETWEEN_KEPT
        self._writers: dict[str, Writers] = {}

    def unknown_verb_through(self, last: int) -> UnknownVerbError | None:
        if self._first_unknown >= bisect_right(self._commits, last):
            return None
        commit, row = self._commits[self._first_unknown], self._rows[self._first_unknown]
        return unknown_verb(row.get("verb"), row["path"], row_number(row, self._bundles[commit]), commit)

    def new_fold(self) -> Fold:
        return self._fold_from(self._start)

    def rows_through(self, last: int) -> Iterator[tuple[int, Row]]:
        return zip(self._commits[: bisect_right(self._commits, last)], self._rows, strict=False)

    def related_rows(self, path: str, commit: int) -> list[Row]:
        rows = self._rows[bisect_left(self._commits, commit) : bisect_right(self._commits, commit)]
        return [row for row in rows if relate(row["path"], path)]

    def deciding_rows(self, path: str, commit: int) -> list[Row]:
        """A commit's rows on the path itself or, failing those, all that are related to it."""
        related = self.related_rows(path, commit)
        return [row for row in related if row["path"] == path] or related

    def value_at(self, path: str, commit: int) -> Any:
        return next(self._values_at(path, [commit]))

    def writers(self, path: str) -> Writers:
        """The writer rule: a row on or inside the key always counts, one around it if the value changed."""
        if path not in self._writers:
            self._writers[path] = self._find_writers(path)
        return self._writers[path]

    def commits_setting(self, path: str) -> set[int]:
        """The commits that set or delete the path, or anything around it."""
        exact, _, around = self._total_rows.related(path)
        return exact | around

    @cached_property
    def _all_rows(self) -> CommitsByPath:
        return self._file_by_path(VERBS)

    @cached_property
    def _total_rows(self) -> CommitsByPath:
        return self._file_by_path(TOTAL_VERBS)

    def _file_by_path(self, verbs: tuple[str, ...]) -> CommitsByPath:
        # The commit that holds an unknown verb cannot be folded, and nor can any after it.
        foldable = self._first_unknown
        if foldable < len(self._rows):
            foldable = bisect_left(self._commits, self._commits[foldable])
        commits = defaultdict(list)
        for commit, row in zip(self._commits[:foldable], self._rows, strict=False):
            if row["verb"] in verbs:
                commits[row["path"]].append(commit)
        return CommitsByPath(commits)

    def _find_writers(self, path: str) -> Writers:
        exact, inside, around = self._all_rows.related(path)
        writers, replacing = exact | inside, set()
        candidates = sorted(around)
        values = self._values_at(path, (side for commit in candidates for side in (commit - 1, commit)))
        for commit, before, after in zip(candidates, values, values, strict=False):
            if not json_equal(before, after):
                writers.add(commit)
                if not (isinstance(before, (dict, list)) and isinstance(after, (dict, list))):
                    replacing.add(commit)
        whole = exact | (around & writers)
        replacing |= whole & self.commits_setting(path)
        return Writers(sorted(writers), sorted(whole), sorted(writers - whole), sorted(replacing))

    def _values_at(self, path: str, ascending_commits: Iterable[int]) -> Iterator[Any]:
        segments = path.split(SEPARATOR)
        fold, position = self.new_fold(), 0
        for commit in ascending_commits:
            end = bisect_right(self._commits, commit)
            nearest = self._kept_positions[bisect_left(self._kept_positions, end) - 1] if end else 0
            if nearest > position:
                fold, position = self._fold_from(self._kept[nearest]), nearest
            self._advance(fold, position, end)
            position = end
            value = read(fold.state, segments)
            fold.freeze(value)
            yield value

    def _advance(self, fold: Fold, start: int, end: int) -> None:
        commits, rows, bundles = self._commits, self._rows, self._bundles
        due = start + self._rows_between_kept
        for position in range(start, end):
            commit = commits[position]
            # Never within a commit, whose merge rows must share one delta.
            if position >= due and commit != commits[position - 1]:
                self._keep(fold, position)
                due = position + self._rows_between_kept
            fold.apply(rows[position], bundles[commit], commit)

    def _keep(self, fold: Fold, position: int) -> None:
        value = fold.state.get(self._root, ABSENT)
        self._rows_between_kept = _MIN_ROWS_BETWEEN_KEPT + fold.freeze(value) // _SLOTS_COPIED_PER_ROW
        self._kept[position] = value
        insort(self._kept_positions, position)

    def _fold_from(self, value: Any) -> Fold:
        return Fold({} if value is ABSENT else {self._root: value}, self._padding)
