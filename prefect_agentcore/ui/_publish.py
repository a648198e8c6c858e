"""Publishing a task's artifacts, so that they have reached the server when their flow run ends.

One background thread sends them in order. A pipeline's steps do not wait for it, since the pipeline waits
once, at its end. In any other flow the caller waits: Prefect tells of a run's end only through the hooks
of the flow, which belong to the user, and its client cannot work while the interpreter exits.
"""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.context import FlowRunContext, SettingsContext, TaskRunContext, get_settings_context
from prefect.logging import get_logger

_MAX_CHARS = 1_000_000
_FLUSH_SECONDS = 30

_last_client: list[tuple[object, SyncPrefectClient]] = []
_unsent: dict[tuple[UUID, str | None], Callable[[], str]] = {}
_in_background: ContextVar[bool] = ContextVar("agentcore_publishing_in_background", default=False)
_overdue: list[Future[int]] = []
"""The place in the queue that the last wait gave up on."""


def publish(markdown: str, *, description: str, key: str | None = None) -> None:
    """Attach Markdown to the current task or flow run. Outside a run it does nothing; a failure only warns.

    `markdown` and `description` must be escaped already. `key` is reduced to what Prefect allows.
    """
    task, flow = TaskRunContext.get(), FlowRunContext.get()
    if task is not None:
        run = {"flow_run_id": task.task_run.flow_run_id, "task_run_id": task.task_run.id}
    elif flow is not None and flow.flow_run is not None:
        run = {"flow_run_id": flow.flow_run.id}
    else:
        return
    _enqueue(lambda client: client.create_artifact(_artifact(markdown, description, key, run)))


def keep_current(render: Callable[[], str], *, description: str, key: str, flow_run_id: UUID) -> None:
    """Keep one artifact of a flow run up to date. Of the updates that are queued, only the last is sent."""
    identity = (flow_run_id, allowed_key(key))

    def send(client: SyncPrefectClient) -> None:
        if (newest := _unsent.pop(identity, None)) is None:
            return
        artifact = _artifact(newest(), description, key, {"flow_run_id": flow_run_id})
        same = {"key": {"any_": [artifact.key]}, "flow_run_id": {"any_": [flow_run_id]}}
        if existing := client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(same), limit=1):
            client.update_artifact(existing[0].id, ArtifactUpdate(data=artifact.data))
        else:
            client.create_artifact(artifact)

    _unsent[identity] = render
    _enqueue(send)


@contextmanager
def publishing_in_background() -> Iterator[None]:
    """Let the current flow run's tasks publish without waiting, and wait for all of it on leaving."""
    token = _in_background.set(True)
    try:
        yield
    finally:
        _in_background.reset(token)
        flush()


def flush() -> None:
    """Wait, for a bounded time, until everything published so far has been sent."""
    try:
        end_of_queue = _sender(os.getpid()).submit(int)
    except RuntimeError:  # The interpreter is exiting.
        return
    try:
        end_of_queue.result(_FLUSH_SECONDS)
    except TimeoutError:
        _overdue[:] = [end_of_queue]


@cache
def _sender(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    _last_client.clear()
    return ThreadPoolExecutor(1, thread_name_prefix="agentcore-publisher")


def _artifact(
    markdown: str, description: str, key: str | None, run: dict[str, UUID | None]
) -> ArtifactCreate:
    if len(markdown) > _MAX_CHARS:
        markdown = markdown[:_MAX_CHARS].rpartition("\n")[0] + "\n\n(The rest is too long to show.)"
    fields = {"type": "markdown", "data": markdown, "description": description, "key": allowed_key(key)}
    return ArtifactCreate.model_validate(fields | run)


def report_key(flow_name: str) -> str | None:
    return allowed_key(f"{flow_name}-summary")


def card_key(flow_name: str, step_path: str) -> str | None:
    """The UI shows it as a card's title, and lists the cards of all runs under it."""
    return allowed_key(f"{flow_name}-step-{step_path}")


def allowed_key(key: str | None) -> str | None:
    return re.sub("[^a-z0-9]+", "-", (key or "").lower()).strip("-")[:200] or None


def _enqueue(send: Callable[[SyncPrefectClient], object]) -> None:
    settings = get_settings_context()

    def attempt() -> None:
        try:
            send(_client_for(settings))
        except Exception as error:
            get_logger("agentcore").warning("Could not publish to the Prefect UI: %s.", type(error).__name__)

    with suppress(RuntimeError):  # The interpreter is exiting.
        _sender(os.getpid()).submit(attempt)
    # A server that has stopped answering must not cost every task the whole wait.
    is_stuck = any(not place.done() for place in _overdue)
    if not (_in_background.get() or is_stuck):  # A task in another process has no such context, and waits.
        flush()


def _client_for(context: SettingsContext) -> SyncPrefectClient:
    """A client of our own, since the run's may be closed by now. Making one costs more than a request."""
    if _last_client and _last_client[0][0] != context.settings.api:
        _last_client.pop()[1].__exit__(None, None, None)
    if not _last_client:
        with SettingsContext(profile=context.profile, settings=context.settings):
            _last_client.append((context.settings.api, get_client(sync_client=True).__enter__()))
    return _last_client[0][1]
