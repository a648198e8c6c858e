"""What we show in the Prefect UI. Nothing here is public."""

from prefect_agentcore.ui._events import emit_verdict as emit_verdict
from prefect_agentcore.ui._levels import publish_level as publish_level
from prefect_agentcore.ui._logs import log as log, warn as warn
from prefect_agentcore.ui._lost_runs import agentcore_lost as agentcore_lost
from prefect_agentcore.ui._markdown import code_block as code_block, escape as escape
from prefect_agentcore.ui._publish import (
    flush as flush,
    publish as publish,
    publishing_in_background as publishing_in_background,
)
from prefect_agentcore.ui._publisher import showing_run as showing_run
from prefect_agentcore.ui._questions import (
    question_markdown as question_markdown,
    questions_markdown as questions_markdown,
)
from prefect_agentcore.ui._results import (
    publish_ledger as publish_ledger,
    publish_task as publish_task,
)
from prefect_agentcore.ui._server_faults import is_server_fault as is_server_fault
from prefect_agentcore.ui._story import TaskRuns as TaskRuns
from prefect_agentcore.ui._temporary_server import (
    note_ended as note_ended,
    prepare_temporary_server as prepare_temporary_server,
    wait_until_recorded as wait_until_recorded,
)
from prefect_agentcore.ui._trace import (
    backward_markdown as backward_markdown,
    forward_markdown as forward_markdown,
    provenance_markdown as provenance_markdown,
    state_markdown as state_markdown,
    value_markdown as value_markdown,
)
from prefect_agentcore.ui._verdicts import (
    publish_prompt as publish_prompt,
    publish_verdict as publish_verdict,
)

__all__: list[str] = []
