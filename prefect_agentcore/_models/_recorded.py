"""A pydantic-ai model whose calls go through a step's call log: replayed, capped, stored and billed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from prefect_agentcore._models._conversation import Conversation, Try
from prefect_agentcore._models._view import with_view
from prefect_agentcore.agents import recorded_elsewhere

_WHOLE = ("complete", "suspended")
"""A suspended answer, as after Anthropic's `pause_turn`, is whole. Another request continues it."""


class RecordedModel(WrapperModel):
    """Answers from the call log when it can, and otherwise records what the wrapped model answers."""

    def __init__(self, wrapped: Model, conversation: Conversation) -> None:
        super().__init__(wrapped)
        self._conversation = conversation

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        if self._conversation.is_sending:
            return await self.wrapped.request(messages, model_settings, model_request_parameters)
        # A compaction for this very request may have taken the view away.
        request = with_view(messages, self._conversation.view), model_settings, model_request_parameters
        try_ = self._conversation.begin(self.wrapped, *request)
        return await self._answer(try_, partial(self.wrapped.request, *request))

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        compact = partial(self.wrapped.compact_messages, request_context, instructions=instructions)
        if self._conversation.is_sending:
            return await compact()
        try_ = self._conversation.begin(
            self.wrapped,
            request_context.messages,
            request_context.model_settings,
            request_context.model_request_parameters,
            purpose=("compaction", instructions),
        )
        return await self._answer(try_, compact)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        conversation, parameters = self._conversation, model_request_parameters
        if conversation.is_sending:
            async with self.wrapped.request_stream(
                messages, model_settings, parameters, run_context
            ) as stream:
                yield stream
            return
        request = with_view(messages, conversation.view), model_settings, parameters
        try_ = conversation.begin(self.wrapped, *request)
        if earlier := await conversation.replay(try_):
            yield CompletedStreamedResponse(earlier, model_request_parameters=parameters, replay_events=True)
            return
        has_opened = False
        try:
            with self._sending():
                async with AsyncExitStack() as stack:
                    with recorded_elsewhere():  # Only while it opens: the reader may make calls of its own.
                        opening = self.wrapped.request_stream(*request, run_context)
                        stream = await stack.enter_async_context(opening)
                    has_opened = True
                    try:
                        yield stream
                    finally:  # Not on a thread: a cancelled task cannot wait for one.
                        self._stream_ended(try_, stream.get())
        except BaseException as error:
            if not has_opened:
                conversation.failed(try_, error)
            raise

    async def _answer(self, try_: Try, send: Callable[[], Awaitable[ModelResponse]]) -> ModelResponse:
        if earlier := await self._conversation.replay(try_):
            return earlier
        try:
            with self._sending(), recorded_elsewhere():
                response = await send()
        except BaseException as error:
            self._conversation.failed(try_, error)
            raise
        await asyncio.to_thread(self._conversation.answered, try_, response)
        return response

    def _stream_ended(self, try_: Try, response: ModelResponse) -> None:
        if response.state in _WHOLE:
            self._conversation.answered(try_, response)
        else:
            self._conversation.failed(try_, None, partial=response)

    @contextmanager
    def _sending(self) -> Iterator[None]:
        self._conversation.is_sending = True
        try:
            yield
        finally:
            self._conversation.is_sending = False
