"""The other files that a file's facts come from, such as those that an OpenAPI document refers to."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from prefect_agentcore.results._entries import Entry, own_files
from prefect_agentcore.results._file_digests import file_digest


def touched_files(entry: Entry, changed: Collection[str]) -> set[str]:
    """The files whose facts may differ, now that the files `changed` do."""
    changed = set(changed)
    dependents = {path for path, others in entry.dependencies.items() if not changed.isdisjoint(others)}
    return dependents | changed.intersection(own_files(entry))


class Dependencies:
    """Collects what extractors declare during one reading of an entry."""

    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir
        self._by_path: defaultdict[str, set[str]] = defaultdict(set)
        self.digests: dict[str, str] = {}

    def add(self, path: str, other: str) -> None:
        self._by_path[path].add(other)
        # The digest is taken before the extractor reads, so that an edit in between shows as a change later.
        if other not in self.digests:
            self.digests[other] = file_digest(os.path.join(self._workdir, other))

    def carry_over(self, entry: Entry, touched: Collection[str], digests: Mapping[str, str]) -> None:
        """Keep those of the files whose facts stand, which an extractor need not read again."""
        for path, others in entry.dependencies.items():
            if path not in touched:
                self._by_path[path].update(others)
                self.digests.update({other: digests[other] for other in others})

    def by_path(self) -> dict[str, tuple[str, ...]]:
        return {path: tuple(sorted(others)) for path, others in sorted(self._by_path.items())}
