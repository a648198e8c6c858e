"""Deciding whether an agent's tool call may run. `prefect_agentcore.PermissionPolicy` is the way in."""

from prefect_agentcore.permissions._calls import ToolCall, Verdict, as_call as as_call
from prefect_agentcore.permissions._classifier import (
    REPLY_SCHEMA as REPLY_SCHEMA,
    Judge,
    JudgeFailed as JudgeFailed,
)
from prefect_agentcore.permissions._evaluation import Case, Evaluation, load_cases, score
from prefect_agentcore.permissions._gate import Gate as Gate
from prefect_agentcore.permissions._masking import (
    find_credentials as find_credentials,
    find_secrets as find_secrets,
    mask_secrets as mask_secrets,
)
from prefect_agentcore.permissions._memory import GateMemory, count as count, end_escalation as end_escalation
from prefect_agentcore.permissions._prompt import (
    Rules,
    build_prompt,
    render_action,
    render_deny_rules,
    render_window,
)
from prefect_agentcore.permissions._read_deny import DerivedDenyRule, ReadDeny, read_deny_rules
from prefect_agentcore.permissions._settings import (
    PolicySettings as PolicySettings,
    describe_faults as describe_faults,
    keyed_settings as keyed_settings,
    known_tools as known_tools,
)
from prefect_agentcore.permissions._tools import DEFAULT_TOOLS as DEFAULT_TOOLS, ToolSpec
from prefect_agentcore.permissions._transcripts import (
    NOT_FROM_THE_USER as NOT_FROM_THE_USER,
    Message,
    as_messages as as_messages,
)
from prefect_agentcore.permissions._untrusted import untrusted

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
    "untrusted",
]
