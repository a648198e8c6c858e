"""The calls that a step makes: stored as each one ends, so that no later attempt pays for it again."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from prefect_agentcore._common import RunRefusedError, Secrets, StorageError, digest
from prefect_agentcore.agents._call_writer import CallWriter
from prefect_agentcore.agents._interruptions import Halted, OverBudget
from prefect_agentcore.agents._outer_calls import inside_call, outer_call, stopping
from prefect_agentcore.agents._playback import Playback
from prefect_agentcore.agents._raised_calls import RaisedCalls
from prefect_agentcore.agents._rate import Rate
from prefect_agentcore.agents._repeats import Repeat, Repeats
from prefect_agentcore.runs import (
    Call,
    CallTotals,
    Dialect,
    Journal,
    Meter,
    Request,
    StepCalls,
    StepId,
    Usage,
    VerdictNote,
)

_Result = TypeVar("_Result")


class CallLog:
    """The calls of one execution of a step, through all its attempts.

    Args:
        basis: Gives a digest of all that a tool's result may depend on, as it is now.
        playback: In a test that replays a recorded run, the step's calls in that run.
    """

    def __init__(
        self,
        journal: Journal,
        step: StepId,
        execution: str,
        *,
        basis: Callable[[], str],
        meter: Meter,
        secrets: Secrets,
        warn: Callable[[str], None],
        rate: Rate | None = None,
        playback: Playback | None = None,
    ) -> None:
        self.playback = playback
        self.secrets = secrets
        self.repeats = Repeats()
        self.raised = RaisedCalls(secrets)
        self.paid = Usage()
        self.replayed = Usage()
        self.models: dict[str, Usage] = {}
        """`paid` and `replayed` together, by model."""
        self.is_interrupted = False
        """Whether a cap or a fault has ended the attempt, even if the body swallowed the exception."""
        self.follows_failure = False
        """Whether the last attempt raised, as opposed to being killed, stopped or made to wait."""
        self.format1_keys: list[str] = []
        """The keys of the step's calls that are stored in format 1."""
        self.effects: set[str] = set()
        """The non-idempotent durable functions that the step has called."""
        self.has_met_a_model = False
        """Whether a model call has been made or replayed through it, and not only reported."""
        self._rate = rate
        self._journal = journal
        self._blank = Call(step=step, execution=execution, series=execution)
        self._basis = basis
        self._meter = meter
        self._warn = warn
        self._writer = CallWriter(journal, basis)
        self._answered: dict[str, Call] = {}
        self._attempts = 0
        self._lock = threading.Lock()

    def load(self, same_as_now: Callable[[], Collection[str]]) -> None:
        """Read the calls of earlier executions.

        Args:
            same_as_now: Gives the bases that count as unchanged. Volatile answers hold only if the last
                call was stored on one of them.
        """
        folder, hold = self._journal.folder, self._journal.outages.hold
        stored = hold(lambda: StepCalls.stored(folder, self._blank.step))
        self._writer = CallWriter(self._journal, self._basis, stored.shared)
        calls = [call for call in stored.calls if not call.replayed]
        if not calls:
            return
        last = calls[-1]
        if last.basis in same_as_now():
            self._blank = replace(self._blank, series=last.series)
            self._writer.last_basis = last.basis
        for call in calls:
            if call.key and (not call.volatile or call.series == self._blank.series):
                self._answered[call.key] = replace(call, answer=stored.answer_of(call))
        self.format1_keys = [call.key for call in stored.in_format1 if call.key]
        ending = hold(lambda: folder.finished(self._blank.step, last.execution))
        self.follows_failure = ending is not None and ending.status == "failed"

    def start_attempt(self, repeats: Repeats) -> None:
        self._attempts += 1
        self.follows_failure |= self._attempts > 1
        self.repeats = repeats
        self.raised = RaisedCalls(self.secrets)

    def next_repeat(self, request: str) -> Repeat:
        """Number a call that is about to be made, given a digest of what it asks."""
        # Replaying an outer call skips its inner ones, so each counts its own.
        if outer := outer_call.get():
            request = digest(outer.key, request)
        return self.repeats.take(request)

    def enclosing(self, key: str) -> AbstractContextManager[list[str]]:
        """Around a call that may make others. Gives their keys, for `record`."""
        return inside_call(key)

    def is_inherited(self, call: Call) -> bool:
        """Whether an earlier execution made the call."""
        return call.execution != self._blank.execution

    def find(self, key: str) -> Call | None:
        """The call whose answer stands under `key`."""
        call = self._answered.get(key)
        if call is None and self.playback:
            call = self.playback.find(key)
        if call is None or call.answer is None:
            return None
        return call

    def replay(self, key: str) -> Call | None:
        """As `find`, and the call is billed as reused. It does not wait for the store."""
        call = self.find(key)
        if call:
            _note_in_outer_call(key)
            self._count_as_replayed(call)
        return call

    def record(
        self,
        key: str | None,
        answer: Any = None,
        *,
        model: str | None = None,
        dialect: Dialect | None = None,
        request: Request | None = None,
        usage: Usage | None = None,
        volatile: bool = False,
        inner: Iterable[str] = (),
        verdict: VerdictNote | None = None,
        urgent: bool = True,
    ) -> None:
        """Store a finished call.

        Args:
            answer: JSON. One that holds a secret is billed, but not replayed.
            urgent: False if it costs nothing to make again. It is then stored with the next call, or when
                the attempt ends, and this does not wait for the store.
        """
        usage = usage or Usage()
        if key is not None and self.secrets.occur_in(answer):
            self._warn(
                "A call's answer holds a secret parameter, so it is not stored, and a retry repeats it."
            )
            key = answer = None
        if usage.unpriced_calls and not self.paid.unpriced_calls:
            self._warn_if_uncapped(model, usage)
        if usage != Usage():
            with self._lock:
                self.paid += usage
                self._add_to_model(model, usage)
                self._meter.by_execution[self._blank.execution] = self.paid
        call = replace(
            self._blank,
            key=key,
            answer=answer,
            model=model,
            dialect=dialect,
            usage=usage,
            volatile=volatile,
            inner=tuple(inner),
            verdict=verdict,
        )
        self._writer.add(call, request)
        if urgent:
            with self.halting_on_faults():
                self._writer.write(paid=True)
        if key is not None:
            self._answered[key] = call
            _note_in_outer_call(key)

    def key_to_replay(self, key: str, request: Request | None) -> str:
        """The key under which a model request's answer may stand. It is another only in a playback."""
        if self.playback is None:
            return key
        recorded = self.playback.recorded_key(key, request)
        if recorded is None or not self.find(recorded):
            self.refuse_in_a_replay("needs a model's answer that the recorded run does not have")
        return recorded or key

    def as_recorded(self, text: str) -> str:
        """Text for a key. In a playback it names the recorded run's folder, and not today's."""
        return self.playback.as_recorded(text) if self.playback else text

    def refuse_in_a_replay(self, what: str) -> None:
        """With a playback, end the attempt. `what` says what the step was about to do."""
        if self.playback:
            self.playback.note_mismatch(what)
            self.is_interrupted = True
            raise stopping(Halted)

    def withdraw(self, key: str) -> None:
        """Have the next attempt make this call anew."""
        self.record(key)

    def flush(self, *, unfinished: bool) -> CallTotals:
        """Store the calls that were not urgent. Gives the sum of all that are stored.

        Args:
            unfinished: Whether the step may run again. What it has done to its watched files since its
                last call is then noted, so that its own edits do not make its tools run twice.
        """
        if unfinished and self._writer.last_basis and self._writer.last_basis != self._basis():
            self._writer.add(self._blank)
        self._writer.write(paid=not self._journal.outages.fault)
        return self._writer.totals

    def hold(self, operation: Callable[[], _Result]) -> _Result:
        """Do something with the store that a finished call's result depends on, riding out an outage."""
        with self.halting_on_faults():
            return self._journal.outages.hold(operation, paid=True)

    @contextmanager
    def halting_on_faults(self) -> Iterator[None]:
        """End the attempt if the record cannot be written. That is nothing for the body to handle."""
        try:
            yield
        except (StorageError, RunRefusedError) as fault:
            self.is_interrupted = True
            raise stopping(Halted) from fault

    async def before_call(self) -> None:
        """Wait until a call's result could be recorded, or end the attempt. Call this before any new call."""
        if fault := await self._journal.writable():
            self.is_interrupted = True
            raise stopping(Halted) from fault

    def before_sync_call(self) -> None:
        """As `before_call`, and it blocks."""
        if fault := self._journal.wait_until_writable():
            self.is_interrupted = True
            raise stopping(Halted) from fault

    async def before_model_call(self) -> None:
        """As `before_call`, after waiting on the step's rate limit. Check the budget after it."""
        self.has_met_a_model = True
        if self._rate and not self.at_cap():
            await self._rate.keeper.await_rate(self._rate.limit)
        await self.before_call()

    def before_sync_model_call(self) -> None:
        self.has_met_a_model = True
        if self._rate and not self.at_cap():
            self._rate.keeper.wait_for_rate(self._rate.limit)
        self.before_sync_call()

    def at_cap(self) -> bool:
        return self._meter.exceeded() is not None

    def check_budget(self) -> None:
        """End the attempt if the run has reached a cap. Call this before paying for anything."""
        if self.at_cap():
            self.is_interrupted = True
            raise stopping(OverBudget)

    def _add_to_model(self, model: str | None, usage: Usage) -> None:
        name = model or ""
        self.models = {**self.models, name: self.models.get(name, Usage()) + usage}

    def _warn_if_uncapped(self, model: str | None, usage: Usage) -> None:
        has_cost_cap = self._meter.max_cost is not None
        if not usage.tokens and (has_cost_cap or self._meter.max_tokens is not None):
            self._warn(
                f"An answer of {model!r} did not say what it used, so no cap counts it. An OpenAI chat "
                'stream says so only with stream_options={"include_usage": True}.'
            )
        elif has_cost_cap:
            self._warn(f"The price of {model!r} is unknown, so max_cost does not count it. Use max_tokens.")

    def _count_as_replayed(self, call: Call) -> None:
        if call.usage.calls:
            self.has_met_a_model = True
            if self.is_inherited(call):
                with self._lock:
                    self.replayed += call.usage
                    self._add_to_model(call.model, call.usage)
            self._writer.add(
                replace(self._blank, key=call.key, model=call.model, usage=call.usage, replayed=True)
            )
        for key in call.inner:
            self.repeats.skip(key)
            if inner := self.find(key):
                self._count_as_replayed(inner)


def _note_in_outer_call(key: str) -> None:
    if outer := outer_call.get():
        outer.inner.append(key)
