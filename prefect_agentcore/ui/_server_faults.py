"""Telling that the Prefect server is away or failing."""

from contextlib import suppress

import httpx


def is_server_fault(error: BaseException) -> bool:
    """Whether a request of Prefect's client got no answer, or one that says to come back later."""
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        return (status >= 500 or status in (408, 429)) and _is_prefects(error)
    return isinstance(error, httpx.TransportError) and _is_prefects(error)


def _is_prefects(error: httpx.HTTPError) -> bool:
    with suppress(RuntimeError):  # An error that was made by hand has no request.
        return "x-prefect-api-version" in error.request.headers
    return False
