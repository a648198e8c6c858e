"""The two clients. They override `send`, so proxies, redirects and decompression stay httpx2's own."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import Any

import httpx2

from prefect_agentcore._common import share_connections
from prefect_agentcore.agents._http._answers import EVENT_STREAM, ArrivingStream, as_sent, store_body
from prefect_agentcore.agents._http._requests import ModelRequest, model_request
from prefect_agentcore.agents._model_calls import ModelCall, is_recorded_elsewhere
from prefect_agentcore.agents._running_step import RunningStep, current_step
from prefect_agentcore.agents._stops import among_siblings, as_sibling

SDK_DEFAULTS: dict[str, Any] = {
    "timeout": httpx2.Timeout(600, connect=5),
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
    "follow_redirects": True,
}
_ENCODING_HEADERS = ("content-encoding", "content-length")


class RecordingClient(httpx2.Client):
    """See `http_client`."""

    def __init__(self, *, fresh_on_retry: bool, **options: Any) -> None:
        super().__init__(**options)
        self._fresh_on_retry = fresh_on_retry

    def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        step = _recording_step()
        if step is None or (asked := model_request(request)) is None:
            return super().send(request, stream=stream, **options)
        with as_sibling(step):
            call = _call_for(step, asked, self._fresh_on_retry)
            if (earlier := call.replay()) is not None:
                return _replayed(request, earlier)

            with call.sending():
                response = super().send(request, stream=stream, **options)
                if response.is_success and not _has_events(response):
                    response.read()
            if not response.is_success:
                call.failed()
            elif not _has_events(response):
                store_body(call, asked, response.content)
            else:
                arriving = ArrivingStream(call, asked, step.activity)
                response = _relayed(response, _Relay(response, arriving))
                if not stream:
                    response.read()
            return response


class AsyncRecordingClient(httpx2.AsyncClient):
    """See `async_http_client`."""

    def __init__(self, *, fresh_on_retry: bool, **options: Any) -> None:
        super().__init__(**options)
        self._fresh_on_retry = fresh_on_retry
        share_connections(self)

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        step = _recording_step()
        if step is None or (asked := model_request(request)) is None:
            return await super().send(request, stream=stream, **options)
        async with among_siblings(step):
            call = _call_for(step, asked, self._fresh_on_retry)
            if (earlier := await call.areplay()) is not None:
                return _replayed(request, earlier)

            with call.sending():
                response = await super().send(request, stream=stream, **options)
                if response.is_success and not _has_events(response):
                    await response.aread()
            if not response.is_success:
                call.failed()
            elif not _has_events(response):
                await asyncio.to_thread(store_body, call, asked, response.content)
            else:
                arriving = ArrivingStream(call, asked, step.activity)
                response = _relayed(response, _Relay(response, arriving))
                if not stream:
                    await response.aread()
            return response


class _Relay(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Hands a stream on as it arrives. Its closing event is handed on only once the answer is stored."""

    def __init__(self, response: httpx2.Response, arriving: ArrivingStream) -> None:
        self._response = response
        self._arriving = arriving

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._response.iter_bytes():
            if self._arriving.feed(chunk):
                self._arriving.store()
            yield chunk
        self._arriving.store()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            if self._arriving.feed(chunk):
                await asyncio.to_thread(self._arriving.store)
            yield chunk
        await asyncio.to_thread(self._arriving.store)

    def close(self) -> None:
        self._arriving.is_closed = True
        self._response.close()

    async def aclose(self) -> None:
        self._arriving.is_closed = True
        await self._response.aclose()

    @property
    def elapsed(self) -> timedelta:
        """httpx2 asks a response's stream for this."""
        return self._response.elapsed


def _recording_step() -> RunningStep | None:
    return None if is_recorded_elsewhere.get() else current_step.get()


def _call_for(step: RunningStep, asked: ModelRequest, fresh_on_retry: bool) -> ModelCall:
    return ModelCall(
        step,
        asked.dialect,
        model=asked.model,
        head=asked.head,
        messages=asked.messages,
        address=asked.address,
        fresh_on_retry=fresh_on_retry,
    )


def _has_events(response: httpx2.Response) -> bool:
    content_type: str = response.headers.get("content-type", "")
    return content_type.startswith(EVENT_STREAM)


def _replayed(request: httpx2.Request, answer: Any) -> httpx2.Response:
    content_type, content = as_sent(answer)
    response = httpx2.Response(200, headers={"content-type": content_type}, content=content, request=request)
    response.elapsed = timedelta()
    return response


def _relayed(response: httpx2.Response, relay: _Relay) -> httpx2.Response:
    """The same response, with a body that is already decompressed."""
    headers = [
        (name, value) for name, value in response.headers.multi_items() if name not in _ENCODING_HEADERS
    ]
    return httpx2.Response(
        response.status_code,
        headers=headers,
        stream=relay,
        request=response.request,
        extensions=response.extensions,
        history=response.history,
    )
