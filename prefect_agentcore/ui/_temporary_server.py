"""Prefect's temporary server records task runs a little late, and ends with the process.

Ended too soon, it loses them and prints a long traceback. So a run waits for its last task to be recorded.
"""

import time
from collections import deque
from contextlib import suppress
from uuid import UUID

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

_MAX_SECONDS = 15
_last_ended: deque[UUID] = deque(maxlen=1)


def note_ended(task_run_id: UUID) -> UUID:
    _last_ended.append(task_run_id)
    return task_run_id


def wait_until_recorded() -> None:
    if get_current_settings().api.url or not _last_ended:
        return
    task_run_id, deadline = _last_ended[0], time.monotonic() + _MAX_SECONDS
    with suppress(HTTPError), get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(task_run_id).state) and state.is_final():
                    return
            time.sleep(0.2)
