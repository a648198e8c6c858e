"""The state: its values, what each point of a run sees of it, and what a step does to it."""

from prefect_agentcore.pipelines._state._json_values import as_values as as_values, to_json as to_json
from prefect_agentcore.pipelines._state._mapping import State as State
from prefect_agentcore.pipelines._state._reader import StateReader as StateReader
from prefect_agentcore.pipelines._state._reads import (
    changed_reads as changed_reads,
    name_changes as name_changes,
)
from prefect_agentcore.pipelines._state._snapshots import Commits as Commits, Snapshot as Snapshot
from prefect_agentcore.pipelines._state._transaction import Row as Row, Transaction as Transaction
from prefect_agentcore.pipelines._state._value_types import (
    ValueType as ValueType,
    first_problems as first_problems,
    parameter_type as parameter_type,
)
