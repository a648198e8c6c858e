"""A model's answer over HTTP: how it is stored as it arrives, and how it is given back."""

from __future__ import annotations

import base64
import json
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from prefect_agentcore.agents._activity import Activity
from prefect_agentcore.agents._http._events import EventParser
from prefect_agentcore.agents._http._folds import DONE, Json, fold, is_closing, is_error
from prefect_agentcore.agents._model_calls import STREAM, ModelCall
from prefect_agentcore.agents._reported_usage import usage_in

if TYPE_CHECKING:  # It imports the HTTP library, which reading a stored answer does not need.
    from prefect_agentcore.agents._http._requests import ModelRequest

EVENT_STREAM = "text/event-stream"
_JSON = "application/json"


def as_sent(answer: Json) -> tuple[str, bytes]:
    """The content type and the body of a stored answer."""
    if stream := answer.get(STREAM):
        return stream["type"], zlib.decompress(base64.b64decode(stream["zlib"]))
    return _JSON, json.dumps(answer).encode()


def events_in(answer: Json) -> list[Json]:
    """Those of a stored answer that was streamed."""
    content_type, content = as_sent(answer)
    if content_type == _JSON:
        return list(json.loads(content))
    return [event for data in EventParser().feed(content + b"\n\n") if (event := _event(data))]


def with_events(answer: Json, events: list[Json]) -> Json:
    """A stored answer, with these events as its stream."""
    content_type = answer[STREAM]["type"]
    text = json.dumps(events) if content_type == _JSON else "".join(map(_event_text, events))
    return answer | _compressed(content_type, text)


def store_body(call: ModelCall, request: ModelRequest, content: bytes) -> None:
    """End a call with a body that came in one piece, and had a good status."""
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    if isinstance(body, list):  # Gemini's stream, if no events were asked for.
        folded, is_whole = fold(request.dialect, body)
        _end(call, request, folded | _packed(request, _JSON, content), is_whole=is_whole)
    elif isinstance(body, dict):
        _end(call, request, body, is_whole=not is_error(body))
    else:
        _end(call, request, {}, is_whole=False)


class ArrivingStream:
    """A streamed answer on its way to the SDK. It is an `OpenStream` of the attempt until it is stored."""

    def __init__(self, call: ModelCall, request: ModelRequest, activity: Activity) -> None:
        self.is_closed = False
        self._call = call
        self._request = request
        self._open_streams = activity.streams
        self._parser = EventParser()
        self._chunks: list[bytes] = []
        self._events: list[Json] = []
        self._open_streams.add(self)

    def feed(self, chunk: bytes) -> bool:
        """Take the next bytes. Gives whether they close the answer."""
        self._chunks.append(chunk)
        events = [event for data in self._parser.feed(chunk) if (event := _event(data))]
        self._events += events
        return any(map(is_closing, events))

    def store(self) -> None:
        """At the closing event or at the end of the body, whichever comes first. It waits for the store."""
        self.feed(b"\n\n")  # The last event may lack its blank line.
        self._chunks.pop()
        self._end_once(urgent=True)

    def settle(self) -> None:
        self._end_once(urgent=False)

    def _end_once(self, *, urgent: bool) -> None:
        try:
            self._open_streams.remove(self)
        except KeyError:
            return
        body, is_whole = fold(self._request.dialect, self._events)
        # Unless the stream was read to its end, the usage may be yet to come.
        is_whole = is_whole and (urgent or any(map(is_closing, self._events)))
        if is_whole:
            body = body | _packed(self._request, EVENT_STREAM, b"".join(self._chunks))
        _end(self._call, self._request, body, is_whole=is_whole, urgent=urgent)


def _event(data: bytes) -> Json | None:
    if data.startswith(b"[DONE]"):
        return DONE
    with suppress(ValueError):
        if isinstance(event := json.loads(data), dict):
            return event
    return None


def _event_text(event: Json) -> str:
    if event == DONE:
        return "data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _packed(request: ModelRequest, content_type: str, content: bytes) -> dict[str, Any]:
    return _compressed(content_type, request.credentials.mask(content.decode(errors="surrogateescape")))


def _compressed(content_type: str, text: str) -> dict[str, Any]:
    compressed = zlib.compress(text.encode(errors="surrogateescape"))
    return {STREAM: {"type": content_type, "zlib": base64.b64encode(compressed).decode()}}


def _end(call: ModelCall, request: ModelRequest, body: Json, *, is_whole: bool, urgent: bool = True) -> None:
    usage = usage_in(request.dialect, body, model=request.model, address=request.address)
    if not is_whole:  # The provider may have charged for more than it had reported.
        call.failed(replace(usage, unpriced_calls=1))
        return
    model = body.get("model") or body.get("modelVersion")
    call.answered(request.credentials.mask_json(body), usage, model=str(model or ""), urgent=urgent)
