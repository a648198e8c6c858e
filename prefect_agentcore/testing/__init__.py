"""The conformance suite, for checking that another back end keeps the laws. It needs pytest."""

from prefect_agentcore._common import MissingExtraError
from prefect_agentcore.blocks import bucket_of

try:
    import pytest
except ImportError as error:
    raise MissingExtraError("The conformance suite", "testing") from error

# pytest explains a failed assertion only in modules that it is told of before they are imported.
pytest.register_assert_rewrite(f"{__name__}._artifacts", f"{__name__}._buckets")

from prefect_agentcore.testing._artifacts import ArtifactConformance  # noqa: E402
from prefect_agentcore.testing._buckets import BucketConformance  # noqa: E402

__all__ = ["ArtifactConformance", "BucketConformance", "bucket_of"]
