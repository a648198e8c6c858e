"""Publishing Prefect artifacts from a background thread, so that no step waits for the server."""

import re
import threading
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import FlowRunContext, SettingsContext, TaskRunContext, get_settings_context
from prefect.logging import get_logger

_MAX_CHARS = 1_000_000
_FLUSH_SECONDS = 30
_logger = get_logger("agentcore")


@dataclass(frozen=True)
class _Pending:
    artifact: ArtifactCreate
    settings: SettingsContext


_lock = threading.Lock()
_queue: deque[_Pending] = deque()
_worker: threading.Thread | None = None


def publish(markdown: str, *, description: str, key: str | None = None) -> None:
    """Attach Markdown to the current task or flow run. Outside a run it does nothing; a failure only warns.

    `markdown` and `description` must be escaped already. `key` is reduced to what Prefect allows.
    """
    global _worker
    task, flow = TaskRunContext.get(), FlowRunContext.get()
    if task is not None:
        flow_run_id = task.task_run.flow_run_id
    elif flow is not None and flow.flow_run is not None:
        flow_run_id = flow.flow_run.id
    else:
        return
    if len(markdown) > _MAX_CHARS:
        markdown = markdown[:_MAX_CHARS].rpartition("\n")[0] + "\n\n(The rest is too long to show.)"
    artifact = ArtifactCreate(
        type="markdown",
        data=markdown,
        description=description,
        key=re.sub("[^a-z0-9]+", "-", (key or "").lower()).strip("-")[:200] or None,
        flow_run_id=flow_run_id,
        task_run_id=task.task_run.id if task else None,
    )
    with _lock:
        _queue.append(_Pending(artifact, get_settings_context()))
        if _worker is None:
            # Not a daemon: the process sends what is queued before it exits.
            _worker = threading.Thread(target=_drain, name="agentcore-publisher", daemon=False)
            _worker.start()


def flush() -> None:
    """Wait, for a bounded time, until everything published so far has been sent."""
    if worker := _worker:
        worker.join(_FLUSH_SECONDS)


def _drain() -> None:
    clients: dict[str | None, SyncPrefectClient] = {}
    with ExitStack() as stack:
        while pending := _next_or_retire():
            url = pending.settings.settings.api.url
            try:
                if url not in clients:
                    # The run's own client may be closed by now.
                    with SettingsContext(
                        profile=pending.settings.profile, settings=pending.settings.settings
                    ):
                        clients[url] = stack.enter_context(get_client(sync_client=True))
                clients[url].create_artifact(pending.artifact)
            except Exception as error:
                _logger.warning("Could not publish to the Prefect UI: %s.", type(error).__name__)


def _next_or_retire() -> _Pending | None:
    global _worker
    with _lock:
        if _queue:
            return _queue.popleft()
        _worker = None
        return None
