"""One turn of a run: opening it, walking its graph, deciding on each step, and keeping its log."""

from prefect_agentcore.pipelines._turn._dry_run import Planned as Planned, dry_run as dry_run
from prefect_agentcore.pipelines._turn._in_process import InProcess as InProcess
from prefect_agentcore.pipelines._turn._lost_record import EarlierAttempts as EarlierAttempts
from prefect_agentcore.pipelines._turn._opening import (
    Flags as Flags,
    TurnRequest as TurnRequest,
    check_same_pipeline as check_same_pipeline,
    requested as requested,
)
from prefect_agentcore.pipelines._turn._outcomes import Halt as Halt, Outcome as Outcome
from prefect_agentcore.pipelines._turn._parameters import (
    restored_parameters as restored_parameters,
    stored_parameters as stored_parameters,
)
from prefect_agentcore.pipelines._turn._port import Invocation as Invocation
from prefect_agentcore.pipelines._turn._rerun_source import RerunSource as RerunSource
from prefect_agentcore.pipelines._turn._turn import Turn as Turn, TurnResult as TurnResult
from prefect_agentcore.pipelines._turn._watching import watcher as watcher
