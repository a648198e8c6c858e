"""A person's approval of a tool call. Each one is spent once, and on record before the tool starts."""

from __future__ import annotations

import itertools
import json

from prefect_agentcore._common import one_line
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.pipelines import MAX_PROMPT_CHARS, Attempt
from prefect_agentcore.pydantic_ai._activity import activity_of

_MAX_SHOWN_CHARS = MAX_PROMPT_CHARS // 2


def ask(attempt: Attempt, call: ToolCall, key: str, reason: str) -> str | None:
    """Ask about the tool call named `key`, or end the attempt if nobody has answered.

    Returns:
        The approval to spend, or None if the person refused.
    """
    asked = activity_of(attempt).asked
    for number in itertools.count(1):
        approval = _approval(call, number)
        if spent := attempt.calls.find(approval):
            if spent.answer == key and attempt.calls.find(key):  # It finished, and is about to be replayed.
                attempt.answered = True
                return approval
        elif asked.setdefault(approval, key) == key:
            break
    return approval if attempt.context.ask(approval, _prompt(call, reason, number)) else None


def spend(attempt: Attempt, approval: str, key: str) -> None:
    if not attempt.calls.find(approval):
        attempt.calls.record(approval, key)


def _approval(call: ToolCall, number: int) -> str:
    """The question's id. Its fingerprint covers what the prompt cuts or masks."""
    return f"{call.tool}-{call.fingerprint[:16]}" + (f"-{number}" if number > 1 else "")


def _prompt(call: ToolCall, reason: str, number: int) -> str:
    # Only known secrets are masked, by `ask`: a mask that goes by shape could hide part of a command.
    arguments = one_line(json.dumps(call.arguments, ensure_ascii=False, sort_keys=True))
    if (rest := len(arguments) - _MAX_SHOWN_CHARS) > 0:
        arguments = f"{arguments[:_MAX_SHOWN_CHARS]}… ({rest:,} more characters)"
    again = f" This is request {number} for the same call: an earlier one may have run." if number > 1 else ""
    return f"Allow {call.tool} {arguments}? {reason}{again}"
