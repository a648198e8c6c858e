"""LangChain agents inside steps: `create_agent(model, tools, middleware=[StepMiddleware(policy)])`."""

from prefect_agentcore._common import MissingExtraError

try:
    import langchain  # noqa: F401
except ImportError:
    raise MissingExtraError("prefect_agentcore.langchain", "langchain") from None

from prefect_agentcore.langchain._middleware import StepMiddleware

__all__ = ["StepMiddleware"]
