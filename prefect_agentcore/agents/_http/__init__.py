"""HTTP clients whose requests to models go through the running step's call log."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prefect_agentcore.agents._http._answers import events_in as events_in, with_events as with_events

if TYPE_CHECKING:  # Reading a run should not pay for importing it.
    import httpx2


def http_client(*, fresh_on_retry: bool = False, **options: Any) -> httpx2.Client:
    """A client for an SDK, as in `OpenAI(http_client=http_client())`.

    In a step, its requests to models are stored, replayed, billed and capped. All others pass through.

    Args:
        fresh_on_retry: Whether to ask the model anew after an attempt that raised, as when the step rejected
            an answer. Calls are still replayed after a kill, a cap or a question.
        options: As for `httpx2.Client`. Time-outs, limits and redirects default to what the SDKs use.
    """
    from prefect_agentcore.agents._http._clients import SDK_DEFAULTS, RecordingClient

    return RecordingClient(fresh_on_retry=fresh_on_retry, **SDK_DEFAULTS | options)


def async_http_client(*, fresh_on_retry: bool = False, **options: Any) -> httpx2.AsyncClient:
    """The async form of `http_client`. One client serves steps on any event loop."""
    from prefect_agentcore.agents._http._clients import SDK_DEFAULTS, AsyncRecordingClient

    return AsyncRecordingClient(fresh_on_retry=fresh_on_retry, **SDK_DEFAULTS | options)
