"""Questions as people put them: with typed keys and step names, and with the initial state counted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from prefect_agentcore._common import InvalidInputError, first_names
from prefect_agentcore.trace._backward import BackwardSlice, BackwardWalk
from prefect_agentcore.trace._bundles import Commit, stage_of
from prefect_agentcore.trace._forward import ForwardSlice, ForwardWalk
from prefect_agentcore.trace._index import SkippedEntry
from prefect_agentcore.trace._log import CommitLog, contents_of
from prefect_agentcore.trace._paths import list_index, read, relate, root_of
from prefect_agentcore.trace._provenance import Birth, ListOrigins
from prefect_agentcore.trace._slices import Budget, describe_cut
from prefect_agentcore.trace._typed_keys import format_key, parse_key
from prefect_agentcore.trace._values import ABSENT, SEPARATOR, detach

_MAX_NAMES_LISTED = 10
_FROM_THE_END = re.compile(r"-[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Explanation:
    """Why a key has its value."""

    value: Any
    birth: Birth | None
    """Of the innermost list element that the key names or lies in."""
    births: tuple[Birth, ...]
    """Of the value's elements, when it is a list."""
    causes: BackwardSlice
    verbs: dict[str, str]
    """How each root of `causes` wrote the key, by `runtime_stage_id`."""
    notes: tuple[str, ...]


class Inquiry:
    """Puts people's questions to one log."""

    def __init__(self, log: CommitLog) -> None:
        self._log = contents_of(log)
        self._index = self._log.index_over_initial_state
        self._reads = self._log.reads

    @property
    def skipped(self) -> list[SkippedEntry]:
        return self._index.skipped

    def commit_named(self, name: str) -> int:
        """The last commit of an execution or of a step, or a commit given by its number."""
        skipped = {entry.index for entry in self.skipped}
        stages = {c: stage_of(bundle) for c, bundle in enumerate(self._index.bundles) if c not in skipped}
        for field in range(3):
            if commits := [commit for commit, names in stages.items() if names[field] == name]:
                return commits[-1]
        number = -1 if name == "-1" else list_index(name)
        if number is not None and number <= self._index.last:
            return number
        if number is not None:
            raise InvalidInputError(
                f"There is no commit {name}: the log has {len(self._log.entries):,}, counted from 0."
            )
        known = dict.fromkeys(label for names in stages.values() for label in names[:2] if label)
        raise InvalidInputError(
            f"No step {name!r} has a commit. {_suggest(name, {n: n for n in known}, 'Steps')}"
        )

    def path_typed_as(self, text: str, at: int | None = None) -> str:
        """The longest top-level name that fits is taken whole, dots and all. `[-1]` counts back at `at`."""
        roots = {*self._index.roots}
        if root_of(text) in roots or SEPARATOR in text:
            return text
        prefixes = [root for root in roots if text.startswith((f"{root}.", f"{root}[")) and root]
        if prefixes:
            root = max(prefixes, key=len)
            segments = [root, *parse_key("_" * len(root) + text[len(root) :])[1:]]
        else:
            segments = parse_key(text)
        for depth, segment in enumerate(segments):
            if depth and _FROM_THE_END.fullmatch(segment):
                items = self._value(SEPARATOR.join(segments[:depth]), at)
                if isinstance(items, list) and len(items) + int(segment) >= 0:
                    segments[depth] = str(len(items) + int(segment))
        return SEPARATOR.join(segments)

    def known_path(self, text: str, at: int | None = None) -> str:
        """The path of a typed key that the log knows. For any other, an error that offers near names."""
        path = self.path_typed_as(text, at)
        if self._writers(path) or self._value(path) is not ABSENT:
            return path
        if any(relate(read_path, path) in ("exact", "inside") for read_path in self._reads.paths):
            return path
        raise InvalidInputError(f"There is no key {format_key(path)}. {self._what_there_is(path)}")

    def explain(self, path: str, budget: Budget) -> Explanation:
        value = detach(self._value(path))
        birth = self._birth_around(path)
        writers = list(self._index.live_writers(path, len(self._log.entries)))
        history = self._index.history(path, self._index.last)
        # A list that is replaced bears every element anew, even one that equals the element before it.
        if (
            birth
            and writers
            and birth.commit_idx > writers[0]
            and history.related_rows(path, birth.commit_idx)
        ):
            writers = [birth.commit_idx]
        causes = BackwardWalk(self._index, self._reads, budget, "per-write").from_writers(path, writers, None)
        verbs = {
            self._commit(commit).runtime_stage_id: history.deciding_rows(path, commit)[-1]["verb"]
            for commit in reversed(writers)
        }
        births = ListOrigins(self._index, path, self._index.last).provenance().births
        return Explanation(value, birth, births, causes, verbs, tuple(self._doubts(path, writers, causes)))

    def impact(self, path: str, at: int | None, budget: Budget) -> ForwardSlice:
        walk = ForwardWalk(self._index, self._reads, budget)
        return walk.from_key(path, None if at is None else at + 1, seen_by=at)

    def _value(self, path: str, at: int | None = None) -> Any:
        through = self._log.through(at)
        return self._index.history(path, through).value_at(path, through)

    def _writers(self, path: str) -> list[int]:
        return self._index.history(path, self._index.last).writers(path).all

    def _commit(self, commit: int) -> Commit:
        return Commit(commit, *stage_of(self._index.bundles[commit]))

    def _birth_around(self, path: str) -> Birth | None:
        segments = path.split(SEPARATOR)
        for depth in reversed(range(1, len(segments))):
            around = SEPARATOR.join(segments[:depth])
            position = list_index(segments[depth])
            if position is not None and isinstance(self._value(around), list):
                return ListOrigins(self._index, around, self._index.last).birth(position)
        return None

    def _doubts(self, path: str, writers: list[int], causes: BackwardSlice) -> Iterable[str]:
        history = self._index.history(path, self._index.last)
        rewrite = max(history.commits_setting(path), default=-1)
        if rewrite > max(writers, default=-1):
            step = self._commit(rewrite).runtime_stage_id
            yield f"{step} (commit {rewrite}) later replaced what is around this key, leaving it the same."
        if self._index.visibility is None and writers and isinstance(self._value(path), dict):
            earlier = history.writers(path)
            if len(earlier.all) > 1 and writers[0] not in earlier.replacing:
                yield "That write changed only a part of the value. Ask about a key inside it for the rest."
        if any(relate(redacted, path) for redacted in self._index.first_redactions):
            yield "Some of what was written here was redacted before it was recorded."
        if writers and self._reads.unrecorded and not causes.nodes[-1].parent_edges:
            yield "No reads were recorded, so what a value came from may not be seen."
        if causes.truncated:
            yield describe_cut(causes.truncated)

    def _what_there_is(self, path: str) -> str:
        root, *below = segments = path.split(SEPARATOR)
        if root not in self._index.roots:
            return _suggest(root, {name: format_key(name) for name in self._index.roots}, "Keys")
        value, depth = self._value(root), 1
        while depth <= len(below):
            child = read(value, [segments[depth]])
            if child is ABSENT:
                break
            value, depth = child, depth + 1
        parent = SEPARATOR.join(segments[:depth])
        if isinstance(value, dict) and below:
            spellings = {name: format_key(parent + SEPARATOR + name) for name in value}
            return _suggest(".".join(segments[depth:]), spellings, f"Keys in {format_key(parent)}")
        if isinstance(value, list):
            return f"{format_key(parent)} is a list of {len(value):,}, counted from 0."
        return f"{format_key(parent)} has {'no value' if value is ABSENT else 'nothing inside it'}."


def _suggest(typed: str, spellings: dict[str, str], plural: str) -> str:
    nested = [name for name in spellings if name.endswith(f"/{typed}") or name.casefold() == typed.casefold()]
    if near := list(dict.fromkeys([*nested, *get_close_matches(typed, spellings)]))[:3]:
        return f"Did you mean {' or '.join(spellings[name] for name in near)}?"
    listed = first_names(spellings.values(), _MAX_NAMES_LISTED) or "none"
    return f"{plural}: {listed}."
