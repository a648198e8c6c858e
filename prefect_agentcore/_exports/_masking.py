"""Keeping secrets out of an export, which is made to be committed.

A run's record holds no secret parameter. But a tool may have read a key, and its result is stored as it is.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from prefect_agentcore._common import Secrets
from prefect_agentcore.agents import STREAM, with_environment
from prefect_agentcore.permissions import find_credentials


def without_secrets(export: dict[str, Any], warn: Callable[[str], None]) -> Any:
    """The export's JSON, without the secrets of the environment or anything that is plainly a credential."""
    plain = {found for text in _texts(export) for found in find_credentials(text)}
    known = with_environment(Secrets(tuple(plain)))
    text = json.dumps(export)
    secrets = Secrets(tuple(value for value in known.values if Secrets((value,)).occur_in_json(text)))
    if not secrets.values:
        return export
    warn(f"{len(secrets.values)} secret(s) are masked. A replay gives steps the mask in their place.")
    for step in export.get("steps", ()):
        for call in step.get("calls", ()):
            # A stream's events are compressed, and may cut a secret in two.
            if (
                isinstance(call["answer"], dict)
                and STREAM in call["answer"]
                and secrets.occur_in(call["answer"])
            ):
                warn("A streamed answer holds a secret, so it is left out, and its replay will fail.")
                call["answer"] = None
    return secrets.mask_json(export)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
