"""Billing a sub-agent that has no `StepSupport`, from the counter that `usage=ctx.usage` gives it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pydantic_ai import RunUsage
from pydantic_ai._run_context import get_current_run_context

from prefect_agentcore.agents import CallLog, usage_listener
from prefect_agentcore.runs import Usage

_ROUNDING = 1e-9
_lock = threading.Lock()
_tallies: dict[int, Tally] = {}


class Tally:
    """How much of one pydantic-ai counter is on a bill. Agents in several steps may share the counter."""

    def __init__(self, counter: RunUsage) -> None:
        self.users = 0
        self._counter = counter
        self._billed = self._counted()
        self._requests = 0

    @contextmanager
    def request(self) -> Iterator[None]:
        """Around a recorded request, during which the counter and the bill are out of step."""
        with _lock:
            self._requests += 1
        try:
            yield
        finally:
            with _lock:
                self._requests -= 1

    def add(self, usage: Usage) -> None:
        with _lock:
            self._billed += usage

    def bill_the_rest(self, calls: CallLog) -> None:
        with _lock:
            now, billed = self._counted(), self._billed
            rest = Usage(
                calls=max(now.calls - billed.calls, 1),
                input_tokens=max(now.input_tokens - billed.input_tokens, 0),
                output_tokens=max(now.output_tokens - billed.output_tokens, 0),
                known_cost=now.known_cost - billed.known_cost,
            )
            if self._requests or not rest.tokens:
                return
            if rest.known_cost < _ROUNDING:
                rest = replace(rest, known_cost=0, unpriced_calls=rest.calls)
            self._billed += rest
        calls.record(None, model="a sub-agent's model", usage=rest)

    def _counted(self) -> Usage:
        counter = self._counter
        return Usage(
            calls=counter.requests,
            input_tokens=counter.input_tokens,
            output_tokens=counter.output_tokens,
            known_cost=float(counter.cost or 0),
        )


def _note_recorded_call(usage: Usage) -> None:
    """Such a sub-agent may send its requests through our HTTP client, which has then billed them."""
    run = get_current_run_context()
    is_an_agents_request = run is not None and run.tool_name is None
    if run and is_an_agents_request and (tally := _tallies.get(id(run.usage))):
        tally.add(usage)


@contextmanager
def tally_of(counter: RunUsage, calls: CallLog) -> Iterator[Tally]:
    """For the length of an agent run. What the counter held before is not this run's to bill."""
    with _lock:
        tally = _tallies.setdefault(id(counter), Tally(counter))
        tally.users += 1
    token = usage_listener.set(_note_recorded_call)
    try:
        yield tally
    finally:
        usage_listener.reset(token)
        with _lock:
            tally.users -= 1
            if not tally.users:
                del _tallies[id(counter)]
        tally.bill_the_rest(calls)
