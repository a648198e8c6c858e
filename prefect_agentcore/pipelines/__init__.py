"""Pipelines: Prefect flows whose steps resume without paying twice or trusting stale work."""

from prefect_agentcore._sources import listen
from prefect_agentcore.pipelines._answering import answer, store_answers as store_answers
from prefect_agentcore.pipelines._declare import Step, is_pipeline as is_pipeline, nested, step
from prefect_agentcore.pipelines._offline import (
    replay as replay,
    run_pipeline as run_pipeline,
    run_step as run_step,
)
from prefect_agentcore.pipelines._pipeline import pipeline
from prefect_agentcore.pipelines._prefect import (
    SharedLoopTaskRunner as SharedLoopTaskRunner,
    loading as loading,
    wake_deployment as wake_deployment,
)
from prefect_agentcore.pipelines._resuming import arerun, aresume, plan_rerun as plan_rerun, rerun, resume
from prefect_agentcore.pipelines._starting import start as start
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.pipelines._step import StepContext
from prefect_agentcore.pipelines._turn import Planned as Planned, watcher as watcher

listen()  # As early as can be, since the program's next import may read its prompts.

__all__ = [
    "State",
    "Step",
    "StepContext",
    "answer",
    "arerun",
    "aresume",
    "nested",
    "pipeline",
    "rerun",
    "resume",
    "step",
]
