"""Prefect's temporary server, which a run starts when no other is set, and which ends with the process."""

import time
from collections import deque
from contextlib import suppress
from uuid import UUID

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

_MAX_SECONDS = 15
_STARTUP_SECONDS = 300
_last_ended: deque[UUID] = deque(maxlen=1)


def prepare_temporary_server() -> None:
    """Change two of Prefect's defaults for it. No code of ours runs between a flow's call and its start.

    Its first start makes a database, and may outlast the default time-out. Its telemetry service writes to
    that database meanwhile, and prints a traceback when it cannot.
    """
    settings = get_current_settings()
    if settings.api.url:
        return
    server = settings.server
    if "startup_timeout_seconds" not in server.ephemeral.model_fields_set:
        server.ephemeral.startup_timeout_seconds = _STARTUP_SECONDS
    if "analytics_enabled" not in server.model_fields_set:
        server.analytics_enabled = False


def note_ended(task_run_id: UUID) -> UUID:
    _last_ended.append(task_run_id)
    return task_run_id


def wait_until_recorded() -> None:
    """It records task runs a little late. Ended too soon, it loses them and prints a long traceback."""
    if get_current_settings().api.url or not _last_ended:
        return
    task_run_id, deadline = _last_ended[0], time.monotonic() + _MAX_SECONDS
    with suppress(HTTPError), get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(task_run_id).state) and state.is_final():
                    return
            time.sleep(0.2)
