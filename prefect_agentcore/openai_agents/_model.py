"""A model whose calls go through the running step's call log: replayed, capped, stored and billed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Model, ModelResponse, ModelSettings
from openai.types.responses import (
    ResponseCompletedEvent,
    ResponseIncompleteEvent,
    ResponseOutputItemDoneEvent,
)

from prefect_agentcore._common import share_connections
from prefect_agentcore.agents import RunningStep, among_siblings, current_step, recorded_elsewhere
from prefect_agentcore.openai_agents._answers import as_events, as_response, stored_response, stored_stream
from prefect_agentcore.openai_agents._requests import RecordedRequest, Request
from prefect_agentcore.openai_agents._run_config import run_config


class RecordedModel(Model):
    """Stands for an agent's model, which may be a name, or None for the SDK's default."""

    def __init__(self, model: Model | str | None, *, fresh_on_retry: bool) -> None:
        self.wrapped = model
        self._fresh_on_retry = fresh_on_retry

    @property
    def model_id(self) -> str:
        """By this, a step is seen to be stale when its model has changed."""
        if isinstance(self.wrapped, Model):
            return str(getattr(self.wrapped, "model", type(self.wrapped).__name__))
        return self.wrapped or ""

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        step, model, request = current_step.get(), self._model(), Request(*args, **kwargs)
        if step is None:
            response = await model.get_response(**vars(request))
            request.tell_tools(stored_response(response), answer_id="")
            return response
        async with among_siblings(step):
            recorded = RecordedRequest(step, model, request, fresh_on_retry=self._fresh_on_retry)
            if (earlier := await recorded.replay()) is not None:
                return as_response(earlier)
            share_connections(model)
            with recorded.sending(), recorded_elsewhere():
                response = await model.get_response(**vars(recorded.request))
            await asyncio.to_thread(recorded.answered, stored_response(response))
            return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        step, model, request = current_step.get(), self._model(), Request(*args, **kwargs)
        if step is None:
            events = _unrecorded_stream(model, request)
        else:
            recorded = RecordedRequest(step, model, request, fresh_on_retry=self._fresh_on_retry)
            events = _recorded_stream(step, model, recorded)
        async with aclosing(events):
            async for event in events:
                yield event

    def _model(self) -> Model:
        if isinstance(self.wrapped, Model):
            return self.wrapped
        return run_config().model_provider.get_model(self.wrapped)

    # The rest is what the runner asks of any model.

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._model().get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self._model().get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model().get_retry_advice(request)

    async def close(self) -> None:
        if isinstance(self.wrapped, Model):
            await self.wrapped.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._model()._cleanup_on_run_end(owner)

    def _get_request_settings(self, settings: ModelSettings, **options: Any) -> ModelSettings:
        return self._model()._get_request_settings(settings, **options)

    def _supports_default_prompt_cache_key(self) -> bool:
        supports = getattr(self._model(), "_supports_default_prompt_cache_key", None)
        return bool(supports and supports())


async def _recorded_stream(step: RunningStep, model: Model, recorded: RecordedRequest) -> AsyncGenerator[Any]:
    async with among_siblings(step):
        earlier = await recorded.replay()
    if earlier is not None:
        for event in as_events(earlier):
            yield event
        return
    share_connections(model)
    with recorded.sending():
        async with aclosing(_with_answer(model, recorded.request)) as events:
            while True:
                with recorded_elsewhere():
                    arrived = await anext(events, None)
                if arrived is None:
                    break
                event, answer = arrived
                if answer is not None:
                    await asyncio.to_thread(recorded.answered, answer)
                yield event


async def _unrecorded_stream(model: Model, request: Request) -> AsyncGenerator[Any]:
    async with aclosing(_with_answer(model, request)) as events:
        async for event, answer in events:
            if answer is not None:
                request.tell_tools(answer, answer_id="")
            yield event


async def _with_answer(model: Model, request: Request) -> AsyncGenerator[tuple[Any, dict[str, Any] | None]]:
    """Each event, and with the closing one the whole answer."""
    items = []
    events: Any = model.stream_response(**vars(request))
    try:
        async for event in events:
            if isinstance(event, ResponseOutputItemDoneEvent):
                items.append(event.item)
            is_closing = isinstance(event, ResponseCompletedEvent | ResponseIncompleteEvent)
            yield event, stored_stream(event, items) if is_closing else None
    finally:
        if hasattr(events, "aclose"):
            await events.aclose()
