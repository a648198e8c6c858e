"""A step's stored calls, as an export has them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from prefect_agentcore._exports._documents import ExportedCall, ExportedRequest, Files, effects_of
from prefect_agentcore.runs import Call, StepCalls


def exported_calls(
    stored: StepCalls,
    *,
    is_done: bool,
    files_between: Callable[[str, str], Files],
    as_own: Callable[[Any], Any],
) -> Iterator[ExportedCall]:
    """The last answer under each key, unless it was withdrawn.

    Args:
        is_done: Whether the step finished, so that a replay must make its calls too.
        files_between: Gives what a tool changed between two trees.
        as_own: Gives a request as the exported run would have sent it.
    """
    made = [(call, request) for call, request in stored.with_requests() if call.key and not call.replayed]
    needed = _surely_used(stored) if is_done else set()
    requests: dict[str, dict[str, Any]] = {}
    for key, (call, request) in {str(call.key): (call, request) for call, request in made}.items():
        answer = stored.answer_of(call)
        if answer is None:
            continue
        effects, request = effects_of(answer), as_own(request)
        edit = effects and effects.get("edit")
        yield ExportedCall(
            key=key,
            model=call.model,
            request=_shortened(request, requests) if request else None,
            answer=answer,
            usage=call.usage,
            inner=call.inner,
            files=files_between(edit["before"], edit["after"]) if edit else {},
            is_needed=key in needed and bool(request or effects is not None),
        )
        if request:
            requests[key] = request


def can_be_played_back(stored: StepCalls, *, is_done: bool) -> bool:
    """Not if the step billed a call by itself, or went on after a request that got no answer."""
    if stored.in_format1:
        return False
    if any(call.usage.calls and not (call.key or call.request or call.replayed) for call in stored.calls):
        return False
    requests = [(call, request) for call, request in stored.with_requests() if request]
    failed = [request for call, request in requests if not call.key and _is_of_the_last(call, stored)]
    answered = [request for call, request in requests if call.key]
    return not is_done or all(request in answered for request in failed)


def _surely_used(stored: StepCalls) -> set[str | None]:
    """The keys of the last execution's calls, and of the effects. Others may be of code that is long gone."""
    answered = [call.key for call in stored.calls if call.key and not call.replayed]
    if len(set(answered)) < len(answered):  # It asked anew, and gave up what had followed the first answer.
        return set()
    is_one_piece_of_work = len({call.series for call in stored.calls}) == 1
    effects = {
        call.key for call in stored.calls if is_one_piece_of_work and not (call.volatile or call.request)
    }
    return effects | {call.key for call in stored.calls if _is_of_the_last(call, stored)}


def _is_of_the_last(call: Call, stored: StepCalls) -> bool:
    return call.execution == stored.calls[-1].execution


def _shortened(request: dict[str, Any], earlier: dict[str, dict[str, Any]]) -> ExportedRequest:
    """Without what it repeats of an earlier one, so that a conversation is not written out at each turn."""
    messages = request["messages"]
    for key in reversed(earlier):
        start = earlier[key]["messages"]
        if start and start == messages[: len(start)]:
            head = None if _head(earlier[key]) == _head(request) else _head(request)
            return ExportedRequest(continues=key, head=head, messages=tuple(messages[len(start) :]))
    return ExportedRequest(head=_head(request), messages=tuple(messages))


def _head(request: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name != "messages"}
