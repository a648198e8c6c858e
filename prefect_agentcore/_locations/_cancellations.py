"""A suspended run has no process to note that it was cancelled, so only the Prefect server knows."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from prefect_agentcore._settings import api_url
from prefect_agentcore.runs import Overview

_TIMEOUT_SECONDS = 2


def with_cancellations(overviews: Sequence[Overview]) -> list[Overview]:
    """The runs, with each one stopped that was cancelled while it was suspended. With no server, as given."""
    suspended = [each.turn.claim.flow_run_id for each in overviews if each.is_suspended]
    cancelled: set[str] = set()
    if suspended:
        with suppress(Exception):  # A record can be read whatever is wrong with the server or its settings.
            url = api_url()
            if url and _may_answer(url):
                cancelled = _ask_server(url, suspended)
    return [
        each.as_cancelled() if each.is_suspended and each.turn.claim.flow_run_id in cancelled else each
        for each in overviews
    ]


def _may_answer(url: str) -> bool:
    """A quick look. Prefect's client is slow to import, and retries a connection that is refused."""
    address = urlsplit(url)
    if getproxies().keys() & {address.scheme, "all"} and not proxy_bypass(address.hostname or ""):
        return True
    port = address.port or (443 if address.scheme == "https" else 80)
    try:
        socket.create_connection((address.hostname, port), _TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True


def _ask_server(url: str, flow_run_ids: Sequence[str]) -> set[str]:
    """Those of the flow runs that are cancelled."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    # By name, because our own Waiting is of the type Cancelled too.
    wanted = {"id": {"any_": flow_run_ids}, "state": {"name": {"any_": ["Cancelling", "Cancelled"]}}}
    with (
        temporary_settings({PREFECT_API_URL: url, PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client(httpx_settings={"timeout": _TIMEOUT_SECONDS}, sync_client=True) as client,
    ):
        flow_runs = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))
    return {str(flow_run.id) for flow_run in flow_runs}
