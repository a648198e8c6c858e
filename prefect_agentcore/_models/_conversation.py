"""The model calls of one agent run, on their way through a step's call log."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import ModelMessage, ModelRequestAttempt, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from prefect_agentcore._common import digest
from prefect_agentcore._models._format1 import format1_key, format1_repeat
from prefect_agentcore._models._json import message_json, request_head, response_from
from prefect_agentcore._models._keys import asked_by_head
from prefect_agentcore._models._messages import MessageCache
from prefect_agentcore._models._usage import usage_of, usage_of_tries
from prefect_agentcore.agents import CallLog, Repeat, with_environment
from prefect_agentcore.permissions import mask_secrets
from prefect_agentcore.runs import Piece, Request, Usage


@dataclass(frozen=True, kw_only=True)
class Try:
    """One try at a request."""

    model: str
    served_by: tuple[str, str | None]
    """The model's id and its address."""
    is_compaction: bool
    asked: str
    """The digest that it is counted under."""
    repeat: Repeat
    format1: Repeat | None
    request: Request | None


class Conversation:
    """Replays, caps, stores and bills the requests of one agent run, which come one at a time.

    Args:
        view: What the agent is told of earlier steps.
        capped: Whether a call is refused once the run has reached a cap.
        fresh: Whether to ignore earlier answers.
        store_requests: Whether `told` can show what was sent.
        on_usage: Given what each call used, new or replayed.
    """

    def __init__(
        self,
        calls: CallLog,
        *,
        view: str = "",
        capped: bool = True,
        fresh: bool = False,
        store_requests: bool = False,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        self.view = view
        self.is_sending = False
        """Whether a request is under way. A recorded model that lies inside another lets it pass."""
        self.model_id: str | None = None
        """The name by which the agent chose the model for this try."""
        self.unused_answer: str | None = None
        """The key of the last answer, until a tool has acted on it."""
        self._calls = calls
        self._capped = capped
        self._fresh = fresh
        self._store_requests = store_requests
        self._on_usage = on_usage
        self._secrets = with_environment(calls.secrets)
        self._messages = MessageCache(self._secrets)
        self._opening: Try | None = None
        self._last_answer = ""
        self._first_failure: Try | None = None

    def begin(
        self,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        purpose: tuple[str | None, ...] = (),
    ) -> Try:
        """Name a request. `purpose` sets one apart that is no ordinary request, as for a compaction."""
        head = request_head(model, settings, parameters)
        known = self._messages.look_up(messages)
        # A request follows one answer and no other, so equal agent runs never swap their later calls.
        asked = digest(
            self._last_answer,
            purpose,
            asked_by_head(head, parameters, model.base_url),
            "".join([message.asked for message in known]),
        )
        format1 = request = None
        if self._calls.format1_keys and not purpose:
            format1 = format1_repeat(self._calls, model.base_url, head, messages, self.view)
        if self._store_requests:
            masked = self._secrets.mask_json({**head, "settings": mask_secrets(head["settings"])})
            request = Request(Piece.of(masked), [message.stored for message in known])
        repeat = self._calls.next_repeat(asked)
        return Try(
            model=model.model_name,
            served_by=(model.model_id, model.base_url),
            is_compaction=bool(purpose),
            asked=asked,
            repeat=repeat,
            format1=format1,
            request=request,
        )

    async def replay(self, try_: Try) -> ModelResponse | None:
        """The earlier answer. Without one, the call may now be paid for."""
        keys = [self._calls.key_to_replay(try_.repeat.key, try_.request)]
        if try_.format1 and (older := format1_key(self._calls, try_.format1)):
            keys.append(older)
        for key in () if self._fresh else keys:
            if call := self._calls.replay(key):
                self._on_usage(call.usage)
                self._note_answer(try_, key, call.answer)
                return response_from(call.answer)
        await self._calls.before_model_call()
        if self._capped:
            self._calls.check_budget()
        return None

    def answered(self, try_: Try, response: ModelResponse) -> None:
        """Store and bill an answer. This waits for the store."""
        usage = usage_of(response)
        self._on_usage(usage)
        first = self._first_failure
        if first and first.served_by != try_.served_by and not try_.is_compaction:
            # Another model stood in. The next attempt will ask the first one, and must find this answer.
            self._give_back(try_)
            try_ = replace(try_, repeat=self._calls.next_repeat(first.asked), format1=None)
            response = self._as_fallen_back(response, first)
        answer, key = message_json(response), try_.repeat.key
        self._calls.record(
            key, answer, model=response.model_name or try_.model, request=try_.request, usage=usage
        )
        self._note_answer(try_, key, answer)

    def failed(self, try_: Try, error: BaseException | None, partial: ModelResponse | None = None) -> None:
        """Note a try that gave no whole answer. Whatever it used is billed."""
        self._give_back(try_)
        usage = Usage()
        if partial is not None:
            usage = usage_of(partial)
        elif isinstance(error, FallbackExceptionGroup):
            usage = usage_of_tries(error.attempts)
        if not try_.is_compaction:
            self._first_failure = self._first_failure or try_
        if usage.calls:
            self._on_usage(usage)
            model = partial.model_name if partial else None
            self._calls.record(None, model=model or try_.model, request=try_.request, usage=usage)
        elif try_.request:
            self._calls.record(None, request=try_.request, urgent=False)

    def next_request(self) -> None:
        """Note that the tries which follow are for a new request."""
        self._first_failure = None

    def withdraw_unused_answer(self) -> None:
        """Replayed, an answer that the agent could not use would fail every retry too."""
        if self.unused_answer:
            self._calls.withdraw(self.unused_answer)

    def end(self) -> None:
        """Note that the agent run is over. A checkpoint taken before this holds only part of it."""
        if self._opening:
            for repeat in filter(None, (self._opening.repeat, self._opening.format1)):
                self._calls.repeats.finished(repeat)

    def _note_answer(self, try_: Try, key: str, answer: dict[str, Any]) -> None:
        self._opening = self._opening or try_
        # A replayed answer keeps its time, and a new one under the same key has another.
        self._last_answer = digest(key, answer["timestamp"])
        self.unused_answer = key
        self._first_failure = None

    def _give_back(self, try_: Try) -> None:
        for repeat in filter(None, (try_.repeat, try_.format1)):
            self._calls.repeats.give_back(repeat)

    def _as_fallen_back(self, response: ModelResponse, first: Try) -> ModelResponse:
        """As the agent will mark it. A sticky fallback goes by these marks, also after a replay."""
        failure = ModelRequestAttempt(
            model_name=first.model, outcome="error", timestamp=datetime.now(UTC), duration=timedelta()
        )
        tries = [failure, *(response.failed_attempts or ())]
        return replace(response, model_id=response.model_id or self.model_id, failed_attempts=tries)
