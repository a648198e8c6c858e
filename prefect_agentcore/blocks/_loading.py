"""Loading a saved block."""

from typing import Any

from httpx import HTTPError
from prefect.blocks.core import Block

from prefect_agentcore._common import InvalidInputError


def load_saved(slug: str) -> Any:
    """The block that goes by a slug, in sync and async code alike."""
    try:
        return Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except (ValueError, HTTPError) as error:
        problem = (
            "the Prefect server did not answer" if isinstance(error, HTTPError) else "there is no such block"
        )
        raise InvalidInputError(f"Cannot load {slug!r}: {problem}. `prefect block ls` lists them.") from error
