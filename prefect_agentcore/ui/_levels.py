"""How much of a run is published."""

from collections.abc import Iterable
from typing import get_args

from prefect.client.base import ServerType, determine_server_type

from prefect_agentcore.runs import Publish


def publish_level(declared: Iterable[Publish | None]) -> Publish:
    """The strictest that a pipeline, or one nested in it, asks for.

    Args:
        declared: The outermost pipeline's first. Prefect Cloud is a third party, so it gets a run's data
            only if that one says so.
    """
    outermost, *nested = declared
    if outermost is None:
        outermost = "summary" if determine_server_type() == ServerType.CLOUD else "full"
    levels: list[Publish] = [outermost, *filter(None, nested)]
    return max(levels, key=get_args(Publish).index)
