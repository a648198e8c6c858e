"""For your tests: run a step or a pipeline with no server, replay a recorded run, or check a store."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prefect_agentcore._common import MissingExtraError
from prefect_agentcore.blocks import bucket_of
from prefect_agentcore.pipelines import replay, run_pipeline, run_step

if TYPE_CHECKING:
    from prefect_agentcore.testing._artifacts import ArtifactConformance
    from prefect_agentcore.testing._buckets import BucketConformance

__all__ = ["ArtifactConformance", "BucketConformance", "bucket_of", "replay", "run_pipeline", "run_step"]

_SUITES = {"ArtifactConformance": f"{__name__}._artifacts", "BucketConformance": f"{__name__}._buckets"}

if not TYPE_CHECKING:  # A type checker must still report a misspelt name.

    def __getattr__(name: str) -> Any:
        """Only the conformance suite needs pytest."""
        if name not in _SUITES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            import pytest
        except ImportError as error:
            raise MissingExtraError("The conformance suite", "testing") from error
        # pytest explains a failed assertion only in modules that it is told of before they are imported.
        pytest.register_assert_rewrite(*_SUITES.values())
        return getattr(import_module(_SUITES[name]), name)
