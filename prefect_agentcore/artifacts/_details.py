"""What the caller of a put says about the artifact, and the checks on it."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Required, TypedDict

from prefect_agentcore._common import InvalidArtifactError
from prefect_agentcore.artifacts._tickets import Origin, RefLike, Ticket

# It travels as the Content-Type header.
_MEDIA_TYPE = re.compile("[!-~]([ -~]*[!-~])?")


class Details(TypedDict, total=False):
    """The keyword arguments that every kind of put takes. `ArtifactBox.put` describes them."""

    kind: Required[str]
    media_type: str | None
    label: str | None
    expires_at: datetime | float | None
    parents: Iterable[RefLike]
    origin: Origin | None


def check_details(details: Details) -> None:
    if unknown := sorted(details.keys() - Details.__annotations__.keys()):
        known = ", ".join(Details.__annotations__)
        raise TypeError(f"A put takes no argument {unknown[0]!r}. It takes {known}.")
    kind, media_type, origin = details.get("kind"), details.get("media_type"), details.get("origin")
    if not isinstance(kind, str) or not kind.strip():
        raise InvalidArtifactError("kind must say what the artifact is, such as 'report'.")
    if media_type is not None and not (isinstance(media_type, str) and _MEDIA_TYPE.fullmatch(media_type)):
        raise InvalidArtifactError("media_type must be one line of ASCII, such as 'text/markdown'.")
    if not isinstance(details.get("label"), str | None):
        raise InvalidArtifactError("label must be a string.")
    if origin is not None and not (
        isinstance(origin, Origin) and all(isinstance(part, str | None) for part in vars(origin).values())
    ):
        raise InvalidArtifactError("origin must be an Origin whose run_id and tool_call_id are strings.")
    parents = details.get("parents") or ()
    if isinstance(parents, str | Mapping | Ticket) or not isinstance(parents, Iterable):
        raise InvalidArtifactError("parents must be a list of refs or tickets, even if there is only one.")
