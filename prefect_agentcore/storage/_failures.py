"""The one gate for a back end's exceptions. Their text names the key, and so the tenant: none passes."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prefect_agentcore._common import AgentcoreError, StorageError
from prefect_agentcore.storage._error_codes import is_safe_code

_ADVICE_BY_STATUS = {
    401: "Check the credentials.",
    403: "Check the credentials, and that they may read, write, delete and list objects.",
    404: "Check the bucket's name and the endpoint. Buckets are never created for you.",
}
_THROTTLING_ADVICE = "The service is throttling requests. Try again later."
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True)
class ErrorSummary:
    """What may be told of an exception. No field but `code` may hold text from a service."""

    name: str
    status: int | None = None
    advice: str = ""
    passing: bool = False
    """Whether another attempt may succeed, where the status alone does not say so."""
    throttling: bool = False
    """Whether the service asks for fewer requests, where the status alone does not say so."""
    code: str = ""
    """An error code that we do not know. It takes the name's place if it gives nothing away."""

    @property
    def throttled(self) -> bool:
        return self.throttling or self.status == 429

    @property
    def transient(self) -> bool:
        return self.passing or self.throttled or self.status in _TRANSIENT_STATUSES


def connection_failure(error: Exception) -> ErrorSummary:
    advice = "The connection failed or timed out. Check the endpoint and the network."
    return ErrorSummary(type(error).__name__, advice=advice, passing=True)


def system_failure(error: Exception) -> ErrorSummary:
    number = error.errno if isinstance(error, OSError) else None
    advice = f"{os.strerror(number)}." if number is not None and number in errno.errorcode else ""
    return ErrorSummary(type(error).__name__, advice=advice)


@contextmanager
def sanitised(
    store: str, operation: str, describe: Callable[[Exception], ErrorSummary], key: str = ""
) -> Iterator[None]:
    """Replace any exception that is not ours with a `StorageError` that has no link to it."""
    try:
        yield
    except AgentcoreError:
        raise
    except Exception as error:
        failure = describe(error)
    else:
        return
    status = f", HTTP {failure.status}" if failure.status else ""
    advice = failure.advice or _ADVICE_BY_STATUS.get(failure.status or 0, "")
    if failure.throttled:
        advice = _THROTTLING_ADVICE
    name = failure.code if is_safe_code(failure.code, key) else failure.name
    replacement = StorageError(
        f"The {store} store failed on {operation} ({name}{status}). {advice}".rstrip(),
        operation=operation,
        cause_name=name,
        status=failure.status,
    )
    try:
        raise replacement
    finally:
        # The caller's `with` is still handling the original, and `from None` would only hide it.
        replacement.__context__ = None
