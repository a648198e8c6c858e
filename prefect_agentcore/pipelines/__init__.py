"""Pipelines: Prefect flows whose steps resume without paying twice or trusting stale work."""

from prefect_agentcore.pipelines._context import StepContext
from prefect_agentcore.pipelines._pipeline import pipeline
from prefect_agentcore.pipelines._resuming import rerun, resume
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.pipelines._steps import Step, nested, step

__all__ = ["State", "Step", "StepContext", "nested", "pipeline", "rerun", "resume", "step"]
