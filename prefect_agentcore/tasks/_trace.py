"""Tasks that question a commit log, and publish the answer."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from prefect_agentcore.tasks._log_sources import LogSource, LogStore, LogTask, open_log
from prefect_agentcore.trace import (
    DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_NODES,
    BackwardSlice,
    CommitLog,
    EdgeBasis,
    FoldedState,
    ForwardSlice,
    Inquiry,
    Key,
    Provenance,
    format_key,
    path_of,
)
from prefect_agentcore.ui import (
    backward_markdown,
    escape,
    flush,
    forward_markdown,
    provenance_markdown,
    publish,
    state_markdown,
    value_markdown,
)

P = ParamSpec("P")
R = TypeVar("R")


def _log_task(function: Callable[P, R]) -> Task[P, R]:
    # A cache key would hash the whole log, and go stale when it is a file or a run that has since grown.
    return LogTask(function, cache_policy=NO_CACHE, persist_result=False)


@_log_task
def fold_trace(
    log: LogSource, at: int | None = None, *, store: LogStore = None, scope: Mapping[str, str] | None = None
) -> FoldedState:
    """Replay a log, and publish its state as a table.

    Args:
        log: A `CommitLog`, a list of bundles, a snapshot, a file's path, a ticket or its ref, or a run's id.
        at: The last commit to replay. By default, all.
        store: Where the run or the ticket is kept: a store block, its slug, a folder or a URL. For a
            ticket, also a box such as `ctx.artifacts`.
        scope: The ticket's `conversation`, and its `tenant` and `principal` if it has them. By default,
            that of the run which made the ticket.
    """
    folded = open_log(log, store, scope).state_at(at)
    _show(state_markdown(folded), "The replayed state")
    return folded


@_log_task
def trace_value(
    log: LogSource,
    key: Key,
    at: int | None = None,
    *,
    store: LogStore = None,
    scope: Mapping[str, str] | None = None,
) -> Any:
    """Give and publish the value that a log's commits give a key, or `ABSENT`.

    `key` is typed as on the command line (`findings[5]`), or is a list of segments. The other arguments
    are those of `fold_trace`.
    """
    opened = open_log(log, store, scope)
    path = _path(opened, key, at)
    value = opened.value_at(path, at)
    _show(value_markdown(path, value, at), f"The value of {format_key(path)}")
    return value


@_log_task
def trace_provenance(
    log: LogSource,
    key: Key,
    at: int | None = None,
    *,
    store: LogStore = None,
    scope: Mapping[str, str] | None = None,
) -> Provenance:
    """Say which step each element of a list came from, and publish a table. See `trace_value`."""
    opened = open_log(log, store, scope)
    provenance = opened.provenance(_path(opened, key, at), at)
    _show(provenance_markdown(provenance), f"The elements of {format_key(provenance.key)}")
    return provenance


@_log_task
def slice_backward(
    log: LogSource,
    key: Key,
    before: int | None = None,
    max_depth: int = DEFAULT_MAX_DEPTH,
    max_nodes: int = DEFAULT_MAX_NODES,
    edge_attribution: EdgeBasis = "per-write",
    *,
    store: LogStore = None,
    scope: Mapping[str, str] | None = None,
) -> BackwardSlice:
    """Say what a value came from, and publish a graph. See `trace_value` and `CommitLog.slice_backward`."""
    opened = open_log(log, store, scope)
    path = _path(opened, key, None if before is None else before - 1)
    causes = opened.slice_backward(path, before, max_depth, max_nodes, edge_attribution)
    _show(backward_markdown(causes), f"The causes of {format_key(path)}")
    return causes


@_log_task
def slice_forward(
    log: LogSource,
    key: Key,
    before: int | None = None,
    max_depth: int = DEFAULT_MAX_DEPTH,
    max_nodes: int = DEFAULT_MAX_NODES,
    *,
    store: LogStore = None,
    scope: Mapping[str, str] | None = None,
) -> ForwardSlice:
    """Say what a value fed, and publish a graph. See `trace_value` and `CommitLog.slice_forward`."""
    opened = open_log(log, store, scope)
    path = _path(opened, key, None if before is None else before - 1)
    fed = opened.slice_forward(path, before, max_depth, max_nodes)
    _show(forward_markdown(fed), f"The impact of {format_key(path)}")
    return fed


def _path(log: CommitLog, key: Key, at: int | None) -> str:
    return Inquiry(log).path_typed_as(key, at) if isinstance(key, str) else path_of(key)


def _show(markdown: str, description: str) -> None:
    publish(markdown, description=escape(description))
    flush()  # The artifact is half of what these tasks are for, so it is there when they end.
