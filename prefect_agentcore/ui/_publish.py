"""Publishing Prefect artifacts from a background thread, so that no step waits for the server."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.context import FlowRunContext, SettingsContext, TaskRunContext, get_settings_context
from prefect.logging import get_logger

import prefect_agentcore.ui._logs  # noqa: F401  (It keeps our hook out of the log.)

_MAX_CHARS = 1_000_000
_FLUSH_SECONDS = 30

_sender = ThreadPoolExecutor(1, thread_name_prefix="agentcore-publisher")
_last_client: list[tuple[object, SyncPrefectClient]] = []
_unsent: dict[tuple[UUID, str | None], Callable[[], str]] = {}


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
    identity = (flow_run_id, _allowed(key))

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


def flush() -> None:
    """Wait, for a bounded time, until everything published so far has been sent."""
    with suppress(TimeoutError, RuntimeError):
        _sender.submit(int).result(_FLUSH_SECONDS)


def _artifact(
    markdown: str, description: str, key: str | None, run: dict[str, UUID | None]
) -> ArtifactCreate:
    if len(markdown) > _MAX_CHARS:
        markdown = markdown[:_MAX_CHARS].rpartition("\n")[0] + "\n\n(The rest is too long to show.)"
    fields = {"type": "markdown", "data": markdown, "description": description, "key": _allowed(key)}
    return ArtifactCreate.model_validate(fields | run)


def _allowed(key: str | None) -> str | None:
    return re.sub("[^a-z0-9]+", "-", (key or "").lower()).strip("-")[:200] or None


def _enqueue(send: Callable[[SyncPrefectClient], object]) -> None:
    settings = get_settings_context()

    def attempt() -> None:
        try:
            send(_client_for(settings))
        except Exception as error:
            get_logger("agentcore").warning("Could not publish to the Prefect UI: %s.", type(error).__name__)

    with suppress(RuntimeError):  # The interpreter is exiting.
        _sender.submit(attempt)
    _flush_before_the_end(FlowRunContext.get())


def _flush_before_the_end(context: FlowRunContext | None) -> None:
    """Prefect's client cannot work while the interpreter exits, and a task runner may kill its workers."""
    if context is None or context.flow is None or context.detached:
        flush()
    elif agentcore_flush not in context.flow.on_completion_hooks:
        context.flow.on_completion(agentcore_flush)
        context.flow.on_failure(agentcore_flush)


def agentcore_flush(flow: object, flow_run: object, state: object) -> None:
    flush()


def _client_for(context: SettingsContext) -> SyncPrefectClient:
    """A client of our own, since the run's may be closed by now. Making one costs more than a request."""
    if _last_client and _last_client[0][0] != context.settings.api:
        _last_client.pop()[1].__exit__(None, None, None)
    if not _last_client:
        with SettingsContext(profile=context.profile, settings=context.settings):
            _last_client.append((context.settings.api, get_client(sync_client=True).__enter__()))
    return _last_client[0][1]
