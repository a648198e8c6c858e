"""The ways to hand a commit log to a task."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar
from uuid import UUID

from prefect import Task

from prefect_agentcore._common import InvalidInputError, decode_text
from prefect_agentcore._locations import Store, open_run, resolve_shelf
from prefect_agentcore.artifacts import ArtifactBox, Ticket, ref_of
from prefect_agentcore.trace import MAX_LOG_BYTES, CommitLog, checked_log, names_a_file, parse_log

P = ParamSpec("P")
R = TypeVar("R")

LogSource: TypeAlias = CommitLog | Sequence[Any] | Mapping[str, Any] | os.PathLike[str] | Ticket | UUID | str
LogStore: TypeAlias = "Store | ArtifactBox"


class _Sealed:
    """Prefect walks every list and dict among a task's parameters, but does not look into a plain object."""

    def __init__(self, source: LogSource) -> None:
        self.source = source


class LogTask(Task[P, R]):
    """A task whose first parameter, `log`, may be far too large for Prefect to walk."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _seal_log(args, kwargs)
        return super().__call__(*args, **kwargs)

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _seal_log(args, kwargs)
        return super().submit(*args, **kwargs)

    def with_options(self, **options: Any) -> "LogTask[P, R]":
        task: Any = super().with_options(**options)
        task.__class__ = LogTask  # Prefect always builds a plain Task.
        return task  # type: ignore[no-any-return]


def _seal_log(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if args and isinstance(args[0], (list, tuple, dict)):
        return (_Sealed(args[0]), *args[1:]), kwargs
    if isinstance(kwargs.get("log"), (list, tuple, dict)):
        return args, {**kwargs, "log": _Sealed(kwargs["log"])}
    return args, kwargs


def open_log(source: LogSource | _Sealed, store: LogStore, scope: Mapping[str, str] | None) -> CommitLog:
    if isinstance(source, _Sealed):
        source = source.source
    if isinstance(source, CommitLog):
        return source
    if ref := ref_of(source):
        return _redeem(ref, _box_for(source, store, scope))
    if isinstance(source, os.PathLike) or (isinstance(source, str) and names_a_file(source)):
        return CommitLog.load(os.fspath(source))
    if isinstance(source, (str, UUID)):
        if isinstance(store, ArtifactBox):
            raise InvalidInputError(f"{source!r} is not a ticket's ref, and a box holds nothing else.")
        return open_run(source, store).log
    if isinstance(source, Mapping):
        return CommitLog.from_snapshot(source)
    if isinstance(source, (list, tuple)):
        return CommitLog(source)
    raise InvalidInputError(
        f"Cannot read a log from a {type(source).__name__}. "
        "Give a CommitLog, a list of bundles, a snapshot, a path, a ticket or a run's id."
    )


def _box_for(ticket: object, store: LogStore, scope: Mapping[str, str] | None) -> ArtifactBox:
    if isinstance(store, ArtifactBox):
        return store
    if scope is None and (run_id := _run_that_made(ticket)):
        return open_run(run_id, store).artifacts
    scope = scope or {}
    if not isinstance(scope, Mapping):
        raise InvalidInputError(f"A scope is a mapping, such as {{'tenant': 'acme'}}, not {scope!r:.80}.")
    if unknown := set(scope) - {"tenant", "principal", "conversation"}:
        raise InvalidInputError(
            f"A scope has a tenant, a principal and a conversation, not {min(unknown)!r}."
        )
    return resolve_shelf(store).scope(
        tenant=scope.get("tenant"), principal=scope.get("principal"), conversation=scope.get("conversation")
    )


def _run_that_made(ticket: object) -> str | None:
    if isinstance(ticket, Ticket):
        return ticket.origin.run_id if ticket.origin else None
    match ticket:
        case {"origin": {"run_id": str(run_id)}}:  # A ticket that was kept in state.
            return run_id
    return None


def _redeem(ref: str, box: ArtifactBox) -> CommitLog:
    ticket = box.head(ref)
    if ticket is not None and ticket.bytes > MAX_LOG_BYTES:
        raise InvalidInputError(f"Artifact {ref} is larger than the limit of {MAX_LOG_BYTES:,} bytes.")
    artifact = box.get(ref)
    if artifact is None:
        raise InvalidInputError(f"There is no artifact {ref} in this scope. Check `store` and `scope`.")
    data = artifact.data
    if isinstance(data, bytes):
        data = decode_text(data, ref)
    if isinstance(data, str):
        return parse_log(data.removeprefix("\ufeff"), ref)
    return checked_log(data, ref)
