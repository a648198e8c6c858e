"""One call of a model by any SDK, on its way through a step's call log: replayed, capped, stored and billed.

call = ModelCall(step, "openai-responses", model=name, head=settings, messages=items)
answer = await call.areplay()
if answer is None:
    with call.sending():
        answer = await send()
    await call.aanswered(answer, usage_in("openai-responses", answer))
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from prefect_agentcore._common import digest
from prefect_agentcore.agents._outer_calls import outer_call
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.agents._stops import raise_if_stopped
from prefect_agentcore.runs import Dialect, Usage

STREAM = "$stream"
"""The field of a folded answer that holds its stream, compressed: events take many times their text."""

is_recorded_elsewhere: ContextVar[bool] = ContextVar("agentcore_recorded_elsewhere", default=False)
usage_listener: ContextVar[Callable[[Usage], None] | None] = ContextVar(
    "agentcore_usage_listener", default=None
)
"""Told what each answer used, new or replayed. It is for an adapter that also bills from an SDK's counter."""


@contextmanager
def recorded_elsewhere() -> Iterator[None]:
    """Around a request that its sender records, so that our HTTP clients do not bill it a second time.

    It sets a context variable, so a generator must not yield inside it.
    """
    token = is_recorded_elsewhere.set(True)
    try:
        yield
    finally:
        is_recorded_elsewhere.reset(token)


def answer_id_of(key: str, answer: Any) -> str:
    return digest(key, answer)


class ModelCall:
    """One try at a request. Unless it is replayed, it must end in `answered` or `failed`.

    Args:
        dialect: The form of the request and the answer, by which `told` and `diff` read them.
        model: The name that was asked for.
        head: All that is asked beside the messages, as JSON, under the dialect's own names, such as `tools`
            and `instructions`. Leave out credentials, time-outs and whatever is random.
        messages: As JSON. They too must be the same in every attempt, so leave out ids made at random.
        address: Where it is sent. It is in the key, and is not stored.
        fresh_on_retry: Whether to ask anew after an attempt that raised.
    """

    def __init__(
        self,
        step: RunningStep,
        dialect: Dialect,
        *,
        model: str,
        head: Mapping[str, Any],
        messages: Sequence[Any],
        address: str = "",
        fresh_on_retry: bool = False,
    ) -> None:
        step.activity.settle_streams()
        request = step.activity.requests.name({**head, "model": model}, messages, step.calls.secrets)
        self._step = step
        self._calls = step.calls
        self._repeats = step.calls.repeats
        self._dialect = dialect
        self._model = model
        self._request = request.stored
        self._opens = not request.continues and outer_call.get() is None
        self._repeat = step.calls.next_repeat(digest(dialect, address, request.asked))
        self._key = self._repeat.key
        self._is_fresh = fresh_on_retry and step.calls.follows_failure
        self._answer: Any = None

    @property
    def answer_id(self) -> str:
        """Names the answer in every attempt. With a tool call's position, it makes that call's key."""
        playback = self._calls.playback
        if playback and (recorded := playback.answer_id(self._key)):
            return recorded
        return answer_id_of(self._key, self._answer)

    def replay(self) -> Any:
        """An earlier attempt's answer. Or None, and then the call may be paid for.

        Raises an `Interruption` if it may not: at a cap, after a fault, or once the attempt has paused.
        """
        if not self._is_replayed():
            self._calls.before_sync_model_call()
            self._check_may_pay()
        return self._answer

    async def areplay(self) -> Any:
        """The async form of `replay`."""
        if not self._is_replayed():
            await self._calls.before_model_call()
            self._check_may_pay()
        return self._answer

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around the request, as `recorded_elsewhere`. If the block raises, the call has `failed`."""
        try:
            with recorded_elsewhere():
                yield
        except BaseException:
            self.failed()
            raise

    def answered(self, answer: Any, usage: Usage, *, model: str | None = None, urgent: bool = True) -> None:
        """Store and bill a whole answer, given as JSON.

        Args:
            model: The name that the answer gives, if it gives one.
            urgent: Whether to wait for the store. Otherwise it is stored with the next call.
        """
        self._calls.record(
            self._repeat.key,
            answer,
            model=model or self._model,
            dialect=self._dialect,
            request=self._request,
            usage=usage,
            urgent=urgent,
        )
        self._note_answer(answer, usage)

    async def aanswered(self, answer: Any, usage: Usage, *, model: str | None = None) -> None:
        """The async form of `answered`."""
        await asyncio.to_thread(self.answered, answer, usage, model=model)

    def failed(self, usage: Usage | None = None) -> None:
        """Note a try that gave no whole answer, and bill what it used. It does not wait for the store."""
        self._repeats.give_back(self._repeat)
        model = self._model if usage else None
        self._calls.record(
            None, model=model, dialect=self._dialect, request=self._request, usage=usage, urgent=False
        )

    def _is_replayed(self) -> bool:
        self._key = self._calls.key_to_replay(self._repeat.key, self._request)
        earlier = None if self._is_fresh else self._calls.replay(self._key)
        if earlier:
            self._note_answer(earlier.answer, earlier.usage)
        return earlier is not None

    def _check_may_pay(self) -> None:
        raise_if_stopped(self._step)
        self._calls.check_budget()

    def _note_answer(self, answer: Any, usage: Usage) -> None:
        self._answer = answer
        if listener := usage_listener.get():
            listener(usage)
        self._repeats.finished(self._repeat, opens=self._opens)
