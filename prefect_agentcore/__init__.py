"""Multi-step LLM agent pipelines as Prefect flows.

Names load on first use, so that reading a run or a trace does not pay for importing Prefect.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect_agentcore._locations import list_runs, open_run
    from prefect_agentcore.agents import durable
    from prefect_agentcore.blocks import (
        GCSArtifactStore,
        LocalArtifactStore,
        PermissionPolicy,
        ResultsLedger,
        S3ArtifactStore,
    )
    from prefect_agentcore.errors import RunStopped, RunWaiting
    from prefect_agentcore.hooks import current_results, results_hooks
    from prefect_agentcore.pipelines import (
        SharedLoopTaskRunner,
        StepContext,
        answer,
        arerun,
        aresume,
        nested,
        pipeline,
        rerun,
        resume,
        step,
    )
    from prefect_agentcore.results import EntryOptions, ExtractInput, Extractor, Fact
    from prefect_agentcore.runs import Run

__all__ = [
    "EntryOptions",
    "ExtractInput",
    "Extractor",
    "Fact",
    "GCSArtifactStore",
    "LocalArtifactStore",
    "PermissionPolicy",
    "ResultsLedger",
    "Run",
    "RunStopped",
    "RunWaiting",
    "S3ArtifactStore",
    "SharedLoopTaskRunner",
    "StepContext",
    "answer",
    "arerun",
    "aresume",
    "current_results",
    "durable",
    "list_runs",
    "nested",
    "open_run",
    "pipeline",
    "rerun",
    "results_hooks",
    "resume",
    "step",
]

_NAMES_BY_MODULE = {
    "_locations": ("list_runs", "open_run"),
    "agents": ("durable",),
    "blocks": (
        "GCSArtifactStore",
        "LocalArtifactStore",
        "PermissionPolicy",
        "ResultsLedger",
        "S3ArtifactStore",
    ),
    "errors": ("RunStopped", "RunWaiting"),
    "hooks": ("current_results", "results_hooks"),
    "pipelines": (
        "SharedLoopTaskRunner",
        "StepContext",
        "answer",
        "arerun",
        "aresume",
        "nested",
        "pipeline",
        "rerun",
        "resume",
        "step",
    ),
    "results": ("EntryOptions", "ExtractInput", "Extractor", "Fact"),
    "runs": ("Run",),
}

if not TYPE_CHECKING:  # A type checker must still report a misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
