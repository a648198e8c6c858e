"""pydantic-ai agents inside steps: `Agent(model, capabilities=[StepSupport(), PermissionGate(policy)])`."""

from prefect_agentcore._common import MissingExtraError

try:
    import pydantic_ai  # noqa: F401
except ImportError:
    raise MissingExtraError("prefect_agentcore.pydantic_ai", "ai") from None

from prefect_agentcore._models import summarizer
from prefect_agentcore.pydantic_ai._gate import PermissionGate
from prefect_agentcore.pydantic_ai._support import StepSupport

__all__ = ["PermissionGate", "StepSupport", "summarizer"]
