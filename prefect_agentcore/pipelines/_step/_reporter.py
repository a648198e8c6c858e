"""How a step speaks to the orchestrator, and to whoever watches the run."""

from typing import Any, Protocol


class Reporter(Protocol):
    """The part of the orchestrator that travels with a step. It can be pickled."""

    def log(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def is_server_fault(self, error: BaseException) -> bool:
        """Whether this very error says that the orchestrator's server is away or failing."""

    def wait_for_rate(self, limit: str) -> None:
        """Until the named rate limit, which all workers share, lets one more call through."""

    async def await_rate(self, limit: str) -> None: ...

    def verdict(self, name: str, fields: dict[str, Any]) -> None:
        """Announce a verdict, without waiting. No other verdict of any run has that name."""
