"""The secrets that a stored request must not hold."""

import os
import re

from prefect_agentcore._common import Secrets

_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$")
_MIN_SECRET_CHARS = 8


def with_environment(secrets: Secrets) -> Secrets:
    """`secrets`, and the values of the environment variables that are named like one.

    Messages lose only what is known to be secret: masking by shape would rewrite the code in them.
    """
    values = set(secrets.values)
    for name in os.environ:
        if _SECRET_VARIABLE.search(name) and len(os.environ[name]) >= _MIN_SECRET_CHARS:
            values.add(os.environ[name])
    return Secrets(tuple(sorted(values, key=lambda value: (-len(value), value))))
