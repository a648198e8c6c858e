"""`@durable`: any function's calls go through the step's call log, as an agent's tool calls do."""

from __future__ import annotations

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from prefect_agentcore._common import (
    MASK,
    InvalidInputError,
    RunRefusedError,
    Secrets,
    digest,
    digest_text,
    first_chars,
)
from prefect_agentcore._sources import Closure
from prefect_agentcore.agents._durable_values import DurableValues
from prefect_agentcore.agents._interruptions import Refused
from prefect_agentcore.agents._raised_calls import rebuilt_error
from prefect_agentcore.agents._running_step import RunningStep, ToolSource, current_step
from prefect_agentcore.agents._stops import among_siblings, as_sibling
from prefect_agentcore.agents._tool_calls import (
    ToolOutcome,
    call_sync_tool_once,
    call_tool_once,
    start_key_of,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])

_CUT_OFF = "was cut off"
_MAX_ERROR_CHARS = 500


@overload
def durable(function: _Function, /) -> _Function: ...
@overload
def durable(*, idempotent: bool = True) -> Callable[[_Function], _Function]: ...
def durable(function: Callable[..., Any] | None = None, /, *, idempotent: bool = True) -> Any:
    """Store each finished call of a function in a step, so that a retry or a resume does not make it again.

    The function may be sync or async. Its arguments must be JSON, and its result is given back through its
    return annotation. Outside a step it is a plain function.

    Args:
        idempotent: Whether a call is safe to make again, as it then is after an edit of the function or a
            failure. If not, no edit repeats it, and one that raised or was cut off needs `--force`.
    """
    if function is None:
        return functools.partial(durable, idempotent=idempotent)
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        raise InvalidInputError("@durable goes directly on a function, below any other decorator.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInputError(
            f"{function.__name__}() is a generator, and cannot be durable. Return a list."
        )
    return _wrapped(function, _DurableFunction(function, idempotent))


def _wrapped(function: Callable[..., Any], recorded: _DurableFunction) -> Callable[..., Any]:
    """A script's wrappers are pickled by value to reach a worker, so they use no global of this module."""

    @functools.wraps(function)
    def call_sync(*args: Any, **kwargs: Any) -> Any:
        if step := recorded.step():
            return recorded.call(step, args, kwargs)
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if step := recorded.step():
            return await recorded.acall(step, args, kwargs)
        return await function(*args, **kwargs)

    return call_async if inspect.iscoroutinefunction(function) else call_sync


class _DurableFunction:
    """Makes a function's calls within a step."""

    def __init__(self, function: Callable[..., Any], idempotent: bool) -> None:
        self._tool = ToolSource(function.__name__, function, idempotent=bool(idempotent))
        self._values = DurableValues(function, function.__name__)
        # Functions from one factory differ only in what they hold, which is as good as an argument.
        held = [(name, value.digest) for name, value in Closure(function).values]
        self._name = digest("durable", function.__qualname__, held)

    @staticmethod
    def step() -> RunningStep | None:
        return current_step.get()

    def call(self, step: RunningStep, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tool, values = self._tool, self._values
        call = _DurableCall(step, tool, self._name, values.arguments(args, kwargs))

        def run() -> ToolOutcome:
            if not tool.idempotent:
                call.begin_effect()
            return ToolOutcome("returned", values.to_stored(tool.function(*args, **kwargs)))

        with as_sibling(step):
            with call.counted():
                outcome = call_sync_tool_once(step, call.key, run, tool=tool, keeps_errors=True)
            call.close_permit()
        return values.from_stored(outcome.value)

    async def acall(self, step: RunningStep, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tool, values = self._tool, self._values
        call = _DurableCall(step, tool, self._name, values.arguments(args, kwargs))

        async def run() -> ToolOutcome:
            if not tool.idempotent:
                await asyncio.to_thread(call.begin_effect)
            return ToolOutcome("returned", values.to_stored(await tool.function(*args, **kwargs)))

        async with among_siblings(step):
            with call.counted():
                outcome = await call_tool_once(step, call.key, run, tool=tool, keeps_errors=True)
            if call.permit:
                await asyncio.to_thread(call.close_permit)
        return values.from_stored(outcome.value)


class _DurableCall:
    """One call. Its key is of the function's name and arguments, and `call_tool_once` compares the code."""

    def __init__(self, step: RunningStep, tool: ToolSource, name: str, arguments: dict[str, Any]) -> None:
        self._step = step
        self._tool = tool
        self._arguments = arguments
        self._repeats = step.calls.repeats
        asked = digest_text(name + step.calls.as_recorded(json.dumps(arguments, sort_keys=True)))
        if tool.idempotent:
            self._repeat = step.calls.next_repeat(asked)
        else:  # Counted over the whole step, so that it is found although the call around it is a new one.
            if step.unnamed_items:
                raise InvalidInputError(
                    f"{tool.name}() is not idempotent, so the items of step {step.unnamed_items!r} need a "
                    "key=. Named by position, one could have its effect twice when the list changes."
                )
            self._repeat = self._repeats.take(asked)
            step.calls.effects.add(tool.name)
        self._has_begun = False
        self.key = self._repeat.key
        self.permit = step.activity.permits.take(tool.name, arguments)
        """The key of the call that a person approved, if this one carries it out."""
        if self.permit:
            if carried_out := step.calls.find(self.permit):  # The approval is spent, so nothing else may run.
                self.key = carried_out.answer
            step.activity.asked[self.permit] = self.key
        self._start_key = start_key_of(self.key)

    def begin_effect(self) -> None:
        """Put on record that an effect is about to begin, unless an earlier call may have had it."""
        step = self._step
        earlier = step.calls.find(self._start_key)
        if earlier and not (step.is_forced and step.calls.is_inherited(earlier)):
            step.activity.refusal = RunRefusedError(
                f"{self._tool.name}() is not idempotent, and an earlier call with these arguments "
                f"{earlier.answer}, so nobody knows what it did.\n"
                "Check its effect. Then resume with --force to make the call again."
            )
            raise step.activity.stop(Refused)
        step.calls.record(self._start_key, _CUT_OFF)
        self._has_begun = True

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Around the call. A try that gives no result does not count, so the next is the same call."""
        calls = self._step.calls
        try:
            self._end_as_recorded()
            yield
        except BaseException as error:
            self._repeats.give_back(self._repeat)
            if self._has_begun and isinstance(error, Exception):
                text = first_chars(calls.secrets.mask(f"{type(error).__name__}: {error}"), _MAX_ERROR_CHARS)
                calls.record(self._start_key, f"raised ({text})", urgent=False)
            raise
        self._repeats.finished(self._repeat, opens=False)

    def _end_as_recorded(self) -> None:
        """In a test's replay, raise what this try raised then, or say why it has no recorded ending."""
        calls, name = self._step.calls, self._tool.name
        if calls.playback is None:
            return
        if raised := calls.playback.raised(self.key, calls.raised.tries[self.key]):
            calls.raised.tries[self.key] += 1
            if error := rebuilt_error(raised, self._tool.function):
                raise error
            cause = "it is more than plain data, or the call did more than raise it"
            if raised.data:
                cause = "its class has moved, or is not imported"
            calls.refuse_in_a_replay(
                f"calls {name}(), which raised {raised.error}. A replay cannot raise that again: {cause}"
            )
        if not calls.find(self.key) and Secrets((MASK,)).occur_in(self._arguments):
            calls.refuse_in_a_replay(
                f"calls {name}() with a secret that the export has masked, so its result cannot be found. "
                "Let the function look the secret up by itself"
            )

    def close_permit(self) -> None:
        """Let later attempts know that the approved call has finished, so that they do not ask again."""
        calls = self._step.calls
        if self.permit and calls.find(self.key) and not calls.find(self.permit):
            calls.record(self.permit, self.key, volatile=True)
