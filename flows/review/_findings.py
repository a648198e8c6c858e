"""Findings travel between steps as facts."""

from collections.abc import Sequence

from prefect_agentcore.results import Fact


def finding(
    kind: str, subject: str, path: str, line: int, message: str, members: Sequence[str] = (), **attrs: str
) -> Fact:
    # Kind, name and path identify a fact, so the line keeps two findings in one file apart.
    attrs = {"subject": subject, "line": str(line), "message": message, **attrs}
    given = {key: value for key, value in attrs.items() if value}
    return Fact(kind=kind, name=f"{subject}:{line}", path=path, members=tuple(members), attrs=given)
