"""Pipelines: Prefect flows whose steps resume without paying twice or trusting stale work."""

from prefect_agentcore.pipelines._context import (
    MAX_PROMPT_CHARS as MAX_PROMPT_CHARS,
    StepContext,
    Unanswered as Unanswered,
)
from prefect_agentcore.pipelines._forms import store_submitted as store_submitted
from prefect_agentcore.pipelines._job import Attempt as Attempt, current_attempt as current_attempt
from prefect_agentcore.pipelines._opening import loading as loading
from prefect_agentcore.pipelines._pipeline import pipeline
from prefect_agentcore.pipelines._plans import Planned as Planned
from prefect_agentcore.pipelines._resuming import plan_rerun as plan_rerun, rerun, resume
from prefect_agentcore.pipelines._shared_loop_runner import SharedLoopTaskRunner as SharedLoopTaskRunner
from prefect_agentcore.pipelines._state import State, write_watchers as write_watchers
from prefect_agentcore.pipelines._steps import Step, nested, step

__all__ = ["State", "Step", "StepContext", "nested", "pipeline", "rerun", "resume", "step"]
