"""The gate's verdicts in the UI. Secrets are masked."""

from collections.abc import Sequence

from prefect_agentcore.agents import current_step, note_verdict, verdict_fields
from prefect_agentcore.permissions import ToolCall, Verdict, mask_secrets
from prefect_agentcore.runs import VerdictNote
from prefect_agentcore.ui._events import OUTCOMES, emit_verdict
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import Markup, capped_table, code_block, escape, table
from prefect_agentcore.ui._publish import publish

_MAX_CELL_CHARS = 300


def publish_verdict(call: ToolCall, verdict: Verdict) -> None:
    """Report a verdict. A failure to do so only warns, and never changes it."""
    if step := current_step.get():  # Its run's report has one table for all.
        note_verdict(step, call, verdict)
        return
    fields = verdict_fields(call, verdict)
    emit_verdict(fields)
    outcome = OUTCOMES[verdict.decision]
    row = [fields[name] for name in ("decision", "tool", "arguments", "source", "reason")]
    publish(
        table(["Decision", "Tool", "Arguments", "Source", "Reason"], [row]),
        description=f"{escape(fields['tool'])}: {outcome}",
        key=f"permission-{outcome}",
    )


def publish_prompt(prompt: str) -> None:
    publish(code_block(mask_secrets(prompt)), description="The classifier's prompt", key="classifier-prompt")


def verdicts_table(verdicts: Sequence[tuple[str, VerdictNote]], total: int, excerpts: Excerpts) -> str:
    """Verdicts, each with the cell for its step. Without any such cell, there is no column for them."""
    rows = [
        (
            step,
            OUTCOMES[note.decision] if note.decision == "allow" else Markup(f"**{OUTCOMES[note.decision]}**"),
            excerpts.exact(f"{note.tool} {note.arguments}", 2 * _MAX_CELL_CHARS),
            excerpts.exact(note.reason, _MAX_CELL_CHARS),
        )
        for step, note in verdicts
    ]
    headers = ["Step", "Verdict", "Call", "Reason"]
    if not any(step for step, _ in verdicts):
        return capped_table(headers[1:], [row[1:] for row in rows], total)
    return capped_table(headers, rows, total)
