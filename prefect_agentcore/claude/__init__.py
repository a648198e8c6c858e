"""The Claude Agent SDK inside steps: `async for message in query(prompt, options, policy)`."""

from prefect_agentcore._common import MissingExtraError

try:
    import claude_agent_sdk  # noqa: F401
except ImportError:
    raise MissingExtraError("prefect_agentcore.claude", "claude") from None

from prefect_agentcore.claude._query import query

__all__ = ["query"]
