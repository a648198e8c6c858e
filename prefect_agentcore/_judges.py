"""The judge that a policy's `model` names. pydantic-ai is imported only once a call needs one."""

from prefect_agentcore._common import MissingExtraError
from prefect_agentcore.permissions import Judge


def judge_named(name: str) -> Judge:
    """A judge that asks the model `name`. It needs the `ai` extra."""
    try:
        import pydantic_ai  # noqa: F401
    except ImportError:
        raise MissingExtraError("Judging with a model", "ai") from None
    from prefect_agentcore._models import model_judge

    return model_judge(name)
