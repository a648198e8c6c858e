"""Keeping secrets out of an export, which is made to be committed.

A run's record holds no secret parameter. But a tool may have read a key, and its result is stored as it is.
"""

import json
from collections.abc import Callable
from typing import Any

from prefect_agentcore._common import Secrets
from prefect_agentcore.agents import STREAM, with_environment
from prefect_agentcore.permissions import find_credentials


def without_secrets(export: dict[str, Any], warn: Callable[[str], None]) -> Any:
    """The export's JSON, without the secrets of the environment or anything that is plainly a credential."""
    known = with_environment(Secrets(tuple(find_credentials(export))))
    text = json.dumps(export)
    secrets = Secrets(tuple(value for value in known.values if Secrets((value,)).occur_in_json(text)))
    if not secrets.values:
        return export
    warn(f"{len(secrets.values)} secret(s) are masked. One that does not look like a secret is not.")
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
