"""Telling of a verdict: a note in the step's record, and an event."""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict
from typing import Any

from prefect_agentcore._common import digest, first_chars, one_line, shorten
from prefect_agentcore.agents._running_step import RunningStep
from prefect_agentcore.permissions import ToolCall, Verdict, mask_secrets
from prefect_agentcore.runs import VerdictNote

_MAX_TOOL_CHARS = 200
_MAX_ARGUMENT_CHARS = 2000
_MAX_NOTED_CHARS = 300


def verdict_fields(call: ToolCall, verdict: Verdict) -> dict[str, Any]:
    """The tool, its arguments on one line, and the verdict's own fields, with secrets masked."""
    # Masked together, since the reason may quote the arguments; and before they are cut, or half a
    # secret would no longer be recognised.
    tool, arguments, fields = mask_secrets([call.tool, call.arguments, asdict(verdict)])
    shown = first_chars(one_line(json.dumps(arguments, ensure_ascii=False)), _MAX_ARGUMENT_CHARS)
    return {"tool": one_line(tool)[:_MAX_TOOL_CHARS], "arguments": shown, **fields}


def note_verdict(
    step: RunningStep, call: ToolCall, verdict: Verdict, *, call_key: str | None = None, call_id: str = ""
) -> None:
    """Record and announce a verdict, unless an earlier attempt has. It waits for neither store nor server.

    Args:
        call_key: Names the call in every attempt. Without one, each verdict is a new one.
        call_id: What the conversation calls it.
    """
    key = digest("verdict", call_key or uuid.uuid4().hex, call.fingerprint, verdict.decision, verdict.source)
    if step.calls.find(key):
        return
    mask = step.calls.secrets.mask_json
    fields = verdict_fields(ToolCall(mask(call.tool), mask(call.arguments)), Verdict(**mask(asdict(verdict))))
    note = VerdictNote(
        decision=verdict.decision,
        source=verdict.source,
        tool=fields["tool"],
        arguments=shorten(fields["arguments"], _MAX_NOTED_CHARS),
        reason=shorten(fields["reason"], _MAX_NOTED_CHARS),
        call_id=call_id,
    )
    step.calls.record(key, True, verdict=note, urgent=False)
    step.announce_verdict(key, fields)
