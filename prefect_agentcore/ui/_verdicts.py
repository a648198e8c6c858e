"""A verdict as a Prefect event, for automations, and as a row in the UI. Secrets are masked in both."""

import json
from dataclasses import asdict

from prefect.events import emit_event
from prefect.logging import get_logger

from prefect_agentcore._common import first_chars, one_line
from prefect_agentcore.permissions import ToolCall, Verdict, mask_secrets
from prefect_agentcore.ui._markdown import code_block, escape, table
from prefect_agentcore.ui._publish import publish

_OUTCOMES = {"allow": "allowed", "deny": "denied", "ask": "asked"}
_MAX_ARGUMENT_CHARS = 2000
_MAX_TOOL_CHARS = 200
_logger = get_logger("agentcore")


def publish_verdict(call: ToolCall, verdict: Verdict) -> None:
    """Report a verdict. A failure to do so only warns, and never changes it."""
    # Masked together, since the reason may quote the arguments; and before they are cut, or half a
    # secret would no longer be recognised.
    tool, arguments, fields = mask_secrets([call.tool, call.arguments, asdict(verdict)])
    tool = one_line(tool)[:_MAX_TOOL_CHARS]
    shown = first_chars(one_line(json.dumps(arguments, ensure_ascii=False)), _MAX_ARGUMENT_CHARS)
    outcome = _OUTCOMES[verdict.decision]
    try:
        emit_event(
            event=f"agentcore.permission.{outcome}",
            resource={
                "prefect.resource.id": f"agentcore.tool.{tool}",
                "prefect.resource.name": tool,
                "agentcore.source": verdict.source,
            },
            payload={"version": 1, "tool": tool, "arguments": shown, **fields},
        )
    except Exception as error:
        _logger.warning("Could not emit the event for a verdict: %s.", type(error).__name__)
    row = [verdict.decision, tool, shown, verdict.source, fields["reason"]]
    publish(
        table(["Decision", "Tool", "Arguments", "Source", "Reason"], [row]),
        description=f"{escape(tool)}: {outcome}",
        key=f"permission-{outcome}",
    )


def publish_prompt(prompt: str) -> None:
    publish(code_block(mask_secrets(prompt)), description="The classifier's prompt", key="classifier-prompt")
