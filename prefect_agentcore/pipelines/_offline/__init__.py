"""Running steps and pipelines in tests: in this process, with no server, and with a store of their own."""

from prefect_agentcore.pipelines._offline._replaying import replay as replay
from prefect_agentcore.pipelines._offline._running import run_pipeline as run_pipeline, run_step as run_step
