"""Deciding whether an agent's tool call may run. `prefect_agentcore.PermissionPolicy` is the way in."""

from prefect_agentcore.permissions._calls import ToolCall, Verdict
from prefect_agentcore.permissions._classifier import Judge
from prefect_agentcore.permissions._evaluation import Case, Evaluation, load_cases, score
from prefect_agentcore.permissions._memory import GateMemory
from prefect_agentcore.permissions._prompt import (
    Rules,
    build_prompt,
    render_action,
    render_deny_rules,
    render_window,
)
from prefect_agentcore.permissions._read_deny import DerivedDenyRule, ReadDeny, read_deny_rules
from prefect_agentcore.permissions._tools import ToolSpec
from prefect_agentcore.permissions._transcripts import Message

__all__ = [
    "Case",
    "DerivedDenyRule",
    "Evaluation",
    "GateMemory",
    "Judge",
    "Message",
    "ReadDeny",
    "Rules",
    "ToolCall",
    "ToolSpec",
    "Verdict",
    "build_prompt",
    "load_cases",
    "read_deny_rules",
    "render_action",
    "render_deny_rules",
    "render_window",
    "score",
]
