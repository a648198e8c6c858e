"""What a run knows of a commit beyond its log: the files that its step read, and where it was reused from."""

from dataclasses import dataclass

from prefect_agentcore._sources import shown
from prefect_agentcore.runs import Run, record_of


@dataclass(frozen=True)
class CommitSources:
    """The files are those that it opened, and then those that it watched."""

    files: tuple[str, ...] = ()
    reused_from: str | None = None


def sources_of(run: Run, commit: int) -> CommitSources:
    record = record_of(run).commits[commit]
    opened = sorted(shown(name) for name, digest in record.opened.items() if digest)
    return CommitSources(tuple(dict.fromkeys([*opened, *record.watched])), record.reused_from)
