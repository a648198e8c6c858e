"""A person's approval of a tool call. Each one is spent once, and on record before the tool starts."""

from __future__ import annotations

import itertools
import json

from prefect_agentcore._common import first_chars, one_line
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.permissions import ToolCall
from prefect_agentcore.runs import MAX_PROMPT_CHARS, AskedCall

_MAX_SHOWN_CHARS = MAX_PROMPT_CHARS // 2
_MAX_SAID_CHARS = 2_000


def ask_approval(step: RunningStep, call: ToolCall, key: str, reason: str, agent_said: str) -> str | None:
    """Ask about the tool call named `key`, or end the attempt if nobody has answered.

    Returns:
        The approval to spend, or None if the person refused.
    """
    for number in itertools.count(1):
        approval = approval_id(call, number)
        spent = step.calls.find(approval)
        if spent is None:
            if step.activity.asked.setdefault(approval, key) == key:  # An equal call has not taken it.
                break
        elif spent.answer == key and step.calls.find(key):  # It finished, and is about to be replayed.
            step.answered = True
            return approval
    if number > 1:
        reason += f" This is request {number} for the same call: an earlier one may have run."
    said = first_chars(step.calls.secrets.mask(agent_said.strip()), _MAX_SAID_CHARS)
    asked = AskedCall(tool=call.tool, arguments=dict(call.arguments), reason=reason, agent_said=said)
    if step.confirm(approval, _prompt(call, reason), asked):
        return approval
    return None


def was_refused(step: RunningStep, call: ToolCall) -> bool:
    """Whether a person has refused this step any request for this call."""
    return any(id.startswith(approval_id(call, 1)) for id in step.refused_ids())


def spend_approval(step: RunningStep, approval: str, key: str) -> None:
    if not step.calls.find(approval):
        step.calls.record(approval, key)


def approval_id(call: ToolCall, number: int) -> str:
    """The question's id. Its fingerprint covers what the prompt cuts or masks."""
    first = f"{call.tool}-{call.fingerprint[:16]}"
    return first if number == 1 else f"{first}-{number}"


def _prompt(call: ToolCall, reason: str) -> str:
    """The call on one line. Stored answers are keyed by these words, so they must never change."""
    # Only known secrets are masked, by `confirm`: a mask that goes by shape could hide part of a command.
    arguments = one_line(json.dumps(call.arguments, ensure_ascii=False, sort_keys=True))
    return f"Allow {call.tool} {first_chars(arguments, _MAX_SHOWN_CHARS)}? {reason}"
