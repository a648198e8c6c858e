"""Whose fault an error is. Only a step's own is its failure."""

import errno
from collections.abc import Callable, Iterator

from prefect_agentcore._common import StorageError

LOST_WORKER = "The worker process that ran the step was lost."
"""A note for the error that says so. A step that breaks a pool of its own raises the same class."""

_EXHAUSTED = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.ENOBUFS})
_MAX_LINKED_ERRORS = 1000


def outside_cause(
    error: BaseException, is_server_fault: Callable[[BaseException], bool]
) -> BaseException | None:
    """The fault of the store, the machine or the orchestrator's server that led to `error`, if one did.

    An SDK wraps such a fault in an error of its own, so all that is linked to it is searched.
    """
    for linked in linked_errors(error):
        if isinstance(linked, StorageError) or _is_the_machines(linked) or is_server_fault(linked):
            return linked
    return None


def linked_errors(error: BaseException) -> Iterator[BaseException]:
    """The error, its causes, the errors that were being handled when it was raised, and its members."""
    pending = [error]
    seen: set[int] = set()
    while pending and len(seen) < _MAX_LINKED_ERRORS:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            pending += filter(None, (current.__context__, current.__cause__))
            if isinstance(current, BaseExceptionGroup):
                pending += current.exceptions


def _is_the_machines(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in _EXHAUSTED
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return True
    return LOST_WORKER in getattr(error, "__notes__", ())
