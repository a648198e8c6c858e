"""What any agent SDK gets inside a step: replay, the bill, tickets and approvals."""

from prefect_agentcore.agents._activity import Activity as Activity
from prefect_agentcore.agents._agent_gate import AgentGate as AgentGate, running_a_tool as running_a_tool
from prefect_agentcore.agents._approvals import approval_id as approval_id
from prefect_agentcore.agents._call_log import CallLog as CallLog
from prefect_agentcore.agents._defaults import (
    stable_json as stable_json,
    with_first_defaults as with_first_defaults,
)
from prefect_agentcore.agents._durable import durable as durable
from prefect_agentcore.agents._durable_values import DurableValues as DurableValues
from prefect_agentcore.agents._facts import hides_facts as hides_facts, look_up as look_up
from prefect_agentcore.agents._http import (
    async_http_client,
    events_in as events_in,
    http_client,
    with_events as with_events,
)
from prefect_agentcore.agents._interruptions import (
    Halted as Halted,
    Interruption as Interruption,
    Unanswered as Unanswered,
)
from prefect_agentcore.agents._key_use import KeyUse as KeyUse
from prefect_agentcore.agents._masking import with_environment as with_environment
from prefect_agentcore.agents._message_parts import (
    as_json as as_json,
    holds_text as holds_text,
    opened_by as opened_by,
    with_tickets as with_tickets,
)
from prefect_agentcore.agents._model_calls import (
    STREAM as STREAM,
    ModelCall as ModelCall,
    answer_id_of as answer_id_of,
    recorded_elsewhere as recorded_elsewhere,
    usage_listener as usage_listener,
)
from prefect_agentcore.agents._own_tools import (
    MAX_RESULT_BYTES as MAX_RESULT_BYTES,
    OWN_TOOLS as OWN_TOOLS,
    OwnTool as OwnTool,
    own_tools_for as own_tools_for,
)
from prefect_agentcore.agents._permits import (
    Policy as Policy,
    apermit,
    gated_call as gated_call,
    permit,
    view_as_evidence as view_as_evidence,
)
from prefect_agentcore.agents._playback import Playback as Playback
from prefect_agentcore.agents._rate import Rate as Rate
from prefect_agentcore.agents._repeats import Repeat as Repeat, Repeats as Repeats
from prefect_agentcore.agents._reported_calls import ReportedCalls as ReportedCalls
from prefect_agentcore.agents._reported_usage import usage_in as usage_in
from prefect_agentcore.agents._running_step import (
    Effects as Effects,
    RunningStep as RunningStep,
    ToolSource as ToolSource,
    current_step as current_step,
)
from prefect_agentcore.agents._stops import (
    among_siblings as among_siblings,
    among_sync_siblings as among_sync_siblings,
    as_sibling as as_sibling,
    raise_if_stopped as raise_if_stopped,
    stop_of as stop_of,
    wait_for_others as wait_for_others,
)
from prefect_agentcore.agents._tickets import Ticketing as Ticketing, read_range as read_range
from prefect_agentcore.agents._tool_calls import (
    ToolOutcome as ToolOutcome,
    call_sync_tool_once as call_sync_tool_once,
    call_tool_once as call_tool_once,
)
from prefect_agentcore.agents._tool_files import ToolEdit as ToolEdit, only_reads as only_reads
from prefect_agentcore.agents._transcript import (
    VIEW_ABOVE as VIEW_ABOVE,
    Said as Said,
    conversations_of as conversations_of,
    transcript as transcript,
)
from prefect_agentcore.agents._verdict_notes import (
    note_verdict as note_verdict,
    verdict_fields as verdict_fields,
)
from prefect_agentcore.agents._verdicts import (
    GatedCall as GatedCall,
    refusal_without_gate as refusal_without_gate,
    sync_verdict_in_step as sync_verdict_in_step,
    verdict_in_step as verdict_in_step,
)

__all__ = ["apermit", "async_http_client", "http_client", "permit"]
