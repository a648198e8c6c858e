"""Which of a run's events have been sent, so that no later turn sends one again."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from prefect_agentcore._common import digest, encode
from prefect_agentcore.runs._folder import Folder

_FOLDER = "announced"


@dataclass(frozen=True, kw_only=True)
class Announcement:
    """The events that were sent together."""

    events: tuple[str, ...] = ()


def read_announced(folder: Folder) -> set[str]:
    return {event for document in folder.read_all(Announcement, _FOLDER) for event in document.events}


def store_announced(folder: Folder, events: Iterable[str]) -> None:
    document = Announcement(events=tuple(sorted(events)))
    folder.bucket.write(folder.key(f"{_FOLDER}/{digest(document)}.json"), encode(document))
