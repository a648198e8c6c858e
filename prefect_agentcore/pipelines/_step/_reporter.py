"""How a step speaks to whoever watches the run."""

from collections.abc import Sequence
from typing import Protocol

from prefect_agentcore.artifacts import Ticket
from prefect_agentcore.results import Contribution, ResultsView


class Reporter(Protocol):
    """The part of the orchestrator that travels with a step. It can be pickled."""

    def log(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def is_server_fault(self, error: BaseException) -> bool:
        """Whether this very error says that the orchestrator's server is away or failing."""

    def step_ended(
        self, label: str, view: ResultsView, contribution: Contribution, tickets: Sequence[Ticket]
    ) -> None:
        """Show what a step was told, and what it produced."""
