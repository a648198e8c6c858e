"""A step's `rate_limit`, which is one of Prefect's global concurrency limits."""

import shlex

from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound

from prefect_agentcore._common import InvalidInputError


def check_rate_limit(name: str, step: str) -> None:
    """Prefect itself would only warn of a limit that is missing, and let every call through."""
    with get_client(sync_client=True) as client:
        try:
            limit = client.read_global_concurrency_limit_by_name(name)
        except ObjectNotFound:
            limit = None
    problem = f"Step {step!r} has rate_limit={name!r}, and Prefect"
    if limit is None:
        raise InvalidInputError(
            f"{problem} has no global limit of that name. For 5 calls a second:\n"
            f"prefect gcl create {shlex.quote(name)} --limit 5 --slot-decay-per-second 5"
        )
    if not limit.slot_decay_per_second:
        raise InvalidInputError(
            f"{problem}'s limit of that name has no rate. For 5 calls a second:\n"
            f"prefect gcl update {shlex.quote(name)} --slot-decay-per-second 5"
        )
