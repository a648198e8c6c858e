"""What differs between two runs, and why, from their records alone."""

from prefect_agentcore.runs._diff._causes import listed as listed
from prefect_agentcore.runs._diff._changes import Change as Change, is_ticket as is_ticket
from prefect_agentcore.runs._diff._evidence import fact_json as fact_json
from prefect_agentcore.runs._diff._runs import (
    FactChange as FactChange,
    RunDiff as RunDiff,
    StepChange as StepChange,
    diff_runs as diff_runs,
)
