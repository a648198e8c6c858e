"""The OpenAI Agents SDK inside steps: `Runner.run(with_support(agent, policy), prompt)`."""

from prefect_agentcore._common import MissingExtraError

try:
    import agents.run  # noqa: F401  (Many projects have a package of their own named `agents`.)
except ImportError:
    raise MissingExtraError("prefect_agentcore.openai_agents", "openai-agents") from None

from prefect_agentcore.openai_agents._agent import with_support

__all__ = ["with_support"]
